"""A ball of poses that cuts a PURSE down to a region around an estimate."""

from dataclasses import dataclass

import numpy as np

from purse_ros.geometry.poses import Array, Pose, checked_pose, checked_radius


@dataclass(frozen=True, eq=False)
class PoseCut:
    """The poses within `angle` of `rotation` that move the keypoints' centroid by at most `distance`.

    With centroid c, the second condition is |(R c + t) - (rotation c + translation)| <= distance, so it
    does not depend on where the object's origin is. Either radius may be infinite.
    """

    rotation: Array
    translation: Array
    angle: float
    distance: float

    def __post_init__(self) -> None:
        rotation, translation = checked_pose(self.rotation, self.translation)
        object.__setattr__(self, "rotation", rotation)
        object.__setattr__(self, "translation", translation)
        object.__setattr__(self, "angle", checked_radius("the cut's angle", self.angle))
        object.__setattr__(self, "distance", checked_radius("the cut's distance", self.distance))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PoseCut) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[float, ...]:
        return (*self.rotation.flat, *self.translation.flat, self.angle, self.distance)

    @property
    def pose(self) -> Pose:
        return Pose(self.rotation, self.translation)

    def ratios(self, poses: Pose, centroid: Array) -> tuple[Array, Array]:
        """Each pose's angle over `angle`, and its distance over `distance`. Both are at most 1 inside the cut."""
        angles, distances = self.pose.gap_to(poses, centroid)
        return _ratio(angles, self.angle), _ratio(distances, self.distance)


def _ratio(values: Array, radius: float) -> Array:
    if radius == 0:
        return np.where(values > 0, np.inf, 0.0)
    return values / radius
