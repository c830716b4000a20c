"""The translation between a base set and the centred form that kernels work in."""

import math

import numpy as np

from purse_ros.geometry.base_set import BaseSet
from purse_ros.geometry.certificate import depth_limit
from purse_ros.geometry.constraints import Constraints
from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.simplex import new_tableau

_NO_PLANES = np.empty((0, 14))
_HALF_TURNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], dtype=float)[:, None, :]


class Body:
    """A base set, centred on the keypoints' centroid and turned to their principal axes."""

    def __init__(self, base: BaseSet) -> None:
        self.base = base
        centred = base.points - base.centroid
        moments, self._axes = np.linalg.eigh(centred.T @ centred)
        self._axes[:, 0] *= np.linalg.det(self._axes).round()
        points, cones = centred @ self._axes, base.cones.reshape(-1, 6)
        gains, lengths = 1 + np.sqrt((cones * cones).sum(axis=1)), np.sqrt((points * points).sum(axis=1))
        # The narrowest cones come first, since they reject most poses.
        table = np.column_stack([points, cones, 1 / gains, lengths])[np.argsort(-gains)]
        span, slope = float(lengths.max()), _steepest_ray(base)
        lever = np.sqrt(np.maximum(1 - moments / moments.sum(), 1e-2))

        planes, center, radius = _NO_PLANES, np.zeros(3), math.inf
        if base.cut is not None:
            center, radius = base.cut.rotation @ base.centroid + base.cut.translation, base.cut.distance
            if base.cut.angle < math.pi:
                # An angle of at most θ is a trace of at least 1 + 2 cos θ. Scaled to be like metres.
                room = 8 * math.sin(base.cut.angle / 2) ** 2
                row = [*self.rotations(base.cut.rotation).flat, 0, 0, 0, room / 2 - 3, room]
                planes = span * np.array([row])
        constraints = Constraints(
            cones=table,
            planes=_NO_PLANES,
            ball_center=tuple(center.tolist()),
            ball_radius=radius,
            slope=slope,
            width=(1 + slope) * span * (1 + 1e-9),
            depth=math.inf,
            span=span,
            magnitude=span + 2 * float(np.abs(base.points).max()),
            lever=tuple(lever.tolist()),
        )
        depth = min(depth_limit(new_tableau(), constraints), 2 * (abs(center[2]) + radius) + span)
        self.constraints = constraints._replace(planes=planes, depth=float(depth))

    def rotations(self, rotations: Array) -> Array:
        """Rotations of the object (..., 3, 3) as rotations of the body."""
        return rotations @ self._axes

    def points(self, points: Array) -> Array:
        """Object points (..., 3) in the body's frame."""
        return (points - self.base.centroid) @ self._axes

    def poses(self, rows: Array) -> Pose:
        """Poses of the object from a kernel's rows (N, 12) of body rotation and centroid."""
        rotations = (rows[:, :9].reshape(-1, 3) @ self._axes.T).reshape(-1, 3, 3)
        return rotations, rows[:, 9:] - (rotations.reshape(-1, 3) @ self.base.centroid).reshape(-1, 3)

    def behind_planes(self, point: Array, normals: Array, offsets: Array) -> Constraints:
        """The constraints, and also that n · (R point + m) <= o for each unit normal n and offset o."""
        matrices = (normals[:, :, None] * point).reshape(-1, 9)
        rows = np.column_stack([-matrices, -normals, offsets, np.full(len(offsets), self.constraints.span)])
        return self.constraints._replace(planes=np.vstack([self.constraints.planes, rows]))

    def sight_axes(self, member: Pose | None) -> Array:
        """Orthonormal rows, the last of them along the line of sight, which is the set's long axis."""
        if member is None:
            return np.eye(3)
        x, y, z = (member[0] @ self.base.centroid + member[1]).tolist()
        level, length = math.hypot(x, z), math.hypot(x, y, z)
        sine, cosine, rise, run = x / level, z / level, y / length, level / length
        return np.array(
            [[cosine, 0, -sine], [-sine * rise, run, -cosine * rise], [sine * run, rise, cosine * run]]
        )

    def roots(self, rotation: Array, angle: float) -> tuple[Array, Array]:
        """Frames (C, 9) and cells (C, 7) that cover every rotation within `angle` of `rotation`."""
        half, count = (math.tan(angle / 2) * (1 + 1e-9) + 1e-9, 1) if angle < math.pi / 2 else (1 + 1e-9, 4)
        frames = (self.rotations(rotation) * _HALF_TURNS[:count]).reshape(count, 9)
        return frames, np.array([[chart, 0, 0, 0, half, half, half] for chart in range(count)], dtype=float)


def _steepest_ray(base: BaseSet) -> float:
    """A bound on |x / z| and |y / z| in one of the cones, whichever gives the least."""
    middles = np.abs(base.rays(base.centers)[:, :2]).max(axis=1)
    radii = np.sqrt(base.shapes[:, 0, 0] + base.shapes[:, 1, 1]) * np.abs(base.unproject[:2, :2]).sum()
    return float((middles + radii).min()) * 1.001
