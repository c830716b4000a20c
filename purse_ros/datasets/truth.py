"""Each object's true poses at a bag's frames: from the topic or TF frame named for it, or from `purse label`."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from purse_ros.datasets.choices import Choices
from purse_ros.datasets.frame import EXACT, LabelError
from purse_ros.datasets.labels_file import Labels, labels_path
from purse_ros.datasets.rows import to_matrices
from purse_ros.datasets.storage import Storage, listing
from purse_ros.datasets.survey import POSES, Survey, listed_id
from purse_ros.datasets.transforms import check_forward

_FARTHEST = 100.0  # metres
_ESTIMATES = re.compile(r"/objects/[^/]+/(pose|samples)$")  # the node's own, which are no truth
_ABSENT = np.zeros((0, 4, 4))


@dataclass(frozen=True)
class Truth:
    poses: list[np.ndarray | None]  # for each frame: every instance (N,4,4), or None where that is not known
    origin: dict[str, Any]
    error: LabelError = EXACT
    listed: bool = False  # by `purse replay`


class TruthFinder:
    """In order of precedence: --truth, the labels file, a topic or frame with the object's name, the only topic."""

    def __init__(self, storage: Storage, choices: Choices) -> None:
        self._storage, self._choices = storage, choices
        self._sources: dict[int, list[str]] = defaultdict(list)
        for text in choices.truth:
            name, _, source = text.rpartition("=")
            own, source = self._sources[self._id_of(name)], resolve(storage, source)
            own += [source] * (source not in own)  # Twice would be two instances.
        self._candidates = [resolve(storage, topic) for topic in self.topics if not _ESTIMATES.search(topic)]
        self._path = choices.labels or labels_path(storage.path)
        self._labels = Labels.load(self._path) if choices.labels or self._path.exists() else None

    @property
    def topics(self) -> list[str]:
        return self._storage.topics_of(*POSES)

    def find(self, survey: Survey) -> dict[int, Truth]:
        truths = self._from_labels(survey, self._labels) if self._labels else {}
        # One --truth serves all DATA, and a bag that is declared free of an object need not track it.
        absent = {key for key, truth in truths.items() if all(each is _ABSENT for each in truth.poses)}
        there = {*survey.tree.frames, *(resolve(self._storage, topic) for topic in self.topics)}
        sources = {
            key: names
            for key, names in self._sources.items()
            if key not in absent or there.intersection(names)
        }
        for bop_id, names in self._named(survey).items():
            if bop_id not in sources and bop_id not in truths:
                if len(names) > 1:
                    raise ValueError(
                        f"several sources fit object {bop_id}. Choose with --truth: {listing(names)}."
                    )
                sources[bop_id] = names
        alone = len(self._choices.objects) == len(self._candidates) == 1 and not survey.listed
        if alone and not (sources or truths):
            sources = {self._id_of(""): self._candidates}
        return {**truths, **{bop_id: self._from_sources(survey, names) for bop_id, names in sources.items()}}

    def offers(self, survey: Survey) -> str:
        topics, frames = listing(self.topics), listing(survey.tree.frames)
        return f"its pose topics are {topics or 'none'}, and its TF frames {frames or 'none'}"

    def _id_of(self, name: str) -> int:
        objects = self._choices.objects
        if not name and len(objects) == 1:
            return next(iter(objects.values()))
        if name in objects or (name.isdecimal() and (not objects or int(name) in objects.values())):
            return objects[name] if name in objects else int(name)
        raise ValueError(f"--truth takes OBJECT=SOURCE, where OBJECT is {listing(objects) or 'a BOP id'}.")

    def _named(self, survey: Survey) -> dict[int, list[str]]:
        objects, named = self._choices.objects, defaultdict(list)
        for source in (*self._candidates, *sorted(survey.tree.frames)):
            parts = source.split("/") if source.startswith("/") else [source]  # The node prefixes its frames.
            numbered = {int(name[1]) for part in parts if (name := re.fullmatch(r"obj_(\d+)", part))}
            for bop_id in numbered | {objects[part] for part in parts if part in objects}:
                named[bop_id].append(source)
        return named

    def _from_sources(self, survey: Survey, sources: list[str]) -> Truth:
        topic, origin = self._storage.find(sources[0]), {"source": ", ".join(sources)}
        if len(sources) == 1 and topic and listed_id(self._storage, topic) is not None:
            return Truth(self._from_list(survey, topic), origin, listed=True)
        poses = np.stack(
            [follow(self._storage, survey, each, self._choices.max_gap) for each in sources], axis=1
        )
        return Truth([each if np.isfinite(each).all() else None for each in poses], origin)

    def _from_list(self, survey: Survey, topic: str) -> list[np.ndarray | None]:
        """Instances have no identity, so nothing is interpolated."""
        usable, lists = usable_stamps(survey, self._choices.max_gap), survey.listed[topic]
        views = {
            parent: survey.tree.poses(parent, survey.frame_id, survey.stamps, self._choices.max_gap)
            for parent in {parent for parent, _ in lists.values()} - {"", survey.frame_id}
        }
        found: list[np.ndarray | None] = [None] * len(usable)
        for position in np.flatnonzero(usable):
            if entry := lists.get(survey.stamps[position]):
                poses = (views[entry[0]][position] if entry[0] in views else np.eye(4)) @ to_matrices(
                    entry[1]
                )
                found[position] = poses if np.isfinite(poses).all() else None
        return found

    def _from_labels(self, survey: Survey, labels: Labels) -> dict[int, Truth]:
        objects, truths = self._choices.objects, {}
        if labels.images != survey.identity:
            raise ValueError(
                f"{self._path} was made for other images than those on {survey.topic}. Label this bag again."
            )
        if not labels.confirmed:
            raise ValueError(
                f"{self._path} is not confirmed. Look at its contact sheet, then run `purse label --confirm` on it."
            )
        scenes = [labels.scene_poses.get(number) for number in survey.numbers]
        for name, each in labels.objects.items():
            bop_id = objects.get(name) if objects else each.bop_id
            if bop_id is not None:
                poses = [
                    _ABSENT if each.pose is None else None if scene is None else (scene @ each.pose)[None]
                    for scene in scenes
                ]
                truths[bop_id] = Truth(poses, {"source": self._path.name, **each.origin}, each.error)
        return truths


