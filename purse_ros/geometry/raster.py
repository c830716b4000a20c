"""Which triangle each pixel shows."""

import numpy as np
from numba import njit

_NEAR = 1e-3


class DepthBuffer:
    def __init__(self, camera_matrix: np.ndarray, width: int, height: int) -> None:
        self.camera_matrix = camera_matrix
        self.intrinsics = camera_matrix[[0, 1, 0, 1], [0, 1, 2, 2]].astype(np.float32)
        self.inverse_depth = np.zeros((height, width), np.float32)  # zero where nothing shows
        self.owner = np.full((height, width), -1, np.int32)  # which mesh, in the order of adding
        self.face = np.zeros((height, width), np.int32)
        self._count = 0

    def add(self, vertices: np.ndarray, faces: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """Add float32 vertices and int32 faces under a pose (3,4) or (4,4). Returns the vertices so moved."""
        points = _transform(vertices, pose.astype(np.float32, order="C"))
        _rasterize(points, faces, self.intrinsics, self._count, self.inverse_depth, self.owner, self.face)
        self._count += 1
        return points


@njit(cache=True, nogil=True, fastmath=True)
def _transform(vertices: np.ndarray, pose: np.ndarray) -> np.ndarray:
    points = np.empty_like(vertices)
    for v in range(len(vertices)):
        x, y, z = vertices[v, 0], vertices[v, 1], vertices[v, 2]
        for row in range(3):
            points[v, row] = pose[row, 0] * x + pose[row, 1] * y + pose[row, 2] * z + pose[row, 3]
    return points


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _rasterize(
    points: np.ndarray,
    faces: np.ndarray,
    intrinsics: np.ndarray,
    index: int,
    inverse_depth: np.ndarray,
    owner: np.ndarray,
    face: np.ndarray,
) -> None:
    height, width = owner.shape
    u, v, w = np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        w[i] = 1 / points[i, 2] if points[i, 2] > _NEAR else -1.0
        u[i] = intrinsics[0] * points[i, 0] * w[i] + intrinsics[2]
        v[i] = intrinsics[1] * points[i, 1] * w[i] + intrinsics[3]
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        left = max(int(np.ceil(min(u[a], u[b], u[c]))), 0)
        right = min(int(np.floor(max(u[a], u[b], u[c]))), width - 1)
        top = max(int(np.ceil(min(v[a], v[b], v[c]))), 0)
        bottom = min(int(np.floor(max(v[a], v[b], v[c]))), height - 1)
        area = (u[b] - u[a]) * (v[c] - v[a]) - (u[c] - u[a]) * (v[b] - v[a])
        if (left > right) | (top > bottom) | (abs(area) < 1e-9) | (min(w[a], w[b], w[c]) < 0):
            continue
        for y in range(top, bottom + 1):
            for x in range(left, right + 1):
                at_a = ((u[b] - x) * (v[c] - y) - (u[c] - x) * (v[b] - y)) / area
                at_b = ((u[c] - x) * (v[a] - y) - (u[a] - x) * (v[c] - y)) / area
                nearness = at_a * w[a] + at_b * w[b] + (1 - at_a - at_b) * w[c]
                if (min(at_a, at_b, 1 - at_a - at_b) >= -1e-9) & (nearness > inverse_depth[y, x]):
                    inverse_depth[y, x], owner[y, x], face[y, x] = nearness, index, f
