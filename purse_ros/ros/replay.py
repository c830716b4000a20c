"""Publishing frames as a camera would."""

import time
from collections.abc import Iterable

from geometry_msgs.msg import PoseArray
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from purse_ros.datasets.frame import Frame
from purse_ros.ros.messages import camera_message, image_message, pose_message

FRAME_ID = "camera_optical_frame"
_DISCOVERY_SECONDS = 0.5  # A subscriber learns of a publisher a little after the publisher learns of it.


class Replay(Node):
    """Publishes `image` and `camera_info`, and each object's labels on `truth/obj_<BOP id>`, all with one stamp."""

    def __init__(self, bop_ids: Iterable[int]) -> None:
        super().__init__("purse_replay")
        self._images = self.create_publisher(Image, "image", 5)
        self._infos = self.create_publisher(CameraInfo, "camera_info", 5)
        self._truths = {
            number: self.create_publisher(PoseArray, f"truth/obj_{number}", 100) for number in bop_ids
        }

    def play(self, frames: Iterable[Frame], rate: float) -> int:
        """Wait for a subscriber, publish the frames at `rate` Hz, and return how many went out."""
        self.get_logger().info(f"Waiting for a subscriber to {self._images.topic_name}.")
        while self.context.ok() and not self._images.get_subscription_count():
            time.sleep(0.05)
        due, count = time.monotonic() + _DISCOVERY_SECONDS, 0
        for frame in frames:
            due = max(due, time.monotonic())
            time.sleep(max(0.0, due - time.monotonic()))
            self._publish(frame)
            due, count = due + 1 / rate, count + 1
        self._images.wait_for_all_acked(Duration(seconds=2))
        return count

    def _publish(self, frame: Frame) -> None:
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=FRAME_ID)
        for number, publisher in self._truths.items():
            poses = [label.pose for label in frame.labels if label.bop_id == number]
            publisher.publish(
                PoseArray(header=header, poses=[pose_message((p[:3, :3], p[:3, 3])) for p in poses])
            )
        self._infos.publish(camera_message(frame.camera, header))
        self._images.publish(image_message(frame.rgb, header))
