"""A bag's depth images: which goes with each frame, and that one as the frame's camera would have taken it."""

from collections.abc import Callable

import numpy as np

from purse_ros.datasets.bags.index import IMAGES, INFO, BagIndex, info_beside
from purse_ros.datasets.bags.storage import ALL_TIME, Storage, listing
from purse_ros.datasets.message_codec import nanoseconds, xyz_xyzw
from purse_ros.datasets.options import DatasetOptions
from purse_ros.depth_images import decode_depth, registered
from purse_ros.frames import decode_camera, is_depth, is_rectified
from purse_ros.geometry import Camera, Pose


class DepthStream:
    def __init__(self, storage: Storage, index: BagIndex, options: DatasetOptions) -> None:
        self._storage, self._index = storage, index
        self.topic, frame_id = _choose(storage, index, options.depth_image)
        heads = [(time, nanoseconds(body.header.stamp)) for _, time, body in storage.messages([self.topic])]
        self._times, self._stamps = np.transpose(heads)

        # Each frame takes the depth image whose stamp is nearest, if that is near enough.
        order = self._stamps.argsort(kind="stable")
        after = np.searchsorted(self._stamps[order], index.stamps)
        either = order[np.clip([after - 1, after], 0, len(order) - 1)]
        gaps = np.abs(self._stamps[either] - index.stamps) / 1e9
        self._partners = np.take_along_axis(either, gaps.argmin(axis=0)[None], axis=0)[0]
        self.is_paired = (gaps.min(axis=0) <= options.max_depth_gap) & (index.stamps > 0)
        if not self.is_paired.any():
            raise ValueError(
                f"the images on {self.topic} are stamped a median {np.median(gaps.min(axis=0)):.3g} s from the "
                f"pictures, so none goes with one. Synchronise the two, or raise --max-depth-gap from "
                f"{options.max_depth_gap:g} s."
            )

        self._sensor = _sensor(storage, self.topic, frame_id, options.depth_info)
        self._sensor_poses = _viewers_extrinsics(storage, self.topic, index)
        if frame_id not in ("", *index.frame_ids):
            self._sensor_poses = index.tree.poses(frame_id, index.frame_id, index.stamps, options.max_gap)
        if self._sensor_poses:
            self.is_paired &= self._sensor_poses.is_known

    def reader(self) -> Callable[[int], np.ndarray | None]:
        """From a frame's position to its depth image, if it has one. Ask in the order of the frames."""
        key, current = (0, 0), None
        messages = self._storage.messages([self.topic], ALL_TIME, lambda: key[0])

        def depth_of(position: int) -> np.ndarray | None:
            nonlocal key, current
            if not self.is_paired[position]:
                return None
            key = int(self._times[self._partners[position]]), int(self._stamps[self._partners[position]])
            while (current is None or current[0] < key) and (found := next(messages, None)):
                current = (found.time, nanoseconds(found.body.header.stamp)), found.body
            if not (current and current[0] == key):
                return None
            pose = self._sensor_poses and self._sensor_poses.at(position)
            return registered(decode_depth(current[1]), self._sensor, pose, self._index.camera(position))

        return depth_of


def _choose(storage: Storage, index: BagIndex, named: str) -> tuple[str, str]:
    """The topic and its frame. Depth that the driver has registered comes first."""
    topics = [storage.choose(IMAGES, named, "--depth-image")] if named else storage.topics_of(*IMAGES)
    frames = {
        topic: image.header.frame_id.lstrip("/")
        for topic, image in storage.first_messages(topics).items()
        if named or is_depth(topic, image)
    }
    best = [topic for topic, frame in frames.items() if frame in index.frame_ids] or list(frames)
    if not best:
        raise ValueError(f"it has no depth images; its topics are {listing(storage.types)}. Drop --depth.")
    if len(best) > 1:
        raise ValueError(f"it has several depth topics. Choose one with --depth-image: {listing(best)}.")
    return best[0], frames[best[0]]


def _sensor(storage: Storage, topic: str, frame_id: str, named: str) -> Camera | None:
    if not (name := storage.choose((INFO,), named, "--depth-info") if named else info_beside(storage, topic)):
        return None
    info = storage.first_messages([name])[name]
    is_its_own = named or info.header.frame_id.lstrip("/") in ("", frame_id)
    return decode_camera(info, is_rectified(topic)) if is_its_own else None


def _viewers_extrinsics(storage: Storage, topic: str, index: BagIndex) -> Pose | None:
    """The RealSense Viewer records no TF. Beside each stream is the motion from a shared frame into that stream's."""
    names = [storage.find(each.removesuffix("image/data") + "tf/0") or "" for each in (topic, index.topic)]
    if not all(names):
        return None
    depth, colour = (Pose.from_xyz_xyzw(xyz_xyzw(storage.first_messages([name])[name])) for name in names)
    return Pose.stack([colour @ depth.inverse()] * len(index.stamps))
