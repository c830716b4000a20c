"""A depth camera's two topics, and the depth image that goes with a picture."""

import threading

import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.depth_images import decode_depth, registered
from purse_ros.frames import decode_camera, is_rectified, without_transport
from purse_ros.geometry import Camera
from purse_ros.ros.history import Unanswerable
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.recent_images import PATIENCE_SECONDS, SILENCE_SECONDS, RecentImages
from purse_ros.ros.topics import MatchedSubscription
from purse_ros.ros.transforms import Transforms


class DepthInput:
    """Callbacks fill it on the executor's thread, and other threads ask it."""

    def __init__(
        self,
        node: ManagedNode,
        topic: str,
        info_topic: str,
        max_gap: float,
        transforms: Transforms,
        simulated: bool,
        seconds: float,
    ) -> None:
        """A `simulated` sensor has no noise, so it may repeat an image. Images are kept for `seconds`."""
        self._max_gap, self._transforms, self._simulated = max_gap, transforms, simulated
        self._changed, self._images = threading.Condition(), RecentImages(seconds)
        self._info: CameraInfo | None = None
        self.received = 0
        self.topic = MatchedSubscription(node, (Image, CompressedImage), topic, self._on_image).topic
        self._is_named = bool(info_topic)
        beside = f"{without_transport(self.topic).rpartition('/')[0]}/camera_info"
        MatchedSubscription(node, (CameraInfo,), info_topic or beside, self._on_info, latched=True)

    def paired_with(self, header: Header, camera: Camera) -> tuple[np.ndarray | None, str]:
        """The depth image of the picture with this header, registered to it; or else why there is none."""
        try:
            image = self._nearest(nanoseconds(header.stamp))
            frame_id = image.header.frame_id
            pose = (
                None
                if frame_id in ("", header.frame_id)
                else self._transforms.camera_in(frame_id, header).inverse()
            )
            return registered(decode_depth(image), self._sensor_of(frame_id), pose, camera), ""
        except Unanswerable as error:
            return None, f"the depth image is in another frame than the picture, and {str(error).rstrip('.')}"
        except ValueError as error:
            return None, str(error).rstrip(".")

    def _nearest(self, stamp: int) -> Image | CompressedImage:
        with self._changed:
            earliest = stamp - round(self._max_gap * 1e9)
            self._changed.wait_for(
                lambda: not self._images.may_yet_come(earliest, SILENCE_SECONDS), PATIENCE_SECONDS
            )
            found, is_alive = self._images.nearest(stamp), self._images.is_alive(SILENCE_SECONDS)
        if found is None or (abs(gap := (found.stamp - stamp) / 1e9) > self._max_gap and not is_alive):
            raise ValueError(f"no depth image is coming on {self.topic}. Check that topic and its driver.")
        if abs(gap) > self._max_gap:
            raise ValueError(
                f"the nearest depth image is stamped {abs(gap):.3f} s {'after' if gap > 0 else 'before'} the picture, "
                f"and max_depth_gap is {self._max_gap:g} s. The two are not synchronised, or it is late or lost, "
                "which config/fastdds_large_images.xml may cure."
            )
        if found.repeated and not self._simulated:
            raise ValueError(
                "the depth camera is frozen: it sent the same image under a new stamp. Restart it."
            )
        return found.image

    def _sensor_of(self, frame_id: str) -> Camera | None:
        info = self._info
        if info is None or not (self._is_named or info.header.frame_id in ("", frame_id)):
            return None
        return decode_camera(info, is_rectified(self.topic))

    def _on_image(self, image: Image | CompressedImage) -> None:
        with self._changed:
            self._images.add(image)
            self.received += 1
            self._changed.notify_all()

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info
