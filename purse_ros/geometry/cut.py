"""A region of poses around an estimate, which cuts a PURSE down."""

import math
from dataclasses import dataclass

import numpy as np

from purse_ros.geometry.poses import Array, Pose, angle_between, checked_pose, checked_radius


@dataclass(frozen=True, eq=False)
class PoseCut:
    """The poses within `angle` of `rotation` that put the keypoints' centroid near where the cut's pose does.

    Near is within `distance` of that place, and within `across` of the line of sight, which runs through that place
    from the camera. Neither depends on where the object's origin is. Any of the three may be infinite.
    """

    rotation: Array
    translation: Array
    angle: float
    distance: float
    across: float = math.inf

    def __post_init__(self) -> None:
        rotation, translation = checked_pose(self.rotation, self.translation)
        object.__setattr__(self, "rotation", rotation)
        object.__setattr__(self, "translation", translation)
        for name in ("angle", "distance", "across"):
            object.__setattr__(self, name, checked_radius(f"the cut's {name}", getattr(self, name)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PoseCut) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[float, ...]:
        return (*self.rotation.flat, *self.translation.flat, self.angle, self.distance, self.across)

    @property
    def pose(self) -> Pose:
        return Pose(self.rotation, self.translation)

    def line_of_sight(self, centroid: Array) -> Array:
        """A unit vector. It is the optical axis for a cut that puts the centroid at the camera."""
        place = self.pose.apply(centroid)
        length = math.hypot(*place)
        return place / length if length else np.array([0.0, 0.0, 1.0])

    def ratios(self, poses: Pose, centroid: Array) -> tuple[Array, Array, Array]:
        """Each pose's angle, distance and distance across, over the cut's. All are at most 1 inside it."""
        moves, sight = self.pose.moves_to(poses, centroid), self.line_of_sight(centroid)
        sideways = moves - (moves @ sight)[..., None] * sight
        return (
            _ratio(angle_between(self.rotation, poses.rotation), self.angle),
            _ratio(np.linalg.norm(moves, axis=-1), self.distance),
            _ratio(np.linalg.norm(sideways, axis=-1), self.across),
        )


def _ratio(values: Array, radius: float) -> Array:
    if radius == 0:
        return np.where(values > 0, np.inf, 0.0)
    return values / radius
