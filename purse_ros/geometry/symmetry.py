"""An object's list of symmetries, which need only be nearly a group."""

import numpy as np
from numpy.typing import ArrayLike

from purse_ros.geometry.poses import Array, Pose, angle_between, checked, checked_rotations


def checked_symmetries(symmetries: ArrayLike | None) -> Array:
    """Rigid transforms (S, 4, 4) with the identity first. None stands for the identity alone."""
    transforms = np.eye(4)[None]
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


def copies(rotations: Array, translations: Array, symmetries: Array) -> Pose:
    """Each pose composed with each symmetry: (..., S, 3, 3) and (..., S, 3)."""
    moved = rotations[..., None, :, :] @ symmetries[:, :3]
    return moved[..., :3], moved[..., 3] + translations[..., None, :]


def errors_of_copies(poses: Pose, reference: Pose, symmetries: Array) -> tuple[Array, Array]:
    """The angle and the distance (..., S) from each symmetric copy of each pose to `reference`."""
    rotations, translations = copies(*poses, symmetries)
    return angle_between(reference[0], rotations), np.linalg.norm(translations - reference[1], axis=-1)


def errors_modulo(poses: Pose, reference: Pose, symmetries: Array) -> tuple[Array, Array]:
    """The angle and the distance to `reference` from the copy of each pose that is nearest in rotation."""
    angles, distances = errors_of_copies(poses, reference, symmetries)
    nearest = angles.argmin(axis=-1)[..., None]
    return angles.min(axis=-1), np.take_along_axis(distances, nearest, axis=-1)[..., 0]