def resolve(storage: Storage, source: str) -> str:
    """A topic, with its first slash, if one has that name; or else a TF frame, without. `tf:NAME` is a frame."""
    topic = storage.find(source)
    is_topic = topic is not None and storage.types[topic] in POSES
    return "/" * is_topic + source.removeprefix("tf:").lstrip("/")


def usable_stamps(survey: Survey, max_gap: float) -> np.ndarray:
    """Which frames have a stamp that names one moment: not zero, and not one that an earlier frame had."""
    if not (stamped := survey.stamps > 0).any():
        raise ValueError(
            f"all the stamps of {survey.topic} are zero, so no truth can be matched to them. Have the driver set "
            "header.stamp, or label the bag with a board."
        )
    check_forward(survey.stamps[stamped], max_gap, survey.topic)
    return stamped & np.isin(np.arange(len(stamped)), np.unique(survey.stamps, return_index=True)[1])


def follow(storage: Storage, survey: Survey, source: str, max_gap: float) -> np.ndarray:
    """(N,4,4), from a resolved source into the camera at each frame; NaN where that is not known."""
    if not source.startswith("/") and source not in survey.tree.frames:
        offers = listing([*storage.topics_of(*POSES), *survey.tree.frames]) or "none"
        raise ValueError(
            f"it has no pose topic or TF frame {source}. Choose one of those that it has: {offers}."
        )
    if source.startswith("/") and storage.find(source) in survey.crowded:
        raise ValueError(f"{source} lists several poses at once. Give each instance a topic or a TF frame.")
    if not survey.frame_id:
        raise ValueError(f"{survey.topic} has no frame_id. Name its optical frame with --camera-frame.")
    poses = survey.tree.poses(source, survey.frame_id, survey.stamps, max_gap)
    poses[~usable_stamps(survey, max_gap) | np.isnan(poses).any(axis=(1, 2))] = np.nan
    distances = np.linalg.norm(poses[:, :3, 3], axis=1)
    if (distances > _FARTHEST).sum() > (distances <= _FARTHEST).sum():
        raise ValueError(
            f"{source} is {np.nanmedian(distances):.0f} m from the camera. Publish it in metres."
        )
    return poses
