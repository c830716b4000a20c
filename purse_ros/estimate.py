"""One published set, with its estimate, samples, bounds and promise."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from purse_ros.conformal.rule import Guarantee
from purse_ros.geometry import Answer, Bounds, Purse, Reach, average_pose
from purse_ros.geometry.envelope import Envelope, certified_envelope
from purse_ros.geometry.poses import Pose
from purse_ros.objects.model import ObjectModel

_COVARIANCE_SAMPLES = 100
_WIDEST_ANGLE, _WIDEST_DISTANCE = np.pi / 2, 0.5


@dataclass(frozen=True, eq=False)
class Estimate:
    model: ObjectModel
    purse: Purse
    guarantee: Guarantee
    confidence: float  # a rough chance that the object is there; it promises nothing
    samples: Pose
    unresolved: int = 0  # other places in the frame that look like this object, and have no set
    pose: Pose | None = None  # a central member; None where no member is known
    bounds: Bounds | None = None  # around that pose
    empty: bool = False  # It is proved that the set has no member, so the true pose was missed.
    hidden_share: float = float(
        "nan"
    )  # of its side that faces the camera, by what depth shows in front of it
    id: int = 0  # of the instance, where a `Tracker` has given it one
    views: int = 0  # that made a fused set; zero for one frame's
    moved: bool = False  # Its newest view disagreed with the earlier ones, which were dropped.
    next_view: np.ndarray | None = (
        None  # the direction from the object in which to look next, for a fused set
    )

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def rotation(self) -> np.ndarray | None:
        return self.pose.rotation if self.pose else None

    @property
    def translation(self) -> np.ndarray | None:
        return self.pose.translation if self.pose else None

    @property
    def center(self) -> np.ndarray:
        """The mean of the keypoints, in the object's frame."""
        return self.purse.center

    @property
    def is_informative(self) -> bool:
        return self.bounds is not None and is_informative(
            self.bounds.rotation, self.bounds.center_translation
        )

    @cached_property
    def covariance(self) -> np.ndarray:
        """The mean square (6,6) of a uniform member's offset from `pose`: x, y, z, then turns about those axes.

        It tells the set's shape, and promises nothing. Its diagonal is infinite where the set gives no samples.
        """
        rotations, translations = self.samples
        if len(rotations) < _COVARIANCE_SAMPLES:
            rotations, translations = self.purse.sample(_COVARIANCE_SAMPLES, np.random.default_rng(0))
        if self.pose is None or not len(rotations):
            return np.diag(np.full(6, np.inf))
        turns = Rotation.from_matrix(rotations @ self.pose.rotation.T).as_rotvec()
        offsets = np.hstack([translations - self.pose.translation, turns])
        return offsets.T @ offsets / len(offsets)

    @cached_property
    def envelope(self) -> Envelope | None:
        """It holds the object under every pose in the set. None with no known member, or if the set is unbounded."""
        return certified_envelope(self.purse, self.model.hull, self.pose) if self.pose else None

    def contains(self, rotations: ArrayLike, translations: ArrayLike) -> np.ndarray:
        return self.purse.contains(rotations, translations)

    def within(
        self, rotation: ArrayLike, translation: ArrayLike, max_angle: float, max_distance: float, **grasp: Any
    ) -> Answer:
        """Is every pose in the set this close to the given one? `Purse.within` has the options for a grasp."""
        return self.purse.within(rotation, translation, max_angle, max_distance, **grasp)

    def reach(self, directions: ArrayLike) -> Reach:
        """How far can any part of the object reach along each direction?"""
        return self.purse.reach(self.model.hull, directions)

    def clear_of(self, normals: ArrayLike, offsets: ArrayLike) -> Answer:
        """Does the object stay out of the obstacle {x: normals @ x <= offsets}?"""
        return self.purse.clear_of(self.model.hull, normals, offsets)


def unaccounted(estimates: Collection[Estimate]) -> int:
    """How many instances of one object could be anywhere, by its sets in one frame: with no set, or an empty one."""
    return max(each.unresolved for each in estimates) + sum(each.empty for each in estimates)


def is_informative(angle: float, distance: float) -> bool:
    """Of a set's bounds at the object's centre. A wider one tells a robot nothing, and is often misplaced."""
    return angle <= _WIDEST_ANGLE and distance <= _WIDEST_DISTANCE


def central_member(purse: Purse, fitted: Pose, samples: Pose) -> Pose | None:
    """The fitted pose or else the samples' average, if it is a member; or else the sample deepest in the set."""
    if purse.contains(*fitted.at(None))[0]:
        return fitted
    if not samples.size:
        return None
    average = average_pose(*samples)
    return average if purse.contains(*average.at(None))[0] else samples.at(purse.margins(*samples).argmax())
