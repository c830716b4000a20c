"""Poses as arrays: checking them, comparing them and averaging them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
"""Always float64."""

Pose = tuple[Array, Array]
"""A rotation (3, 3) and a translation (3,), or N of each. Maps object points into the camera frame."""

ORTHONORMAL_WITHIN = 1e-3
"""A matrix this close to a rotation is read as the nearest rotation. Any other is refused."""

_IDENTITY = np.eye(3)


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
    return checked_rotations("rotation", rotation), checked("translation", translation, 3)


def checked_poses(rotations: ArrayLike, translations: ArrayLike) -> Pose:
    matrices = checked_rotations("rotations", rotations, None)
    return matrices, checked("translations", translations, len(matrices), 3)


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


def angle_between(first: Array, second: Array) -> Array:
    """The geodesic angle between rotations (..., 3, 3), accurate near 0 and near π."""
    turn = first.swapaxes(-1, -2) @ second
    skew = turn - turn.swapaxes(-1, -2)
    twice_sine = np.sqrt((skew * skew).sum(axis=(-1, -2)) / 2)
    return np.arctan2(twice_sine, turn.trace(axis1=-1, axis2=-2) - 1)


def average_pose(rotations: ArrayLike, translations: ArrayLike) -> Pose:
    """The RANSAG estimate: the chordal mean rotation and the mean translation of N ≥ 1 poses.

    A PURSE is not convex, so the average of its members need not be one.
    """
    matrices, vectors = checked_poses(rotations, translations)
    if len(matrices) == 0:
        raise ValueError("there is no average of zero poses; check that the set has samples first")
    return nearest_rotation(matrices.mean(axis=0)), vectors.mean(axis=0)
