"""What a gripper tolerates."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from purse_ros.geometry.poses import Array, Pose, angle_between, checked, checked_radius, checked_rotations
from purse_ros.geometry.symmetry import copies

_SURELY_DEGREES = 4.0  # Leaves room for π with a margin.


class Tolerance(NamedTuple):
    """Limits on the turn from a planned pose, and on how far one point of the object moves. Any may be infinite."""

    angle: float
    distance: float
    point: Array  # (3,) in the object's frame
    offsets: Array  # (3,) along the grasp's axes
    axes: Array  # (3,3), whose columns are those axes in the object's frame

    @classmethod
    def of(
        cls, angle: float, distance: float, point: ArrayLike, offsets: ArrayLike, axes: ArrayLike
    ) -> "Tolerance":
        if _SURELY_DEGREES < checked_radius("max_angle", angle) < math.inf:
            raise ValueError(f"max_angle is {angle}, far over π. Give radians, or inf for no limit")
        if np.shape(offsets) != (3,):
            raise ValueError(f"max_offsets must have shape (3), not {np.shape(offsets)}")
        return cls(
            float(angle),
            checked_radius("max_distance", distance),
            checked("point", point, 3),
            np.array([checked_radius("each of max_offsets", each) for each in np.asarray(offsets)]),
            checked_rotations("axes", axes),
        )

    def admits(self, planned: Pose, actual: Pose, symmetries: Array) -> np.ndarray:
        """(...,): whether each actual pose has a symmetric copy within every limit."""
        poses = copies(actual, symmetries)
        moves = planned.moves_to(poses, self.point)
        return (
            (angle_between(planned.rotation, poses.rotation) <= self.angle)
            & (np.linalg.norm(moves, axis=-1) <= self.distance)
            & (np.abs(moves @ planned.rotation @ self.axes) <= self.offsets).all(axis=-1)
        ).any(axis=-1)
