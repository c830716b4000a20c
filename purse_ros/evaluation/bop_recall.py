"""BOP's recalls by MSSD and MSPD, as its toolkit scores the 6D localization task."""

from functools import lru_cache

import numpy as np
from scipy.spatial import ConvexHull

from purse_ros.calibrating.records import Record
from purse_ros.estimate import Estimate
from purse_ros.geometry import Pose
from purse_ros.geometry.camera import project
from purse_ros.geometry.symmetry import copies
from purse_ros.objects.model import ObjectModel

_MSSD_THRESHOLDS = np.arange(1, 11) * 0.05  # in diameters
_MSPD_THRESHOLDS = np.arange(1, 11) * 5 / 640  # in image widths
_LEAST_VISIBLE = 0.1


def bop_recalls(
    model: ObjectModel, entry: Record, estimates: list[Estimate]
) -> tuple[np.ndarray, np.ndarray]:
    """By MSSD and by MSPD: for each instance that counts, the share of the thresholds at which it is found.

    As many estimates count as instances do, the most confident first.
    """
    truths, camera = _targets(model, entry), entry.camera
    poses = [each.pose for each in sorted(estimates, key=lambda each: -each.confidence) if each.pose]
    errors = np.zeros((min(len(poses), truths.size), 2, truths.size))
    for row, pose in zip(errors, poses, strict=False):
        row[:] = _mssd_and_mspd(model, truths, pose, camera.matrix)
    return (
        _found(errors[:, 0] / model.diameter, _MSSD_THRESHOLDS),
        _found(errors[:, 1] / camera.width, _MSPD_THRESHOLDS),
    )


def _targets(model: ObjectModel, entry: Record) -> Pose:
    """The most visible instances, as many as the data set lists. With no list, those not known to be barely visible."""
    sighting = entry.sightings[model.name]
    if entry.bop_targets is None:
        return sighting.truths.at(~(sighting.visible_shares < _LEAST_VISIBLE))
    return sighting.truths.at(np.argsort(-sighting.visible_shares)[: entry.bop_targets.get(model.bop_id, 0)])


def _mssd_and_mspd(model: ObjectModel, truths: Pose, pose: Pose, matrix: np.ndarray) -> np.ndarray:
    """(2,N): the farthest that a vertex lies from its true place, in metres and in pixels, by the best symmetry."""
    points, poses = _extreme_vertices(model), copies(truths, model.symmetry.transforms)
    with np.errstate(invalid="ignore"):  # Points behind the camera are at infinity.
        moves = (
            poses.apply(points) - pose.apply(points),
            project(points, *poses, matrix) - project(points, *pose, matrix),
        )
    gaps = np.array([np.linalg.norm(each, axis=-1).max(axis=-1) for each in moves])
    return np.where(np.isnan(gaps), np.inf, gaps).min(axis=-1)


@lru_cache(maxsize=16)
def _extreme_vertices(model: ObjectModel) -> np.ndarray:
    """The point that moves farthest in space is a vertex of the convex hull. In the image, it is one or is near one."""
    vertices = model.mesh.vertices.astype(float)
    return vertices[ConvexHull(vertices, qhull_options="QJ").vertices]  # QJ lets a flat mesh through.


def _found(errors: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """`errors` is estimates by instances. At each threshold, each estimate in turn takes its nearest free instance."""
    taken = np.zeros((len(thresholds), errors.shape[1]), bool)
    for row in errors:
        free = np.where(taken, np.inf, row)
        taken[np.arange(len(thresholds)), free.argmin(axis=1)] |= free.min(axis=1) < thresholds
    return taken.mean(axis=0)
