"""One frame's cut in the fixed frame, and what several of them say together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.conformal.scores import CUT_TERMS, Terms
from purse_ros.geometry import Pose, angle_between
from purse_ros.geometry.poses import quaternions_of
from purse_ros.geometry.symmetry import copies, orbit_of
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.prediction import Prediction


class CameraError(NamedTuple):
    """How far the true camera may be from its given pose: the arm's and the hand-eye calibration's errors together."""

    angle: float  # about the camera's own origin
    distance: float

    @classmethod
    def checked(cls, error: tuple[float, float]) -> "CameraError":
        if not (np.shape(error) == (2,) and 0 <= error[0] <= math.radians(10) and 0 <= error[1] <= 0.25):
            raise ValueError(
                f"a camera error of {error} is implausible. Give an angle of up to 10° in radians, "
                "and a distance of up to 0.25 in metres."
            )
        return cls(*map(float, error))

    def move_at(self, distance: float) -> float:
        """The most that it moves a point that is this far from the camera."""
        return self.distance + chord(self.angle) * distance


EXACT_CAMERA = CameraError(0.0, 0.0)
USUAL_CAMERA = CameraError(
    math.radians(0.2), 0.001
)  # on an industrial arm, after a careful hand-eye calibration


@dataclass(frozen=True, eq=False)
class View:
    """A `PoseCut`, with the place of the camera that its cylinder runs through."""

    model: ObjectModel
    pose: Pose
    camera: np.ndarray  # (3,)
    angle: float
    distance: float
    across: float

    @classmethod
    def of(cls, prediction: Prediction, score: str, camera: Pose) -> "View":
        """At threshold 1."""
        cut = prediction.unit_sets[score].cut
        assert cut
        return cls(
            prediction.model, camera @ cut.pose, camera.translation, cut.angle, cut.distance, cut.across
        )

    @cached_property
    def center(self) -> np.ndarray:
        return self.pose.apply(self.model.center)

    @cached_property
    def range(self) -> float:
        return math.dist(self.center, self.camera)

    @cached_property
    def direction(self) -> np.ndarray:
        """The unit vector from the object to the camera."""
        return (self.camera - self.center) / self.range

    @property
    def width(self) -> float:
        """The radius across the line of sight."""
        return min(self.across, self.distance)

    @cached_property
    def information(self) -> np.ndarray:
        return self.information_from(self.direction)

    def information_from(self, directions: np.ndarray) -> np.ndarray:
        """(...,3,3): the inverse shape of the ellipsoid with this view's radii, were it seen from there (...,3)."""
        along = directions[..., :, None] * directions[..., None, :]
        return along / self.distance**2 + (np.eye(3) - along) / self.width**2

    def grown(self, thresholds: Terms) -> "View":
        radii = {name: getattr(self, name) * thresholds[term].item() for term, name in CUT_TERMS.items()}
        return replace(self, **radii)

    def widened(self, angle: float, move: float) -> "View":
        return replace(
            self, angle=self.angle + angle, distance=self.distance + move, across=self.across + move
        )

    def allowing(self, error: CameraError) -> "View":
        """It holds each member of this view, wherever the camera truly was."""
        return self.widened(error.angle, error.move_at(self.range + self.distance))

    def aligned(self, other: "View") -> "View":
        """About the symmetric copy of its pose that is turned most like the other's."""
        if len(symmetries := self.model.symmetry.transforms) == 1:
            return self
        poses = copies(self.pose, symmetries)
        return replace(self, pose=poses.at(angle_between(other.pose.rotation, poses.rotation).argmin()))

    def overlapping(self, other: "View") -> "View":
        """A view that holds each pose in the other of which any symmetric copy is in this one."""
        if len(symmetries := self.model.symmetry.transforms) == 1:
            return self
        aligned, orbit, center = self.aligned(other), orbit_of(symmetries), self.model.center
        poses, reach = copies(self.pose, symmetries), self.angle + other.angle + 2 * orbit.angle_defect
        near = angle_between(other.pose.rotation, poses.rotation) <= reach
        turns, moves = aligned.pose.gap_to(poses.at(near), center)
        # A copy's centre is not the pose's own, so it swings as the pose turns.
        swing = chord(self.angle) * np.linalg.norm(poses.at(near).apply(center) - self.center, axis=1)
        move = (moves + swing).max(initial=0) + 2 * orbit.distance_defect(center)
        # The camera shifts with the centre, so that the cylinder keeps its direction.
        shifted = replace(aligned, camera=self.camera + aligned.center - self.center)
        return shifted.widened(turns.max(initial=0) + 2 * orbit.angle_defect, move)


class Average(NamedTuple):
    """The mean of views of one symmetric copy, each weighted by its radii. It has the radii of a mean of Gaussians."""

    pose: Pose
    angle: float
    information: np.ndarray  # (3,3), of the centre

    @classmethod
    def of(cls, views: Sequence[View]) -> "Average":
        information = np.sum([each.information for each in views], axis=0)
        center = np.linalg.solve(
            information, np.sum([each.information @ each.center for each in views], axis=0)
        )
        weights = np.array([each.angle**-2 for each in views])
        return cls(
            placed(weights @ quaternions(views), center, views[0].model), weights.sum() ** -0.5, information
        )

    @property
    def distance(self) -> float:
        return float(np.linalg.eigvalsh(self.information)[0] ** -0.5)


def quaternions(views: Sequence[View]) -> np.ndarray:
    """(V,4), each with the sign that is nearer to the first."""
    rows = quaternions_of(np.array([each.pose.rotation for each in views]))
    return rows * np.where(rows @ rows[0] < 0, -1, 1)[:, None]


def placed(quaternion: np.ndarray, center: np.ndarray, model: ObjectModel) -> Pose:
    """The pose with this turn, of any length, that puts the object's centre there."""
    rotation = Rotation.from_quat(quaternion).as_matrix()
    return Pose(rotation, center - rotation @ model.center)


def chord(angle: float) -> float:
    """How far a turn by this angle can move a point at unit distance."""
    return 2 * math.sin(min(angle, math.pi) / 2)
