"""Telling clutter that could pass for one of the objects. Labelled as clutter, it would teach a network to guess."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from purse_ros.objects.mesh import Mesh

_PROPORTIONS, _FILL, _FOLDS = 0.3, 0.1, 0.12  # the largest differences between twins, in the logarithm


class Build(NamedTuple):
    """A shape in a few numbers. Size is not among them, since a camera cannot tell it."""

    spread: np.ndarray  # (3,3): the covariance of the solid hull
    fill: float  # the hull's volume over that spread's, which stretching does not change
    folds: float  # the surface's area over the hull's

    @classmethod
    def of(cls, mesh: Mesh) -> "Build":
        hull = ConvexHull(mesh.vertices - mesh.vertices.mean(axis=0), qhull_options="QJ")
        corners = hull.points[hull.simplices]  # Each facet makes a tetrahedron with the origin.
        volumes, sums = abs(np.linalg.det(corners)), corners.sum(axis=1)
        moments = (corners.swapaxes(1, 2) @ corners + sums[:, :, None] * sums[:, None]) / 20
        center = np.average(sums / 4, 0, volumes)
        spread = np.average(moments, 0, volumes) - np.outer(center, center)
        fill = hull.volume / np.sqrt(max(np.linalg.det(spread), 1e-60))
        return cls(spread, fill, mesh.face_areas.sum() / hull.area)

    def resembles(self, other: "Build", stretch: np.ndarray) -> bool:
        """Whether it does once it is stretched by these factors along its axes."""
        if abs(np.log(self.fill / other.fill)) > _FILL or abs(np.log(self.folds / other.folds)) > _FOLDS:
            return False
        variances = np.linalg.eigvalsh([self.spread * np.outer(stretch, stretch), other.spread])
        return bool(np.ptp(np.diff(np.log(variances.clip(1e-30)), axis=0)) / 2 < _PROPORTIONS)
