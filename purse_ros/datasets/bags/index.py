"""A first pass over a bag, which keeps everything but the pixels."""

import hashlib
import json
import re
from array import array
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from purse_ros.datasets.bags.replay_metadata import METADATA_TOPIC
from purse_ros.datasets.bags.storage import ALL_TIME, Storage, listing
from purse_ros.datasets.bags.transforms import TransformTree
from purse_ros.datasets.message_codec import nanoseconds, xyz_xyzw
from purse_ros.datasets.options import DatasetOptions
from purse_ros.frames import decode_camera, is_depth, is_rectified, without_transport
from purse_ros.geometry import Camera
from purse_ros.support.progress import progress

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO = "sensor_msgs/msg/CameraInfo"
ANSWERS = "purse_ros/msg/PurseArray"
POSE_ARRAY = "geometry_msgs/msg/PoseArray"
POSES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
    POSE_ARRAY,
)
TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_NO_POSE = (np.nan,) * 7


def listed_id(storage: Storage, topic: str) -> int | None:
    """The object whose every instance this topic lists in each frame, as `purse replay` does."""
    name = re.search(r"(?:^|/)truth/obj_(\d+)$", topic)
    return int(name[1]) if name and storage.types[topic] == POSE_ARRAY else None


class BagIndex:
    """Frames are the images, or else the node's answers, or else the camera infos."""

    def __init__(
        self, storage: Storage, options: DatasetOptions, pose_topics: Collection[str], tf: bool
    ) -> None:
        scored = options.answers is not None
        single = [topic for topic in storage.topics_of(ANSWERS) if not topic.endswith("/fused")]
        named = options.answers or (single[0] if len(single) == 1 else "")
        self.answers = storage.choose((ANSWERS,), named, "--purses") if scored else ""
        pictures = [options.image] if options.image else _picture_topics(storage)
        self.has_images = not (scored or options.poses) or bool(pictures)
        self.topic = _choose_picture(storage, pictures) if self.has_images else self.answers
        self.topic = self.topic or storage.choose((INFO,), options.camera_info, "--camera-info")
        beside = info_beside(storage, self.topic)
        self.info = storage.choose((INFO,), options.camera_info or beside or "", "--camera-info")
        start, stop = (storage.start + int(seconds * 1e9) for seconds in options.span or (0, 0))
        self.window = (start, stop) if options.span else ALL_TIME

        self.tree, self.answered = TransformTree(), set[int]()
        # By topic and stamp: a frame_id, and the poses (N,7) of every instance in it.
        self.listed: dict[str, dict[int, tuple[str, np.ndarray]]] = defaultdict(dict)
        self.metadata: dict[int, str] = {}  # `purse replay`'s, by stamp
        self.crowded: set[str] = set()  # pose topics that held several poses at once
        self._cameras: list[tuple[int, Camera]] = []  # each from a stamp on
        self._frame_ids: dict[str, set[str]] = defaultdict(set)
        metadata = [
            topic for topic in storage.topics_of("std_msgs/msg/String") if topic.endswith(METADATA_TOPIC)
        ]
        topics = {
            self.topic,
            self.info,
            self.answers,
            *pose_topics,
            *metadata,
            *storage.topics_of(*TF * (tf or options.depth or bool(options.poses))),
        }

        frames, count, first = array("q"), 0, ""
        for topic, time, body in progress(
            storage.messages(topics), f"indexing {storage.path.name}", "message"
        ):
            inside = self.window[0] <= time < self.window[1]
            if topic == self.topic:
                first = first or hashlib.sha256(getattr(body, "data", b"")).hexdigest()[:16]
                frames.extend((count, time, nanoseconds(body.header.stamp)) if inside else ())
                count += 1
            if topic in (self.topic, self.info):
                self._frame_ids[topic].add(body.header.frame_id.lstrip("/"))
            if topic == self.info and time < self.window[1]:
                self._add_camera(body, nanoseconds(body.header.stamp) or time)
            elif inside or topic.endswith("tf_static"):
                self._add_truth(storage, topic, body)
        if not frames:
            raise ValueError(f"it has no message on {self.topic} in that --span. Widen it.")
        if not self._cameras:
            raise ValueError(f"it has no camera info on {self.info} before that --span ends. Widen it.")
        self.identity = f"{count} from {first}"
        self.numbers, self.times, self.stamps = np.reshape(frames, (-1, 3)).T
        self.frame_id = options.camera_frame.lstrip("/") or self._frame_id(
            bool(options.camera_info or beside)
        )

    @property
    def frame_ids(self) -> set[str]:
        """The camera's frame, as the images and as the user name it."""
        return {self.frame_id, *self._frame_ids[self.topic]}

    def camera(self, position: int) -> Camera:
        """The latest that was stamped no later than the frame, or else the first."""
        stamp = self.stamps[position] or self.times[position]
        return next(
            (camera for since, camera in reversed(self._cameras) if since <= stamp), self._cameras[0][1]
        )

    def _add_camera(self, info: Any, stamp: int) -> None:
        camera = decode_camera(info, is_rectified(self.topic))
        if not self._cameras or camera is not self._cameras[-1][1]:
            self._cameras.append((stamp, camera))

    def _add_truth(self, storage: Storage, topic: str, body: Any) -> None:
        kind = storage.types[topic]
        if kind in TF:
            for each in body.transforms:
                parent, child, stamp = each.header.frame_id, each.child_frame_id, each.header.stamp
                self.tree.add(topic, parent, child.lstrip("/"), nanoseconds(stamp), xyz_xyzw(each.transform))
        elif kind == ANSWERS:
            self.answered.add(nanoseconds(body.header.stamp))
        elif kind in POSES:
            stamp, parent, rows = nanoseconds(body.header.stamp), body.header.frame_id, _rows(body)
            if listed_id(storage, topic) is not None:
                self.listed[topic][stamp] = parent.lstrip("/"), np.reshape(rows, (-1, 7))
                return
            if len(rows) > 1:
                self.crowded.add(topic)
            # A tracker's empty list says that it lost the object, and not that the object is gone.
            self.tree.add(topic, parent, f"/{topic.lstrip('/')}", stamp, rows[0] if rows else _NO_POSE)
        elif topic.endswith(METADATA_TOPIC):
            try:
                self.metadata[json.loads(body.data)["stamp"]] = body.data
            except (ValueError, KeyError, TypeError, RecursionError) as error:
                raise ValueError(f"{topic} is not what `purse replay` writes. Filter it out.") from error

    def _frame_id(self, paired: bool) -> str:
        own, infos = self._frame_ids[self.topic] - {""}, self._frame_ids[self.info] - {""}
        if len(own) > 1:
            raise ValueError(
                f"{self.topic} mixes the frames {sorted(own)}. Record each camera on its own topic."
            )
        if own and infos and own != infos and not paired:
            raise ValueError(
                f"it has no camera info for {self.topic}, whose frame is {min(own)}: {self.info} is for {min(infos)}. "
                f"If they are one camera, give --camera-info {self.info}."
            )
        return min(own or infos, default="")


