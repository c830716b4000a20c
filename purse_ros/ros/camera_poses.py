"""Where the camera was in the fixed frame when it took a picture, by TF or from a topic."""

import time
from collections import deque

from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Header

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.geometry import Pose
from purse_ros.ros.history import Unanswerable
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.messages import read_poses
from purse_ros.ros.topics import MatchedSubscription
from purse_ros.ros.transforms import HAS_TF, Transforms

_PATIENCE, _POLL = 0.3, 0.005  # seconds
_GIVE_UP_AFTER = 3  # frames in a row without a pose, after which most frames no longer wait for one
_RETRY_SECONDS = 2.0  # One then waits this often, or poses that always lag would never be found again.
_KEPT = 1000


class CameraPoses:
    def __init__(self, node: ManagedNode, fixed_frame: str, topic: str, transforms: Transforms) -> None:
        if not (topic or HAS_TF):
            raise ValueError("fixed_frame needs tf2_ros, or else the parameter `camera_pose` with a topic.")
        self._frame, self._transforms, self._failures = fixed_frame, transforms, 0
        self._next_wait = 0.0  # on the monotonic clock
        self._received = deque[PoseStamped](maxlen=_KEPT)
        self._topic = topic and MatchedSubscription(node, [PoseStamped], topic, self._keep, 100).topic

    def at(self, image: Header) -> Pose:
        """It waits a little, since an arm's poses may lag the camera. Raises a ValueError that says what is missing."""
        deadline = time.monotonic()
        if self._failures < _GIVE_UP_AFTER or deadline >= self._next_wait:
            deadline, self._next_wait = deadline + _PATIENCE, deadline + _RETRY_SECONDS
        while True:
            try:
                pose = self._from_topic(image) if self._topic else self._from_tf(image)
            except (LookupError, Unanswerable, ValueError) as error:
                if time.monotonic() >= deadline:
                    self._failures += 1
                    raise ValueError(f"the camera has no pose in {self._frame}: {error}") from error
                time.sleep(_POLL)
            else:
                self._failures = 0
                return pose

    def clear(self) -> None:
        self._received.clear()

    def _keep(self, message: PoseStamped) -> None:
        self._received.append(message)

    def _from_tf(self, image: Header) -> Pose:
        return self._transforms.camera_in(self._frame, image)

    def _from_topic(self, image: Header) -> Pose:
        for message in reversed(self._received.copy()):
            if nanoseconds(message.header.stamp) == nanoseconds(image.stamp):
                if message.header.frame_id != self._frame:
                    raise ValueError(f"{self._topic} is in the frame {message.header.frame_id!r}")
                return read_poses([message.pose]).at(0)
        raise LookupError(f"{self._topic} has none with the image's stamp")
