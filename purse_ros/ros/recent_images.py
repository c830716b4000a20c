"""A topic's last few seconds of images, to be found by stamp."""

import time
from collections import deque
from typing import NamedTuple

from sensor_msgs.msg import CompressedImage, Image

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.ros.repeats import Repeats

PATIENCE_SECONDS = 0.3  # for an image that comes after its partner, as one that DDS had to send again
SILENCE_SECONDS = 2.0  # After this long with no image, nothing waits for one.
_MOST_BYTES = 512 << 20


class RecentImage(NamedTuple):
    stamp: int
    image: Image | CompressedImage
    repeated: bool  # Its pixels first came under another stamp.
    heard: float  # on the monotonic clock


class RecentImages:
    """Its owner holds a lock around it."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._images, self._bytes = seconds, deque[RecentImage](), 0
        self._repeats = Repeats()
        self._first_wanted: int | None = None

    @property
    def newest(self) -> RecentImage | None:
        return self._images[-1] if self._images else None

    def is_alive(self, seconds: float) -> bool:
        return bool(self.newest and time.monotonic() - self.newest.heard < seconds)

    def add(self, image: Image | CompressedImage) -> None:
        now = time.monotonic()
        self._images.append(RecentImage(nanoseconds(image.header.stamp), image, self._repeats(image), now))
        self._bytes += len(image.data)
        while len(self._images) > 1 and (
            self._bytes > _MOST_BYTES or self._images[0].heard < now - self._seconds
        ):
            self._bytes -= len(self._images.popleft().image.data)

    def nearest(self, stamp: int) -> RecentImage | None:
        return min(reversed(self._images), key=lambda each: abs(each.stamp - stamp), default=None)

    def may_yet_come(self, stamp: int, silence: float) -> bool:
        """Whether an image with this stamp may be on its way, unless none has come for `silence` seconds."""
        if not self._images:  # The very first image may be overtaken by its partner.
            self._first_wanted = self._first_wanted or stamp
            return stamp == self._first_wanted
        return self.is_alive(silence) and self._images[-1].stamp < stamp
