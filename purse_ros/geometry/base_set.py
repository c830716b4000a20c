"""The definition of membership, in plain NumPy. Everything compiled is checked against it."""

from dataclasses import dataclass
from functools import cached_property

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
        cones = whiten(shapes) @ (matrix[:2] - centers[:, :, None] * matrix[2])
        return cls(points, centers, shapes, matrix, cut, points.mean(axis=0), np.linalg.inv(matrix), cones)

    def rays(self, pixels: Array) -> Array:
        """The camera-frame points at depth 1 that are seen at `pixels` (..., 2)."""
        return pixels @ self.unproject[:, :2].T + self.unproject[:, 2]

    @cached_property
    def _lifts(self) -> Array:
        """(3K, 12). From the rows of [R t] to each keypoint's two cone coordinates, and then its depth."""
        rows = np.concatenate([self.cones, np.broadcast_to([0, 0, 1.0], (len(self.points), 1, 3))], axis=1)
        points = np.column_stack([self.points, np.ones(len(self.points))])
        return (rows.swapaxes(0, 1)[..., None] * points[:, None]).reshape(-1, 12)

    def holds(self, pose: Pose) -> bool:
        return bool(self.ratios(*pose) <= 1)

    def ratios(self, rotations: Array, translations: Array) -> Array:
        """The worst constraint's ratio for poses of any batch shape: at most 1 exactly for members."""
        with np.errstate(all="ignore"):
            # One matrix product takes every pose to every cone's coordinates, with the poses along the rows.
            poses = np.concatenate([rotations, translations[..., None]], axis=-1)
            across, down, depth = (self._lifts @ poses.reshape(-1, 12).T).reshape(3, len(self.points), -1)
            squares = np.where(depth > 0, np.square(across / depth) + np.square(down / depth), np.inf)
            worst = np.sqrt(squares.max(axis=0)).reshape(poses.shape[:-2])
            if self.cut is not None:
                worst = np.max(
                    [worst, *self.cut.ratios(Pose(rotations, translations), self.centroid)], axis=0
                )
        # Only a coordinate that overflowed gives NaN, and such a pose is outside.
        return np.where(np.isnan(worst), np.inf, worst)


def whiten(shapes: Array) -> Array:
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
