"""A camera's two topics, behind a queue of one."""

import threading
import time
from collections import deque
from typing import Any, NamedTuple

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from purse_ros.frames import is_rectified
from purse_ros.ros.repeats import Repeats
from purse_ros.ros.topics import MatchedSubscription, every

_SILENCE_SECONDS = 10.0
_OWN_INFO_SECONDS = 0.1
_LARGE_IMAGES = "start the camera with config/fastdds_large_images.xml"


class Capture(NamedTuple):
    header: Header
    image: Image | CompressedImage | None  # None for another estimator's poses whose image is not at hand
    info: CameraInfo
    arrival: float  # seconds, on the node's clock
    received: float  # the same moment, on the monotonic clock
    repeated: bool  # Its very pixels came lately under another stamp.
    poses: tuple[Any, ...] = ()  # the other estimator's messages with this stamp
    stamp_fault: str = ""  # why that stamp cannot be relied on


class CameraInput:
    """Callbacks fill it on the executor's thread, and another thread takes the newest frame from it."""

    def __init__(self, node: Node, rectification: str) -> None:
        self._node = node
        self._changed = threading.Condition()
        self._newest: tuple[Image | CompressedImage, float, float, bool] | None = None
        self._repeats = Repeats()
        self._infos: deque[CameraInfo] = deque(maxlen=64)
        self._closed, self._synchronised = False, True
        self.received = self.skipped = 0
        self._first_heard = self._last_heard = time.monotonic()
        self.images = MatchedSubscription(node, (Image, CompressedImage), "image", self._on_image)
        self._info = MatchedSubscription(node, (CameraInfo,), "camera_info", self._on_info, latched=True)
        by_name = rectification == "auto" and is_rectified(self.images.topic)
        self.rectified = by_name or rectification == "rectified"
        every(node, _SILENCE_SECONDS, self._report_silence)

    def take(self) -> Capture | None:
        """Wait for a frame that has not been taken, and pair it with its camera info. `None` once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._newest and self._infos))
            if self._closed or self._newest is None:
                return None
            (image, arrival, received, repeated), self._newest = self._newest, None

            def own() -> CameraInfo | None:
                return next((i for i in reversed(self._infos) if i.header.stamp == image.header.stamp), None)

            # Where each image has had its own info, this one's is on its way, and may move the region of interest.
            info = self._changed.wait_for(own, _OWN_INFO_SECONDS * self._synchronised)
            self._synchronised = info is not None
            return Capture(image.header, image, info or self._infos[-1], arrival, received, repeated)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def silence(self, seconds: float) -> str:
        """Which topic has been missed for this long; empty if neither."""
        now = time.monotonic()
        no_images = now - self._last_heard >= seconds
        if no_images or (self.received and not self._infos and now - self._first_heard >= seconds):
            topic = self.images.topic if no_images else self._info.topic
            if not self._node.count_publishers(topic):
                advice = "It has no publisher. Is that the camera's topic?"
            elif no_images and self.images.reliability == "best_effort":
                advice = f"It is best effort, which can lose every large image: {_LARGE_IMAGES}."
            else:
                advice = "Its publisher has stopped, or has another type or QoS."
            return f"Nothing came on {topic} in {seconds:g} s. {advice}"
        return ""

    def _on_image(self, image: Image | CompressedImage) -> None:
        repeated = self._repeats(image)
        with self._changed:
            self._last_heard = time.monotonic()
            if not self.received:
                self._first_heard = self._last_heard
            self.received += 1
            self.skipped += self._newest is not None
            self._newest = image, self._node.get_clock().now().nanoseconds / 1e9, self._last_heard, repeated
            self._changed.notify()

    def _on_info(self, info: CameraInfo) -> None:
        with self._changed:
            self._infos.append(info)
            self._changed.notify()

    def _report_silence(self) -> None:
        if complaint := self.silence(_SILENCE_SECONDS):
            self._node.get_logger().warning(complaint)
        elif self.images.reliability == "best_effort":
            self._node.get_logger().info(
                f"{self.images.topic} is best effort, which can lose large images. If the input rate on "
                f"/diagnostics is low, {_LARGE_IMAGES}.",
                once=True,
            )
