"""Where another estimator's poses come from, and reading them from its messages, live or recorded."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from purse_ros.datasets.message_codec import nanoseconds, xyz_xyzw
from purse_ros.geometry import Pose

SAME_STAMP = 1_000_000  # nanoseconds, within which a pose is of an image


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
    owner: str = ""  # the object that every pose on the topic is of
    frames: Mapping[str, str] | None = None  # the object of each TF frame

    @classmethod
    def parse(cls, texts: Iterable[str], objects: Mapping[str, int]) -> "Origin":
        """Each text is `[OBJECT=]SOURCE`, and a TF frame is `tf:FRAME`."""
        owners = {source: name for name, _, source in (text.rpartition("=") for text in texts)}
        for name in set(owners.values()) - {"", *objects}:
            raise ValueError(f"the bundle has no object {name!r}. Choose among {', '.join(objects)}.")
        if all(source.startswith("tf:") for source in owners):
            frames = {
                source[3:].lstrip("/"): name or _only(objects, source) for source, name in owners.items()
            }
            return cls(objects, frames=frames)
        if len(owners) > 1:
            raise ValueError("poses come from one results file, one topic, or any number of tf:FRAME.")
        ((source, name),) = owners.items()
        return (
            cls(objects, Path(source))
            if source.lower().endswith(".csv")
            else cls(objects, None, source, name)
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

    def _object_of(self, class_id: str) -> str:
        """By name, or by the BOP id in a class such as `5` or `ycbv-obj_000005`. Empty for another thing."""
        if not class_id or class_id in self.objects:
            return class_id or self.owner or _only(self.objects, self.topic)
        number = re.fullmatch(r"(?:.*obj_)?(\d{1,9})", class_id)
        return next(
            (name for name, own in self.objects.items() if number and own == int(number[1])), self.owner
        )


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
