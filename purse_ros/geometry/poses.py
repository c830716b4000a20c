"""The pose type, and checking, comparing and averaging poses."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[Any]
"""Always float64."""

_UNIT_LENGTH_WITHIN = 0.01  # Allows for quaternions typed to two decimals.


class Pose(NamedTuple):
    """A rigid motion, or a batch of them. An object's pose maps its points into the camera's optical frame.

    It unpacks as (rotation, translation), so use `size`, `at` and `unstack` to count, index and walk a batch.
    NaN stands for a pose that is not known.
    """

    rotation: Array  # (...,3,3)
    translation: Array  # (...,3)

    @classmethod
    def identity(cls) -> "Pose":
        return cls(np.eye(3), np.zeros(3))

    @classmethod
    def from_matrix(cls, matrix: Array) -> "Pose":
        """From (...,4,4), as labels and symmetries are given."""
        return cls(matrix[..., :3, :3], matrix[..., :3, 3])

    @classmethod
    def from_xyz_xyzw(cls, numbers: ArrayLike) -> "Pose":
        """From (...,7), as in messages and files. NaN unless the position is finite and the quaternion a unit one."""
        rows = np.asarray(numbers, float)
        with np.errstate(over="ignore"):
            lengths = np.linalg.norm(rows[..., 3:], axis=-1)
        valid = np.isfinite(rows).all(axis=-1) & (abs(lengths - 1) <= _UNIT_LENGTH_WITHIN)
        rotation = np.full((*rows.shape[:-1], 3, 3), np.nan)
        if valid.any():
            rotation[valid] = Rotation.from_quat(rows[valid][:, 3:]).as_matrix()
        return cls(rotation, np.where(valid[..., None], rows[..., :3], np.nan))

    @classmethod
    def stack(cls, poses: Iterable["Pose"]) -> "Pose":
        """One flat batch of single poses or batches. It is empty if there are none."""
        parts = [cls(np.zeros((0, 3, 3)), np.zeros((0, 3))), *poses]
        return cls(
            np.concatenate([each.rotation.reshape(-1, 3, 3) for each in parts]),
            np.concatenate([each.translation.reshape(-1, 3) for each in parts]),
        )

    @property
    def size(self) -> int:
        return self.translation.size // 3

    @property
    def is_known(self) -> NDArray[np.bool_]:
        return np.isfinite(self.translation.sum(axis=-1) + self.rotation.sum(axis=(-2, -1)))

    def at(self, index: Any) -> "Pose":
        """The poses at a NumPy index into the batch. `at(None)` makes a batch of one pose."""
        return Pose(self.rotation[index], self.translation[index])

    def unstack(self) -> list["Pose"]:
        return list(map(Pose, *self))

    def as_matrix(self) -> Array:
        matrix = np.zeros((*self.translation.shape[:-1], 4, 4))
        matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = *self, 1
        return matrix

    def as_xyz_xyzw(self) -> Array:
        return np.concatenate([self.translation, quaternions_of(self.rotation)], axis=-1)

    def apply(self, points: Array) -> Array:
        """Move one point (3,) to (...,3), or points (K,3) to (...,K,3)."""
        if points.ndim == 1:
            return self.rotation @ points + self.translation
        return points @ self.rotation.swapaxes(-1, -2) + self.translation[..., None, :]

    def shifted(self, offset: Array) -> "Pose":
        return Pose(self.rotation, self.translation + offset)

    def inverse(self) -> "Pose":
        back = self.rotation.swapaxes(-1, -2)
        return Pose(back, -(back @ self.translation[..., None])[..., 0])

    def __matmul__(self, inner: "Pose") -> "Pose":
        """`inner` first, and then this. Batches broadcast."""
        moved = (self.rotation @ inner.translation[..., None])[..., 0]
        return Pose(self.rotation @ inner.rotation, moved + self.translation)

    def moves_to(self, poses: "Pose", point: Array) -> Array:
        """The vectors from where this pose puts an object point (3,) to where others do."""
        return (poses.rotation - self.rotation) @ point + (poses.translation - self.translation)

    def gap_to(self, poses: "Pose", point: Array) -> tuple[Array, Array]:
        """The angles from this pose to others, and how far from its place here they put an object point (3,)."""
        distances = np.linalg.norm(self.moves_to(poses, point), axis=-1)
        return angle_between(self.rotation, poses.rotation), distances


ORTHONORMAL_WITHIN = 1e-3
"""A matrix this close to a rotation is read as the nearest rotation. Any other is refused."""

_IDENTITY = np.eye(3)
ORIGIN = np.zeros(3)


def checked(name: str, value: ArrayLike, *shape: int | None) -> Array:
    """A finite, read-only float64 copy of `value`. None in `shape` allows any length."""
    try:
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, size) for wanted, size in sizes):
        expected = ", ".join("N" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} must have shape ({expected}), not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    array.flags.writeable = False
    return array


def checked_rotations(name: str, value: ArrayLike, *batch: int | None) -> Array:
    """Rotation matrices of shape (*batch, 3, 3), with rounding errors projected away."""
    matrices = checked(name, value, *batch, 3, 3)
    errors = np.abs(matrices @ matrices.swapaxes(-1, -2).copy() - _IDENTITY)
    worst = errors.max(initial=0.0)
    if not worst <= ORTHONORMAL_WITHIN:
        raise ValueError(
            f"{name} must be orthonormal to within {ORTHONORMAL_WITHIN}, but is off by {worst:.2g}. "
            "If that is only rounding, pass it through nearest_rotation."
        )
    a, b, c, d, e, f, g, h, i = matrices.reshape(-1, 9).T
    if (a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g) < 0).any():
        raise ValueError(f"{name} must have determinant +1, but holds a reflection")
    # Exact rotations keep their bits, so that checking twice changes no verdict.
    if worst > 1e-14:
        matrices = np.where(
            errors.max(axis=(-1, -2), keepdims=True) > 1e-14, nearest_rotation(matrices), matrices
        )
        matrices.flags.writeable = False
    return matrices


def checked_pose(rotation: ArrayLike, translation: ArrayLike) -> Pose:
    return Pose(checked_rotations("rotation", rotation), checked("translation", translation, 3))


def checked_poses(rotations: ArrayLike, translations: ArrayLike) -> Pose:
    matrices = checked_rotations("rotations", rotations, None)
    return Pose(matrices, checked("translations", translations, len(matrices), 3))


def checked_radius(name: str, value: float) -> float:
    """A length or an angle that is zero, positive or infinite."""
    if not float(value) >= 0:
        raise ValueError(f"{name} must be zero, positive or inf, not {value}")
    return float(value)


def nearest_rotation(matrices: ArrayLike) -> Array:
    """The rotations nearest to (..., 3, 3) matrices in the Frobenius norm."""
    left, _, right = np.linalg.svd(np.asarray(matrices, dtype=np.float64))
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def quaternions_of(rotations: Array) -> Array:
    """(...,3,3) to (...,4), as x y z w. SciPy gives the same, but takes twice as long."""
    # Markley (2008): this matrix is 4 q qᵀ, so its largest row is the most accurate multiple of q.
    trace, outer = rotations.trace(axis1=-1, axis2=-2), np.empty((*rotations.shape[:-2], 4, 4))
    outer[..., :3, :3] = rotations + rotations.swapaxes(-1, -2) + (1 - trace)[..., None, None] * _IDENTITY
    outer[..., 3, :3] = outer[..., :3, 3] = (rotations - rotations.swapaxes(-1, -2))[
        ..., [2, 0, 1], [1, 2, 0]
    ]
    outer[..., 3, 3] = 1 + trace
    largest = outer.diagonal(axis1=-1, axis2=-2).argmax(axis=-1)
    rows = np.take_along_axis(outer, largest[..., None, None], axis=-2)[..., 0, :]
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def angle_between(first: Array, second: Array) -> Array:
    """The geodesic angle between rotations (..., 3, 3), accurate near 0 and near π."""
    turn = first.swapaxes(-1, -2) @ second
    skew = turn - turn.swapaxes(-1, -2)
    twice_sine = np.sqrt((skew * skew).sum(axis=(-1, -2)) / 2)
    return np.arctan2(twice_sine, turn.trace(axis1=-1, axis2=-2) - 1)


def looking_at(target: Array, direction: Array, distance: float) -> Pose:
    """The optical frame of a camera that far from `target` along a unit `direction`, upright in a frame with z up."""
    right = np.cross((0, 0, 1), direction) if np.hypot(*direction[:2]) > 1e-9 else np.array([1.0, 0, 0])
    right = right / np.linalg.norm(right)
    return Pose(
        np.column_stack([right, np.cross(right, direction), -direction]), target + distance * direction
    )


def average_pose(rotations: ArrayLike, translations: ArrayLike) -> Pose:
    """The RANSAG estimate: the chordal mean rotation and the mean translation of N ≥ 1 poses.

    A PURSE is not convex, so the average of its members need not be one.
    """
    matrices, vectors = checked_poses(rotations, translations)
    if len(matrices) == 0:
        raise ValueError("there is no average of zero poses; check that the set has samples first")
    return Pose(nearest_rotation(matrices.mean(axis=0)), vectors.mean(axis=0))
