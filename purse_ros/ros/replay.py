"""Publishing frames as a camera would."""

import time
from collections.abc import Iterable

from geometry_msgs.msg import PoseArray, PoseStamped
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header, String

from purse_ros.datasets.bags.replay_metadata import METADATA_TOPIC, truth_topic, write_metadata
from purse_ros.datasets.bags.writer import DEPTH_TOPIC, FIXED_FRAME, FRAME_ID, stamped
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.depth_images import as_millimetres
from purse_ros.geometry import Pose
from purse_ros.ros.messages import camera_message, image_message, pose_message, pose_messages

_DISCOVERY_SECONDS = 0.5  # A subscriber learns of a publisher a little after the publisher learns of it.


class Replay(Node):
    """Publishes `image`, `camera_info`, `depth/image`, `camera_pose` and `truth/obj_<BOP id>`, all with one stamp."""

    def __init__(self, bop_ids: Iterable[int], simulated: bool = False) -> None:
        super().__init__("purse_replay")
        self._images = self.create_publisher(Image, "image", 5)
        self._depths = self.create_publisher(Image, DEPTH_TOPIC, 5)
        self._infos = self.create_publisher(CameraInfo, "camera_info", 5)
        self._poses = self.create_publisher(PoseStamped, "camera_pose", 5)
        self._truths = {
            number: self.create_publisher(PoseArray, truth_topic(number), 100) for number in bop_ids
        }
        self._metadata, self._simulated = self.create_publisher(String, METADATA_TOPIC, 100), simulated

    def play(self, frames: Iterable[Frame], rate: float | None) -> int:
        """Wait for a subscriber, publish the frames at `rate` Hz or their own pace, and return how many went out."""
        self.get_logger().info(f"Waiting for a subscriber to {self._images.topic_name}.")
        while self.context.ok() and not self._images.get_subscription_count():
            time.sleep(0.05)
        due, last, count = time.monotonic() + _DISCOVERY_SECONDS, 0, 0
        for stamp, frame in stamped(frames, rate):
            due = max(due + (stamp - (last or stamp)) / 1e9, time.monotonic())
            time.sleep(max(0.0, due - time.monotonic()))
            self._publish(frame)
            last, count = stamp, count + 1
        self._images.wait_for_all_acked(Duration(seconds=2))
        return count

    def _publish(self, frame: Frame) -> None:
        if frame.camera.is_stereo:
            raise ValueError(
                "stereo-rectified images cannot go out as `image`. Choose the raw ones with --image."
            )
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=FRAME_ID)
        for number, publisher in self._truths.items():
            if frame.knows(number):  # An empty list says that the object is absent.
                publisher.publish(PoseArray(header=header, poses=pose_messages(frame.poses_of(number))))
        self._metadata.publish(String(data=write_metadata(frame, nanoseconds(header.stamp), self._simulated)))
        if frame.camera_pose is not None:
            fixed, pose = (
                Header(stamp=header.stamp, frame_id=FIXED_FRAME),
                Pose.from_matrix(frame.camera_pose),
            )
            self._poses.publish(PoseStamped(header=fixed, pose=pose_message(pose)))
        self._infos.publish(camera_message(frame.camera, header))
        if frame.depth is not None:
            self._depths.publish(image_message(as_millimetres(frame.depth), header))
        self._images.publish(image_message(frame.rgb, header))
