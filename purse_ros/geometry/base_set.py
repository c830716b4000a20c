"""The definition of membership, in plain NumPy. Everything compiled is checked against it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from purse_ros.geometry.camera import checked_camera_matrix
from purse_ros.geometry.cut import PoseCut
from purse_ros.geometry.poses import Array, Pose, checked

MIN_KEYPOINTS = 4


@dataclass(frozen=True, eq=False)
class BaseSet:
    """The poses that pass every keypoint set, positive depth and the cut, with no symmetry applied."""

    points: Array
    centers: Array
    shapes: Array
    camera_matrix: Array
    cut: PoseCut | None
    centroid: Array
    unproject: Array
    """The inverse of the camera matrix."""
    cones: Array
    """(K, 2, 3). A camera-frame point x is seen inside set k when |cones[k] x| <= x_z and x_z > 0."""

    @classmethod
    def from_ellipses(
        cls,
        points: ArrayLike,
        centers: ArrayLike,
        shapes: ArrayLike,
        camera_matrix: ArrayLike,
        cut: PoseCut | None,
    ) -> "BaseSet":
        points = checked("points", points, None, 3)
        if len(points) < MIN_KEYPOINTS:
            raise ValueError(f"a PURSE needs at least {MIN_KEYPOINTS} keypoints, not {len(points)}")
        if (points == points[0]).all():
            raise ValueError("the keypoints are all the same point; spread them over the object")
        if cut is not None and not isinstance(cut, PoseCut):
            raise ValueError(f"cut must be a PoseCut or None, not {type(cut).__name__}")
        centers = checked("centers", centers, len(points), 2)
        shapes = checked("shapes", shapes, len(points), 2, 2)
        matrix = checked_camera_matrix(camera_matrix)
        cones = _whitening(shapes) @ (matrix[:2] - centers[:, :, None] * matrix[2])
        return cls(points, centers, shapes, matrix, cut, points.mean(axis=0), np.linalg.inv(matrix), cones)

    def rays(self, pixels: Array) -> Array:
        """The camera-frame points at depth 1 that are seen at `pixels` (..., 2)."""
        return pixels @ self.unproject[:, :2].T + self.unproject[:, 2]

    def holds(self, pose: Pose) -> bool:
        return bool(self.ratios(*pose) <= 1)

    def ratios(self, rotations: Array, translations: Array) -> Array:
        """The worst constraint's ratio for poses of any batch shape: at most 1 exactly for members."""
        with np.errstate(all="ignore"):
            seen = self.points @ rotations.swapaxes(-1, -2) + translations[..., None, :]
            x, y, depth = seen[..., 0, None], seen[..., 1, None], seen[..., 2, None]
            white = self.cones[..., 0] * (x / depth) + self.cones[..., 1] * (y / depth) + self.cones[..., 2]
            worst = np.where(depth[..., 0] > 0, np.hypot(white[..., 0], white[..., 1]), np.inf).max(axis=-1)
            if self.cut is not None:
                worst = np.maximum(worst, self.cut.ratios(rotations, translations, self.centroid))
        # Only a coordinate that overflowed gives NaN, and such a pose is outside.
        return np.where(np.isnan(worst), np.inf, worst)


def _whitening(shapes: Array) -> Array:
    """Matrices W with WᵀW = inv(shape): the inverses of the Cholesky factors."""
    xx, xy, yx, yy = shapes.reshape(-1, 4).T
    with np.errstate(all="ignore"):
        slope = (xy + yx) / (2 * xx)
        rest = yy - slope * slope * xx
        valid = (xx > 0) & (rest > 0) & (np.abs(xy - yx) <= 1e-5 * (xx + yy))
    if not valid.all():
        bad = int(valid.argmin())
        raise ValueError(f"shapes[{bad}] must be symmetric positive definite, not {shapes[bad].tolist()}")
    whitening = np.zeros_like(shapes)
    whitening[:, 0, 0] = xx**-0.5
    whitening[:, 1, 1] = rest**-0.5
    whitening[:, 1, 0] = -slope * whitening[:, 1, 1]
    return whitening
