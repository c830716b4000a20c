"""Each object's true poses at a bag's frames: from the topic or TF frame named for it, or from `purse label`."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from purse_ros.conformal.scores import EXACT, LabelError
from purse_ros.datasets.bags.index import POSES, BagIndex, listed_id
from purse_ros.datasets.bags.storage import Storage, listing
from purse_ros.datasets.bags.transforms import check_forward
from purse_ros.datasets.labels_file import Labels, labels_path
from purse_ros.datasets.options import DatasetOptions
from purse_ros.geometry import Pose

_FARTHEST = 100.0  # metres
_ESTIMATES = re.compile(r"/objects/[^/]+/(pose|samples)$")  # the node's own, which are no truth
_ABSENT = Pose.stack([])


@dataclass(frozen=True)
class TruePoses:
    poses: list[Pose | None]  # for each frame: a batch of every instance, or None where that is not known
    origin: dict[str, Any]
    error: LabelError = EXACT
    listed: bool = False  # by `purse replay`


class TruthFinder:
    """In order of precedence: --truth, the labels file, a topic or frame with the object's name, the only topic."""

    def __init__(self, storage: Storage, options: DatasetOptions) -> None:
        self._storage, self._options = storage, options
        self._sources: dict[int, list[str]] = defaultdict(list)
        for text in options.truth:
            name, _, source = text.rpartition("=")
            own, source = self._sources[self._id_of(name)], resolve(storage, source)
            own += [source] * (source not in own)  # Twice would be two instances.
        origin = options.poses
        self._estimates = (
            {*(origin.frames or [origin.name])} if origin else set()
        )  # which are no truth either
        for source in self._estimates.intersection(name for own in self._sources.values() for name in own):
            raise ValueError(f"{source} cannot be both the truth and the poses that are held against it.")
        topics = (resolve(storage, topic) for topic in self.topics if not _ESTIMATES.search(topic))
        self._candidates = [topic for topic in topics if topic not in self._estimates]
        self._path = options.labels or labels_path(storage.path)
        self._labels = Labels.load(self._path) if options.labels or self._path.exists() else None
        if (
            self._labels
            and not self._labels.confirmed
            and {*(options.objects.values() or [-1])} <= self._sources.keys()
        ):
            self._labels = None  # Every object has its --truth.

    @property
    def topics(self) -> list[str]:
        return self._storage.topics_of(*POSES)

    def find(self, index: BagIndex) -> dict[int, TruePoses]:
        truths = self._from_labels(index, self._labels) if self._labels else {}
        # One --truth serves all DATA, and a bag that is declared free of an object need not track it.
        absent = {key for key, truth in truths.items() if all(each is _ABSENT for each in truth.poses)}
        there = {*index.tree.frames, *(resolve(self._storage, topic) for topic in self.topics)}
        sources = {
            key: names
            for key, names in self._sources.items()
            if key not in absent or there.intersection(names)
        }
        for bop_id, names in self._named(index).items():
            if bop_id not in sources and bop_id not in truths:
                if len(names) > 1:
                    raise ValueError(
                        f"several sources fit object {bop_id}. Choose with --truth: {listing(names)}."
                    )
                sources[bop_id] = names
        alone = len(self._options.objects) == len(self._candidates) == 1 and not index.listed
        if alone and not (sources or truths):
            sources = {self._id_of(""): self._candidates}
        return {**truths, **{bop_id: self._from_sources(index, names) for bop_id, names in sources.items()}}

    def offers(self, index: BagIndex) -> str:
        topics, frames = listing(self.topics), listing(index.tree.frames)
        return f"its pose topics are {topics or 'none'}, and its TF frames {frames or 'none'}"

    def _id_of(self, name: str) -> int:
        objects = self._options.objects
        if not name and len(objects) == 1:
            return next(iter(objects.values()))
        if name in objects or (name.isdecimal() and (not objects or int(name) in objects.values())):
            return objects[name] if name in objects else int(name)
        raise ValueError(f"--truth takes OBJECT=SOURCE, where OBJECT is {listing(objects) or 'a BOP id'}.")

    def _named(self, index: BagIndex) -> dict[int, list[str]]:
        objects, named = self._options.objects, defaultdict(list)
        for source in (*self._candidates, *sorted(index.tree.frames - self._estimates)):
            parts = source.split("/") if source.startswith("/") else [source]  # The node prefixes its frames.
            numbered = {int(name[1]) for part in parts if (name := re.fullmatch(r"obj_(\d+)", part))}
            for bop_id in numbered | {objects[part] for part in parts if part in objects}:
                named[bop_id].append(source)
        return named

    def _from_sources(self, index: BagIndex, sources: list[str]) -> TruePoses:
        topic, origin = self._storage.find(sources[0]), {"source": ", ".join(sources)}
        if len(sources) == 1 and topic and listed_id(self._storage, topic) is not None:
            return TruePoses(self._from_list(index, topic), origin, listed=True)
        tracks = [follow(self._storage, index, each, self._options.max_gap) for each in sources]
        poses = (Pose.stack(track.at(position) for track in tracks) for position in range(len(index.stamps)))
        return TruePoses([each if each.is_known.all() else None for each in poses], origin)

    def _from_list(self, index: BagIndex, topic: str) -> list[Pose | None]:
        """Instances have no identity, so nothing is interpolated."""
        usable, lists = usable_stamps(index, self._options.max_gap), index.listed[topic]
        views = {
            parent: index.tree.poses(parent, index.frame_id, index.stamps, self._options.max_gap)
            for parent in {parent for parent, _ in lists.values()} - {"", index.frame_id}
        }
        found: list[Pose | None] = [None] * len(usable)
        for position in np.flatnonzero(usable):
            if entry := lists.get(index.stamps[position]):
                parent, rows = entry
                poses = (
                    views[parent].at(position) if parent in views else Pose.identity()
                ) @ Pose.from_xyz_xyzw(rows)
                found[position] = poses if poses.is_known.all() else None
        return found

    def _from_labels(self, index: BagIndex, labels: Labels) -> dict[int, TruePoses]:
        objects, truths = self._options.objects, {}
        if labels.images != index.identity:
            raise ValueError(
                f"{self._path} was made for other images than those on {index.topic}. Label this bag again."
            )
        if not labels.confirmed:
            raise ValueError(
                f"{self._path} is not confirmed. Look at its contact sheet, then run `purse label --confirm` on it."
            )
        scenes = [labels.scene_poses.get(number) for number in index.numbers]
        for name, each in labels.objects.items():
            bop_id = objects.get(name) if objects else each.bop_id
            if bop_id is not None:
                poses = [
                    _ABSENT if each.pose is None else None if scene is None else (scene @ each.pose).at(None)
                    for scene in scenes
                ]
                truths[bop_id] = TruePoses(poses, {"source": self._path.name, **each.origin}, each.error)
        return truths


