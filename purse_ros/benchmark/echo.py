"""The benchmark's baseline: a node that takes what `purse_node` takes, and does nothing with it."""

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Empty

from purse_ros.msg import PurseArray
from purse_ros.ros.running import spin
from purse_ros.srv import CheckMembership


class Echo(Node):
    def __init__(self) -> None:
        super().__init__("echo")
        answers = self.create_publisher(PurseArray, "~/purses", 10)
        self.create_subscription(
            Image, "~/image", lambda image: answers.publish(PurseArray(header=image.header)), 5
        )
        self.create_subscription(CameraInfo, "~/camera_info", lambda _: None, 5)
        self.create_service(Empty, "~/empty", lambda _, response: response)
        self.create_service(CheckMembership, "~/check_membership", lambda _, response: response)


if __name__ == "__main__":
    raise SystemExit(spin("echo", Echo))
