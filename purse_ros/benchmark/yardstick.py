"""A unit of time that carries over between machines: 1,000 trials of the talk's sampler, over PoseLib's P3P."""

import numpy as np
import poselib

from purse_ros.benchmark.timing import timed
from purse_ros.geometry import Purse
from purse_ros.geometry.camera import project
from purse_ros.geometry.poses import Pose


def p3p_poses(purse: Purse, trials: int, rng: np.random.Generator, on_edges: bool) -> Pose:
    """Every PoseLib solution for random triples of pixels in the keypoint sets, or on their edges."""
    chosen = rng.random((trials, len(purse.points))).argsort(axis=1)[:, :3]
    white = rng.normal(size=(trials, 3, 2))
    white /= np.linalg.norm(white, axis=-1, keepdims=True)
    white *= 0.9999 if on_edges else np.sqrt(rng.random((trials, 3, 1)))
    pixels = purse.centers[chosen] + (np.linalg.cholesky(purse.shapes)[chosen] @ white[..., None])[..., 0]
    rays = np.insert(pixels, 2, 1, axis=-1) @ np.linalg.inv(purse.camera_matrix).T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    points = purse.points[chosen]
    poses = np.reshape(
        [pose.Rt for i in range(trials) for pose in poselib.p3p(rays[i], points[i])], (-1, 3, 4)
    )
    return Pose.from_matrix(poses)


def yardstick(purse: Purse, rng: np.random.Generator) -> int:
    """The number of members found."""
    rotations, translations = p3p_poses(purse, 1000, rng, on_edges=False)
    seen = (purse.points @ rotations.swapaxes(1, 2) + translations[:, None]) @ purse.camera_matrix.T
    misses = (seen[..., :2] / seen[..., 2:] - purse.centers).swapaxes(0, 1)
    squared = (misses @ np.linalg.inv(purse.shapes) * misses).sum(axis=-1)
    return int(((squared <= 1) & (seen[..., 2].T > 0)).all(axis=0).sum())


def yardstick_seconds(repeats: int) -> list[float]:
    """On nine keypoints of a hand-sized object a metre away, each known to 8 pixels."""
    rng, matrix = np.random.default_rng(0), np.diag([570.0, 570.0, 1.0])
    points = rng.uniform(-0.05, 0.05, (9, 3))
    centers = project(points, np.eye(3), np.array([0, 0, 1.0]), matrix)
    purse = Purse(points, centers, np.tile(64 * np.eye(2), (9, 1, 1)), matrix)
    return [timed(yardstick, purse, rng)[0] for _ in range(repeats)]
