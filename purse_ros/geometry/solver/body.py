"""The translation between a base set and the centred form that kernels work in."""

import math

import numpy as np

from purse_ros.geometry.base_set import BaseSet
from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.solver.algebra import as_vector
from purse_ros.geometry.solver.certificate import depth_limit
from purse_ros.geometry.solver.constraints import Constraints
from purse_ros.geometry.solver.simplex import new_tableau

_NO_PLANES = np.empty((0, 14))
_HALF_TURNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], dtype=float)[:, None, :]


class Body:
    """A base set, centred on the keypoints' centroid."""

    def __init__(self, base: BaseSet) -> None:
        self.base = base
        points, cones = base.points - base.centroid, base.cones.reshape(-1, 6)
        lengths = np.hypot.reduce(points, axis=1)
        span = float(lengths.max())
        weights = 1 / (1 + np.hypot.reduce(cones, axis=1))
        # The narrowest cones come first, since they reject most poses.
        order, columns = weights.argsort(), (points, cones, weights[:, None], lengths[:, None])
        table = np.concatenate(columns, axis=1).take(order, axis=0)
        slope = _steepest_ray(base, int(order[0]))

        planes, center, radius = _NO_PLANES, np.zeros(3), math.inf
        sight, across = np.zeros(3), math.inf
        if base.cut is not None:
            sight, across = base.cut.line_of_sight(base.centroid), base.cut.across
            center, radius = base.cut.rotation @ base.centroid + base.cut.translation, base.cut.distance
            if base.cut.angle < math.pi:
                # An angle of at most θ is a trace of at least 1 + 2 cos θ. Scaled to be like metres.
                room = 8 * math.sin(base.cut.angle / 2) ** 2
                row = [*base.cut.rotation.flat, 0, 0, 0, room / 2 - 3, room]
                planes = span * np.array([row])
        constraints = Constraints(
            cones=table,
            planes=_NO_PLANES,
            ball_center=as_vector(center),
            ball_radius=radius,
            sight=as_vector(sight),
            across=across,
            slope=slope,
            width=(1 + slope) * span * (1 + 1e-9),
            depth=math.inf,
            span=span,
            magnitude=2 * (span + math.hypot(*base.centroid)),
        )
        depth = min(depth_limit(new_tableau(), constraints), 2 * (abs(center[2]) + radius) + span)
        self.constraints = constraints._replace(planes=planes, depth=float(depth))

    def centred(self, points: Array) -> Array:
        return points - self.base.centroid

    def poses(self, rows: Array) -> Pose:
        """Poses of the object from a kernel's rows (N, 12) of rotation and centroid."""
        stacked = rows[:, :9].reshape(-1, 3)
        return Pose(stacked.reshape(-1, 3, 3), rows[:, 9:] - (stacked @ self.base.centroid).reshape(-1, 3))

    def behind_planes(self, point: Array, normals: Array, offsets: Array) -> Constraints:
        """The constraints, and also that n · (R point + m) <= o for each unit normal n and offset o."""
        matrices = (normals[:, :, None] * point).reshape(-1, 9)
        rows = np.column_stack([-matrices, -normals, offsets, np.full(len(offsets), self.constraints.span)])
        return self.constraints._replace(planes=np.array([*self.constraints.planes, *rows]))

    def sight_axes(self, member: Pose | None) -> Array:
        """Orthonormal rows, the last of them along the line of sight, which is the set's long axis."""
        if member is None:
            return np.eye(3)
        x, y, z = member.apply(self.base.centroid).tolist()
        level, length = math.hypot(x, z), math.hypot(x, y, z)
        sine, cosine, rise, run = x / level, z / level, y / length, level / length
        return np.array(
            [[cosine, 0, -sine], [-sine * rise, run, -cosine * rise], [sine * run, rise, cosine * run]]
        )

    def roots(self, rotation: Array, angle: float) -> tuple[Array, Array]:
        """Frames (C, 9) and cells (C, 7) that cover every rotation within `angle` of `rotation`."""
        half, count = (math.tan(angle / 2) * (1 + 1e-9) + 1e-9, 1) if angle < math.pi / 2 else (1 + 1e-9, 4)
        frames = (rotation * _HALF_TURNS[:count]).reshape(count, 9)
        return frames, np.array([[chart, 0, 0, 0, half, half, half] for chart in range(count)], dtype=float)


def _steepest_ray(base: BaseSet, k: int) -> float:
    """A bound on |x / z| and |y / z| in cone k."""
    (fx, skew, cx), (_, fy, cy), _ = base.camera_matrix.tolist()
    (u, v), ((uu, _), (_, vv)) = base.centers[k].tolist(), base.shapes[k].tolist()
    down = (abs(v - cy) + math.sqrt(vv)) / fy
    return 1.001 * max(down, (abs(u - cx) + math.sqrt(uu) + abs(skew) * down) / fx)
