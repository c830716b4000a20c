"""Another estimator's poses, each paired with the image that it was made from, behind a queue of one."""

import time
from collections import deque
from importlib.util import find_spec
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseArray, PoseStamped, PoseWithCovarianceStamped
from rclpy.time import Time
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from purse_ros.datasets.given_poses import SAME_STAMP, Origin, by_object
from purse_ros.geometry import Pose
from purse_ros.ros.camera_input import CameraInput, Capture
from purse_ros.ros.history import Unanswerable
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.recent_images import PATIENCE_SECONDS, SILENCE_SECONDS, RecentImages
from purse_ros.ros.topics import MatchedSubscription
from purse_ros.ros.transforms import HAS_TF, Transforms

_MOST_MESSAGES = 257  # with one stamp: enough to be refused as too many poses
_POLL_SECONDS = 0.01


class _Answer(NamedTuple):
    """The source's for one image. Some sources send each instance in a message of its own."""

    stamp: int
    messages: list[Any]
    arrival: float  # seconds, on the node's clock
    received: float  # the same moment, on the monotonic clock


class BadSource(ValueError):
    pass


def _kinds(origin: Origin) -> list[type]:
    if origin.frames:
        if not HAS_TF:
            raise ValueError(
                "tf2_ros is not installed, so poses cannot come from TF. Install it, or give a topic."
            )
        from tf2_msgs.msg import TFMessage

        return [TFMessage]
    kinds = [PoseStamped, PoseArray, PoseWithCovarianceStamped]
    if find_spec("vision_msgs"):
        from vision_msgs.msg import Detection2DArray, Detection3DArray

        kinds += [Detection3DArray, Detection2DArray]
    return kinds


class PoseInput(CameraInput):
    def __init__(
        self, node: ManagedNode, rectification: str, origin: Origin, transforms: Transforms, seconds: float
    ) -> None:
        """Images are kept for `seconds`."""
        self._origin, self._transforms, self._recent = origin, transforms, RecentImages(seconds)
        self._answers, self._is_pending = deque[_Answer](maxlen=30), False
        self._has_named = False  # whether any pose was of one of the objects
        self.unpaired = ""  # why the last poses had no image
        super().__init__(node, rectification)
        self.topic = MatchedSubscription(
            node, _kinds(origin), origin.topic or "/tf", self._on_poses, 100
        ).topic

    def take(self) -> Capture | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._is_pending and self._infos))
            if self._closed:
                return None
            stamp, messages, arrival, received = answer = self._answers[-1]
            usual = max(len(each.messages) for each in self._answers)
            self._changed.wait_for(
                lambda: len(messages) >= usual or self._answers[-1] is not answer, PATIENCE_SECONDS
            )
            self._is_pending, message = self._answers[-1] is not answer, tuple(messages)
            self._changed.wait_for(
                lambda: not self._recent.may_yet_come(stamp - SAME_STAMP, SILENCE_SECONDS), PATIENCE_SECONDS
            )
            found = self._recent.nearest(stamp)
            if found and abs(found.stamp - stamp) <= SAME_STAMP:
                self.unpaired, header = "", found.image.header
                info = next(
                    (each for each in self._infos if each.header.stamp == header.stamp), self._infos[-1]
                )
                return Capture(header, found.image, info, arrival, received, found.repeated, message)
            # With no images at all, one radius is what there is. Among images, the stamp is what is wrong.
            fault = (
                f"no image on {self.images.topic} has the poses' stamp. Have their source copy its image's"
            ) * self._recent.is_alive(SILENCE_SECONDS)
            self.unpaired = fault or f"no image is coming on {self.images.topic}"
            header = Header(stamp=Time(nanoseconds=stamp).to_msg(), frame_id=self._infos[-1].header.frame_id)
            return Capture(header, None, self._infos[-1], arrival, received, False, message, fault)

    def poses(self, capture: Capture) -> dict[str, Pose]:
        """By object, in the image's frame."""
        given = [each for message in capture.poses for each in self._origin.read(message) if each.name]
        self._has_named |= bool(given)
        views = {frame: self._view(frame, capture) for frame in {each.frame_id for each in given}}
        return by_object((each.name, views[each.frame_id] @ each.pose) for each in given)

    @property
    def class_fault(self) -> str:
        return "" if self._has_named else self._origin.class_advice

    def _view(self, frame_id: str, capture: Capture) -> Pose:
        """From that frame into the image's. An arm's TF may come a little after the poses."""
        while True:
            try:
                return self._transforms.camera_in(frame_id, capture.header).inverse()
            except Unanswerable as error:
                if time.monotonic() > capture.received + PATIENCE_SECONDS:
                    raise ValueError(f"the poses are in another frame than the image, and {error}") from error
                time.sleep(_POLL_SECONDS)

    def source_silence(self, seconds: float) -> str:
        """Why no pose has come for this long; empty if one has."""
        if time.monotonic() - self._last_heard < seconds:
            return ""
        advice = "Is it running, and does it see the object?"
        if not self._node.count_publishers(self.topic):
            advice = "It has no publisher. Is that its topic?"
        return f"No pose came from {self._origin.name} in {seconds:g} s. {advice}"

    def silence(self, seconds: float) -> str:
        return self.source_silence(seconds) or super().silence(seconds)

    def _on_image(self, image: Image | CompressedImage) -> None:
        with self._changed:
            self._recent.add(image)
            self._changed.notify_all()

    def _on_poses(self, message: Any) -> None:
        if (stamp := self._origin.stamp_of(message)) is None:
            return
        with self._changed:
            self._last_heard, self.received = time.monotonic(), self.received + 1
            if not self._answers or stamp != self._answers[-1].stamp:
                self.skipped += self._is_pending
                arrival = self._node.get_clock().now().nanoseconds / 1e9
                self._answers.append(_Answer(stamp, [], arrival, self._last_heard))
            if message not in (messages := self._answers[-1].messages) and len(messages) < _MOST_MESSAGES:
                messages.append(message)
                self._is_pending = True
                self._changed.notify_all()
