"""Where another estimator's poses come from, and reading them from its messages, live or recorded."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from purse_ros.datasets.message_codec import nanoseconds, xyz_xyzw
from purse_ros.geometry import Pose

SAME_STAMP = 1_000_000  # nanoseconds, within which a pose is of an image
_MOST_CLASSES = 8  # that are named in a message


class GivenPose(NamedTuple):
    stamp: int
    frame_id: str
    name: str  # the object's; empty in an entry that only says that the source has answered
    pose: Pose


@dataclass(frozen=True)
class Origin:
    """One BOP results file, one topic, or any number of TF frames."""

    objects: Mapping[str, int]  # BOP ids by name
    file: Path | None = None
    topic: str = ""
    owner: str = ""  # the object of the poses that have no class
    frames: Mapping[str, str] | None = None  # the object of each TF frame
    classes: Mapping[str, str] = field(default_factory=dict)  # the object of each class that was given
    passed_over: set[str] = field(default_factory=set)  # the first few classes that were of no object

    @classmethod
    def parse(cls, texts: Iterable[str], objects: Mapping[str, int]) -> "Origin":
        """Each text is `[OBJECT=]SOURCE`, where a TF frame is `tf:FRAME`, and a topic may end in `:CLASS`."""
        owners = {source: name for name, _, source in (text.rpartition("=") for text in texts)}
        for name in set(owners.values()) - {"", *objects}:
            raise ValueError(f"the bundle has no object {name!r}. Choose among {', '.join(objects)}.")
        if all(source.startswith("tf:") for source in owners):
            frames = {
                source[3:].lstrip("/"): name or _only(objects, source) for source, name in owners.items()
            }
            return cls(objects, frames=frames)
        parts = [(*source.partition(":")[::2], name) for source, name in owners.items()]
        (source, name), (topic, label, _) = next(iter(owners.items())), parts[0]
        if len(owners) > 1 and not all(each[0] == topic and each[1] for each in parts):
            raise ValueError("poses come from one results file, one topic, or any number of tf:FRAME.")
        if source.lower().endswith(".csv"):
            return cls(objects, Path(source))
        classes = {label: name or _only(objects, f"{topic}:{label}") for _, label, name in parts if label}
        return cls(objects, None, topic, "" if label else name, classes=classes)

    @property
    def class_advice(self) -> str:
        """Empty if no detection was passed over."""
        if not (seen := sorted(self.passed_over)):
            return ""
        return (
            f"its classes {', '.join(seen)} are no object's name or BOP id. Say which is which, "
            f"as in {next(iter(self.objects))}={self.topic}:{seen[0]}"
        )

    @property
    def name(self) -> str:
        """BOP names a results file METHOD_DATASET-SPLIT.csv."""
        if self.file:
            return self.file.stem.partition("_")[0]
        return (
            " ".join(f"tf:{frame}" for frame in sorted(self.frames))
            if self.frames
            else "/" + self.topic.lstrip("/")
        )

    def stamp_of(self, message: Any) -> int | None:
        """`None` for a TF message with none of the frames."""
        if self.frames is None:
            return nanoseconds(message.header.stamp)
        return next((each.stamp for each in self.read(message)), None)

    def read(self, message: Any) -> Iterator[GivenPose]:
        """A pose is NaN where the message's is not finite, or has no unit quaternion."""
        if self.frames is not None:
            for each in message.transforms:
                if name := self.frames.get(each.child_frame_id.lstrip("/")):
                    yield _given(each.header, name, each.transform)
            return
        yield GivenPose(nanoseconds(message.header.stamp), "", "", Pose.identity())
        if not hasattr(message, "detections"):
            for pose in (
                message.poses if hasattr(message, "poses") else [getattr(message.pose, "pose", message.pose)]
            ):
                yield _given(message.header, self.owner or _only(self.objects, self.topic), pose)
            return
        for detection in (each for each in message.detections if each.results):
            best = max(detection.results, key=lambda each: each.hypothesis.score)
            if name := self._object_of(best.hypothesis.class_id):
                given = _given(message.header, name, best.pose.pose)
                yield given._replace(frame_id=detection.header.frame_id.lstrip("/") or given.frame_id)
            elif len(self.passed_over) < _MOST_CLASSES:
                self.passed_over.add(best.hypothesis.class_id)

    def _object_of(self, class_id: str) -> str:
        """By name, or by the BOP id in a class such as `5` or `ycbv-obj_000005`. Empty for another thing."""
        if self.classes:
            return self.classes.get(class_id, "")
        if not class_id or class_id in self.objects:
            return class_id or self.owner or _only(self.objects, self.topic)
        number = re.fullmatch(r"(?:.*obj_)?(\d{1,9})", class_id)
        return next((name for name, own in self.objects.items() if number and own == int(number[1])), "")


def _given(header: Any, name: str, pose: Any) -> GivenPose:
    return GivenPose(
        nanoseconds(header.stamp), header.frame_id.lstrip("/"), name, Pose.from_xyz_xyzw(xyz_xyzw(pose))
    )


def _only(objects: Mapping[str, int], source: str) -> str:
    if len(objects) != 1:
        raise ValueError(f"{source} does not say which object its poses are of. Write OBJECT={source}.")
    return next(iter(objects))


def by_object(poses: Iterable[tuple[str, Pose]]) -> dict[str, Pose]:
    pairs = list(poses)
    for name in (name for name, pose in pairs if not pose.is_known):
        raise ValueError(f"a pose of {name} is not finite, or its quaternion is not of unit length.")
    return {name: Pose.stack(pose for own, pose in pairs if own == name) for name, _ in pairs}
