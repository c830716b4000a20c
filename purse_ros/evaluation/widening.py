"""The most that a score can be at a true pose that lies within a stated error of its label.

A threshold from these scores is at least the one that exact labels would give, so the promise holds for true poses.
"""

import numpy as np

from purse_ros.bundle import ObjectModel
from purse_ros.conformal.scores import UnitSet
from purse_ros.datasets.frame import LabelError
from purse_ros.geometry.camera import project
from purse_ros.geometry.pnp import whiten


def widened_distances(
    sets: UnitSet, model: ObjectModel, matrix: np.ndarray, labels: np.ndarray, error: LabelError
) -> np.ndarray:
    """Each term's distance to the label, plus the farthest that the error can move it: the triangle inequality."""
    symmetries = model.symmetry.transforms
    poses = (labels[:, None] @ symmetries).reshape(-1, 4, 4)
    points = np.vstack([model.keypoints, model.center]) @ symmetries[:, :3, :3].swapaxes(1, 2)
    arms = np.linalg.norm(points + symmetries[:, None, :3, 3] - model.center, axis=2)
    moves = np.tile(error.distance + 2 * np.sin(min(error.angle, np.pi) / 2) * arms, (len(labels), 1))

    # A point at depth z and pixel y that moves by d has its pixel move by (matrix[:2] - y e₃ᵀ) d / (z + d₃).
    pixels = project(model.keypoints, poses[:, :3, :3], poses[:, :3, 3], matrix)
    room = poses[:, 2, :3] @ model.keypoints.T + poses[:, 2, 3:] - moves[:, :-1]
    slopes = matrix[:2] - np.where(room[..., None] > 0, pixels, 0)[..., None] * (0, 0, 1)
    gains = np.linalg.norm(whiten(sets.keypoints.shapes) @ slopes, ord=2, axis=(2, 3))
    slack = np.divide(gains * moves[:, :-1], room, out=np.full_like(room, np.inf), where=room > 0)
    distances = sets.keypoints.distances(pixels) + slack
    if sets.pose is not None:
        turn, shift = sets.pose.distances(poses, model.center).T
        turn, shift = turn + error.angle / sets.pose.angle, shift + moves[:, -1] / sets.pose.distance
        distances = np.column_stack([distances, turn, shift])
    return distances[distances.max(axis=1).argmin()]
