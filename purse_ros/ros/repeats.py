"""Noticing a frozen camera. A real sensor's noise never gives the same pixels twice."""

from collections import deque

from sensor_msgs.msg import CompressedImage, Image

from purse_ros.datasets.message_codec import nanoseconds

_BUFFERS = 8  # A driver that has lost its sensor may go on sending each of its buffers in turn.


class Repeats:
    def __init__(self) -> None:
        self._pictures: deque[Image | CompressedImage] = deque(maxlen=_BUFFERS)  # the first image of each

    def __call__(self, image: Image | CompressedImage) -> bool:
        """Whether these very pixels came lately under another stamp."""
        first = next((each for each in self._pictures if each.data == image.data), None)
        if first is None:
            self._pictures.append(first := image)
        return nanoseconds(first.header.stamp) != nanoseconds(image.header.stamp)