def _picture_topics(storage: Storage) -> list[str]:
    """The image topics, apart from those of depth."""
    firsts = storage.first_messages(storage.topics_of(*IMAGES))
    return [topic for topic, image in firsts.items() if not is_depth(topic, image)]


def _choose_picture(storage: Storage, pictures: list[str]) -> str:
    if len(pictures) > 1:
        raise ValueError(
            f"{storage.path} has several image topics. Choose one with --image: {listing(pictures)}."
        )
    if not pictures and (depths := storage.topics_of(*IMAGES)):
        raise ValueError(
            f"{storage.path} has only depth images, on {listing(depths)}. Record the colour ones too."
        )
    return storage.choose(IMAGES, min(pictures, default=""), "--image")


def info_beside(storage: Storage, topic: str) -> str | None:
    """By ROS's naming, or by that of the RealSense Viewer's recordings."""
    namespace = without_transport(topic).rpartition("/")[0]
    viewers = namespace.removesuffix("/image") + "/info/camera_info"
    return storage.find(f"{namespace}/camera_info") or storage.find(viewers)


def _rows(body: Any) -> list[tuple[float, ...]]:
    if hasattr(body, "poses"):
        return [xyz_xyzw(pose) for pose in body.poses]
    pose = body.transform if hasattr(body, "transform") else body.pose
    return [xyz_xyzw(getattr(pose, "pose", pose))]
