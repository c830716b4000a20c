"""An object's list of symmetries, which need only be nearly a group."""

import math
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from purse_ros.geometry.poses import ORIGIN, Array, Pose, angle_between, checked, checked_rotations


def checked_symmetries(symmetries: ArrayLike | None) -> Array:
    """Rigid transforms (S, 4, 4) with the identity first. None stands for the identity alone."""
    transforms: Array = np.eye(4)[None]
    if symmetries is not None:
        transforms = checked("symmetries", symmetries, None, 4, 4).copy()
        if len(transforms) == 0 or np.abs(transforms[0] - np.eye(4)).max() > 1e-9:
            raise ValueError("symmetries must start with the identity")
        if np.abs(transforms[:, 3] - (0, 0, 0, 1)).max() > 1e-9:
            raise ValueError("the last row of every symmetry must be (0, 0, 0, 1)")
        transforms[:, :3, :3] = checked_rotations("the symmetries' rotations", transforms[:, :3, :3], None)
        transforms[0] = np.eye(4)
    transforms.flags.writeable = False
    return transforms


def copies(poses: Pose, symmetries: Array) -> Pose:
    """Each pose composed with each symmetry: (..., S, 3, 3) and (..., S, 3)."""
    moved = np.tensordot(poses.rotation, symmetries[:, :3], (-1, 1)).swapaxes(-2, -3)
    return Pose(moved[..., :3], moved[..., 3] + poses.translation[..., None, :])


def errors_of_copies(
    poses: Pose, reference: Pose, symmetries: Array, point: Array = ORIGIN
) -> tuple[Array, Array]:
    """The angle and an object point's distance (..., S), from each symmetric copy of each pose to `reference`."""
    return reference.gap_to(copies(poses, symmetries), point)


def errors_modulo(
    poses: Pose, reference: Pose, symmetries: Array, point: Array = ORIGIN
) -> tuple[Array, Array]:
    """The angle and an object point's distance (N,) to `reference`, from each pose's nearest copy in rotation."""
    angles, distances = errors_of_copies(poses, reference, symmetries, point)
    nearest = np.arange(len(angles)), angles.argmin(axis=1)
    return angles[nearest], distances[nearest]


class Orbit:
    """What a list of symmetries does to the poses of the base set. A base pose B gives members B S⁻¹."""

    def __init__(self, symmetries: Array) -> None:
        self.symmetries = symmetries
        self.inverses = np.linalg.inv(symmetries)
        self.origins = self.inverses[:, :3, 3]
        self.least_angle = float(angle_between(np.eye(3), symmetries[1:, :3, :3]).min(initial=math.inf))

    def points(self, points: Array) -> Array:
        """(S, M, 3): the points that a base pose must move to stand for each of its members."""
        return points @ self.symmetries[:, :3, :3] + self.origins[:, None]

    @cached_property
    def angle_defect(self) -> float:
        """How far from a group the list is.

        For every j and i, some S_j⁻¹ S_l is this close to S_i⁻¹. So each member B S_j⁻¹ has a listed copy
        this close to B S_i⁻¹.
        """
        return float(angle_between(self.inverses[:, :3, :3], self._nearest[..., :3]).max()) + 1e-12

    def distance_defect(self, point: Array) -> float:
        """The same, for where those two put an object point."""
        moves = self._gaps @ np.append(point, 1)
        size = np.abs(point).sum() + np.abs(self.origins).max()
        return math.sqrt(np.square(moves).reshape(-1, 3).sum(axis=1).max()) + 1e-12 * float(size)

    @cached_property
    def _nearest(self) -> Array:
        """(S,S,3,4): for each j and i, the S_j⁻¹ S_l that is nearest to S_i⁻¹."""
        wanted = self.inverses[:, :3, :3].reshape(-1, 9)
        offers = (inverse[:3] @ self.symmetries for inverse in self.inverses)
        return np.array([each[(wanted @ each[..., :3].reshape(-1, 9).T).argmax(axis=1)] for each in offers])

    @cached_property
    def _gaps(self) -> Array:
        return (self._nearest - self.inverses[:, :3]).reshape(-1, 4)


def orbit_of(symmetries: Array) -> Orbit:
    """An object's symmetries are the same in every frame, so their `Orbit` is kept."""
    return _orbit_of(symmetries.tobytes())


@lru_cache(maxsize=16)
def _orbit_of(symmetries: bytes) -> Orbit:
    return Orbit(np.frombuffer(symmetries).reshape(-1, 4, 4))
