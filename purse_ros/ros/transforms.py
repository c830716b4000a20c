"""TF, in and out. Without `tf2_ros`, only the image's own frame is known."""

from importlib.util import find_spec

from geometry_msgs.msg import Transform, TransformStamped, Vector3
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.geometry.poses import Pose
from purse_ros.ros.history import Status, Unanswerable
from purse_ros.ros.messages import pose_message, read_poses

HAS_TF = find_spec("tf2_ros") is not None
if HAS_TF:
    import tf2_ros

_KEPT_SECONDS = 60


class Transforms:
    def __init__(self, node: Node) -> None:
        # Under the node's own name, so that the objects of two cameras never share a frame.
        self._prefix = node.get_fully_qualified_name().lstrip("/")
        if HAS_TF:
            self._buffer = tf2_ros.Buffer(Duration(seconds=_KEPT_SECONDS))
            self._listener = tf2_ros.TransformListener(self._buffer, node)
            self._broadcaster = tf2_ros.TransformBroadcaster(node)

    def camera_in(self, frame_id: str, image: Header) -> Pose:
        """The pose that takes points from the image's frame into `frame_id`, at the image's time."""
        if frame_id in ("", image.frame_id):
            return Pose.identity()
        if not HAS_TF:
            raise Unanswerable(
                Status.WRONG_FRAME_ID, f"tf2_ros is not installed, so only {image.frame_id!r} is known."
            )
        try:
            time = Time(nanoseconds=max(nanoseconds(image.stamp), 1))  # To TF, zero would mean the latest.
            found = self._buffer.lookup_transform_core(frame_id, image.frame_id, time).transform
        except tf2_ros.TransformException as error:
            raise Unanswerable(
                Status.WRONG_FRAME_ID, f"TF has no answer at the image's time: {error}"
            ) from error
        return read_poses([found]).at(0)

    def broadcast(self, image: Header, poses: dict[str, Pose]) -> None:
        if HAS_TF and image.frame_id and poses:
            self._broadcaster.sendTransform(
                [
                    TransformStamped(
                        header=image, child_frame_id=f"{self._prefix}/{name}", transform=_message(pose)
                    )
                    for name, pose in poses.items()
                ]
            )

    def clear(self) -> None:
        """Forget all but the static transforms."""
        if HAS_TF:
            self._buffer.clear()


def _message(pose: Pose) -> Transform:
    message = pose_message(pose)
    place = message.position
    return Transform(translation=Vector3(x=place.x, y=place.y, z=place.z), rotation=message.orientation)
