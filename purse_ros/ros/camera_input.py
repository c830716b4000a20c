"""A camera's two topics, behind a queue of one."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image

_SILENCE_SECONDS = 10.0


class Capture(NamedTuple):
    image: Image
    info: CameraInfo
    arrival: float  # seconds, on the node's clock


class CameraInput:
    """Callbacks fill it on the executor's thread, and another thread takes the newest frame from it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._changed = threading.Condition()
        self._newest: tuple[Image, float] | None = None
        self._infos: deque[CameraInfo] = deque(maxlen=64)
        self._closed = self._heard = self._heard_before = False
        self._image = _MatchedSubscription(node, Image, "image", self._on_image, latched=False)
        self._info = _MatchedSubscription(node, CameraInfo, "camera_info", self._on_info, latched=True)
        # By ROS's convention, a rectified topic has `rect` in its name, as in image_rect_color.
        self.rectified = "rect" in self._image.topic.rpartition("/")[2].split("_")
        self.topic = self._image.topic
        node.create_timer(
            _SILENCE_SECONDS, self._report_silence, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def take(self) -> Capture | None:
        """Wait for a frame that has not been taken, and pair it with its camera info. `None` once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._newest and self._infos))
            if self._closed or self._newest is None:
                return None
            (image, arrival), self._newest = self._newest, None
            own = (info for info in reversed(self._infos) if info.header.stamp == image.header.stamp)
            return Capture(image, next(own, self._infos[-1]), arrival)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _on_image(self, image: Image) -> None:
        with self._changed:
            self._newest, self._heard = (image, self._node.get_clock().now().nanoseconds / 1e9), True
            self._changed.notify()

    def _on_info(self, info: CameraInfo) -> None:
        with self._changed:
            self._infos.append(info)
            self._changed.notify()

    def _report_silence(self) -> None:
        # Camera info is missed only after a whole period of images, since either may be discovered first.
        if not self._heard or (self._heard_before and not self._infos):
            topic = self._info.topic if self._heard else self._image.topic
            self._node.get_logger().warning(
                f"Nothing came on {topic} in {_SILENCE_SECONDS:g} s. Is that the camera's topic?"
            )
        self._heard, self._heard_before = False, self._heard


class _MatchedSubscription:
    """Reliable, since best effort loses large images, unless a publisher offers only best effort."""

    def __init__(
        self, node: Node, kind: type, name: str, callback: Callable[[Any], None], latched: bool
    ) -> None:
        self._node, self._latched = node, latched
        self._subscribe = lambda qos: node.create_subscription(kind, name, callback, qos)
        self._qos = QoSProfile(depth=1)
        self._subscription = self._subscribe(self._qos)
        self.topic = node.resolve_topic_name(name)
        node.create_timer(0.25, self._match, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _match(self) -> None:
        offers = [publisher.qos_profile for publisher in self._node.get_publishers_info_by_topic(self.topic)]
        qos = QoSProfile(depth=1)
        if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if self._latched and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        if offers and qos != self._qos:
            self._node.destroy_subscription(self._subscription)
            self._qos, self._subscription = qos, self._subscribe(qos)
