"""Poses as rows of x y z qx qy qz qw, which is how messages and files hold them."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

_UNIT_LENGTH_WITHIN = 0.01  # Allows for quaternions typed to two decimals.


def row_of(pose: Any) -> tuple[float, ...]:
    """Of a `geometry_msgs` Pose or Transform."""
    p, q = (
        (pose.position, pose.orientation) if hasattr(pose, "position") else (pose.translation, pose.rotation)
    )
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def are_poses(rows: np.ndarray) -> np.ndarray:
    """Which rows (N,7) have a finite position and a unit quaternion."""
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(rows[:, 3:], axis=1)
    return np.isfinite(rows).all(axis=1) & (abs(lengths - 1) <= _UNIT_LENGTH_WITHIN)


def to_matrices(rows: np.ndarray) -> np.ndarray:
    """(N,7) to (N,4,4), which is NaN where a row is no pose."""
    poses, sound = np.full((len(rows), 4, 4), np.nan), are_poses(rows)
    if sound.any():
        poses[sound] = np.eye(4)
        poses[sound, :3, :3], poses[sound, :3, 3] = (
            Rotation.from_quat(rows[sound, 3:]).as_matrix(),
            rows[sound, :3],
        )
    return poses


def to_row(pose: np.ndarray) -> list[float]:
    return [*pose[:3, 3].tolist(), *Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()]