def resolve(storage: Storage, source: str) -> str:
    """A topic, with its first slash, if one has that name; or else a TF frame, without. `tf:NAME` is a frame."""
    topic = storage.find(source)
    is_topic = topic is not None and storage.types[topic] in POSES
    return "/" * is_topic + source.removeprefix("tf:").lstrip("/")


def usable_stamps(index: BagIndex, max_gap: float) -> np.ndarray:
    """Which frames have a stamp that names one moment: not zero, and not one that an earlier frame had."""
    if not (stamped := index.stamps > 0).any():
        raise ValueError(
            f"all the stamps of {index.topic} are zero, so no truth can be matched to them. Have the driver set "
            "header.stamp, or label the bag with a board."
        )
    check_forward(index.stamps[stamped], max_gap, index.topic)
    return stamped & np.isin(np.arange(len(stamped)), np.unique(index.stamps, return_index=True)[1])


def follow(storage: Storage, index: BagIndex, source: str, max_gap: float) -> Pose:
    """A pose for each frame, from a resolved source into the camera; NaN where that is not known."""
    if not source.startswith("/") and source not in index.tree.frames:
        offers = listing([*storage.topics_of(*POSES), *index.tree.frames]) or "none"
        raise ValueError(
            f"it has no pose topic or TF frame {source}. Choose one of those that it has: {offers}."
        )
    if source.startswith("/") and storage.find(source) in index.crowded:
        raise ValueError(f"{source} lists several poses at once. Give each instance a topic or a TF frame.")
    if not index.frame_id:
        raise ValueError(f"{index.topic} has no frame_id. Name its optical frame with --camera-frame.")
    poses = index.tree.poses(source, index.frame_id, index.stamps, max_gap)
    poses.translation[~(usable_stamps(index, max_gap) & poses.is_known)] = np.nan
    distances = np.linalg.norm(poses.translation, axis=1)
    if (distances > _FARTHEST).sum() > (distances <= _FARTHEST).sum():
        raise ValueError(
            f"{source} is {np.nanmedian(distances):.0f} m from the camera. Publish it in metres."
        )
    return poses
