"""The labelled frame, which every source of data yields."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from purse_ros.conformal.scores import EXACT, LabelError
from purse_ros.geometry import Camera, Pose


@dataclass(frozen=True)
class Label:
    bop_id: int
    pose: (
        np.ndarray
    )  # (4,4), as data sets give it: from the object into the camera's optical frame, in metres
    visible_share: float = float("nan")
    error: LabelError = EXACT


class FrameLocation(NamedTuple):
    recording: str = ""  # the data set's path
    position: int = 0  # among that data set's frames
    scene: int = 0  # BOP's ids
    image: int = 0
    stamp: int | None = None  # in nanoseconds; None for a still, which is no part of a video


_NOWHERE = FrameLocation()


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray  # (H,W,3) uint8; empty in a bag that recorded answers or poses without the images
    camera: Camera
    labels: tuple[Label, ...]  # every instance in the frame; a known object with none is absent
    known: frozenset[int] | None = None  # the ids that have truth in this frame; None if all do
    location: FrameLocation = _NOWHERE
    depth: np.ndarray | None = None  # (H,W) float32 metres, registered to `rgb`; zero where unknown
    camera_pose: np.ndarray | None = None  # (4,4), from the camera's optical frame into a fixed one
    given: dict[str, Pose] | None = None  # by object, a batch of another estimator's poses, as it gave them
    bop_targets: dict[int, int] | None = None  # by id, how many instances BOP scores; None with no such list

    def poses_of(self, bop_id: int) -> Pose:
        """A batch, with every labelled instance of one object."""
        return Pose.stack(Pose.from_matrix(label.pose) for label in self.labels if label.bop_id == bop_id)

    def knows(self, bop_id: int) -> bool:
        return self.known is None or bop_id in self.known

    @property
    def digests(self) -> list[str]:
        """The picture's digest, and its labels' if it has any. A re-encoded or resized copy keeps the second."""
        poses = sorted(np.rint(1e4 * label.pose).astype(int).ravel().tolist() for label in self.labels)
        return [self.digest, *([hashlib.sha256(repr(poses).encode()).hexdigest()[:16]] if poses else [])]

    @property
    def digest(self) -> str:
        """Tells this picture from others, whatever its file is called."""
        return hashlib.sha256(self.rgb.tobytes() or repr(self.location).encode()).hexdigest()[:16]
