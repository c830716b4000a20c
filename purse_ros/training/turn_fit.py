"""Fitting a turn to a surface that it nearly maps onto itself, by trimmed point-to-plane ICP."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Pose, angle_between

_MOVED, _TARGETS = 400, 5000  # points
_SCALES = np.geomspace(0.03, 0.004, 7)  # each round's tolerated error, as a share of the size
_REACH = 0.08  # Points that are farther from the surface, as a share of the size, are left out.
_LEAST_KEPT = 0.8  # the share of the points that must be within reach
_MOST_ANGLE = np.radians(15)  # A fit that turns by more has found another motion.


class TurnFit:
    """Moves a turn about the centroid until most of the surface lies on itself."""

    def __init__(self, surface: KDTree, centroid: np.ndarray, size: float) -> None:
        """`surface` holds its points in a random order."""
        points = surface.data
        patches = points[surface.query(points[-_TARGETS:], 6)[1]]
        patches -= patches.mean(axis=1, keepdims=True)
        self._normals = np.linalg.eigh(patches.swapaxes(1, 2) @ patches)[1][..., 0]
        self._sources = (points[:_MOVED] - centroid) / size
        self._targets = KDTree((points[-_TARGETS:] - centroid) / size)
        self._centroid, self._size = centroid, size
        self._fits: dict[tuple[float, ...], Pose] = {}

    def __call__(self, axis: np.ndarray, order: float) -> Pose:
        """The motion in the mesh's frame. It is the turn itself if nothing near that fits."""
        if (key := (*axis, order)) not in self._fits:
            fit = self._aligned(Pose(Rotation.from_rotvec(2 * np.pi / order * axis).as_matrix(), np.zeros(3)))
            shift = self._size * fit.translation + self._centroid - fit.rotation @ self._centroid
            self._fits[key] = Pose(fit.rotation, shift)
        return self._fits[key]

    def _aligned(self, start: Pose) -> Pose:
        motion = start
        for scale in _SCALES:
            moved = motion.apply(self._sources)
            distances, nearest = self._targets.query(moved, distance_upper_bound=_REACH)
            if (kept := np.isfinite(distances)).mean() < _LEAST_KEPT:
                return start
            motion = self._step(moved[kept], nearest[kept], scale) @ motion
        return motion if angle_between(motion.rotation, start.rotation) < _MOST_ANGLE else start

    def _step(self, points: np.ndarray, nearest: np.ndarray, scale: float) -> Pose:
        """The small motion that brings points (N,3) onto the planes of their nearest targets."""
        normals = self._normals[nearest]
        rows = np.hstack([np.cross(points, normals), normals])
        errors = ((self._targets.data[nearest] - points) * normals).sum(axis=1)
        weights = 1 / (1 + (errors / scale) ** 2)  # Geman and McClure's, once squared
        # The cut-off leaves alone what the surface does not fix, such as a can's turn about its axis.
        step = np.linalg.lstsq(weights[:, None] * rows, weights * errors, rcond=0.01)[0]
        return Pose(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:])
