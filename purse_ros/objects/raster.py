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

    def add(
        self, vertices: np.ndarray, faces: np.ndarray, transform: np.ndarray, backs: bool = True
    ) -> np.ndarray:
        """Add float32 vertices and int32 faces under an affine `transform` (4,4). Returns the vertices so moved.

        Without `backs`, faces that are turned away are left out, which is quicker.
        """
        points = _transform(vertices, transform.astype(np.float32, order="C"))
        _rasterize(
            points, faces, self.intrinsics, self._count, backs, self.inverse_depth, self.owner, self.face
        )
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
    backs: bool,
    inverse_depth: np.ndarray,
    owner: np.ndarray,
    face: np.ndarray,
) -> None:
    height, width = owner.shape
    seen = np.empty((len(points), 3))  # each vertex's pixel and inverse depth
    for i in range(len(points)):
        w = 1 / points[i, 2] if points[i, 2] > _NEAR else -1.0
        seen[i, 0] = intrinsics[0] * points[i, 0] * w + intrinsics[2]
        seen[i, 1] = intrinsics[1] * points[i, 1] * w + intrinsics[3]
        seen[i, 2] = w
    # Indices are unsigned, which spares each one Numba's test for a negative.
    for f in range(len(faces)):
        a, b, c = np.uint32(faces[f, 0]), np.uint32(faces[f, 1]), np.uint32(faces[f, 2])
        ua, ub, uc, va, vb, vc = seen[a, 0], seen[b, 0], seen[c, 0], seen[a, 1], seen[b, 1], seen[c, 1]
        area = (ub - ua) * (vc - va) - (uc - ua) * (vb - va)
        if not backs and area > 0:
            continue
        wa, wb, wc = seen[a, 2], seen[b, 2], seen[c, 2]
        left, right = max(np.ceil(min(ua, ub, uc)), 0.0), min(np.floor(max(ua, ub, uc)), width - 1.0)
        top, bottom = max(np.ceil(min(va, vb, vc)), 0.0), min(np.floor(max(va, vb, vc)), height - 1.0)
        if (left > right) | (top > bottom) | (abs(area) < 1e-9) | (min(wa, wb, wc) < 0):
            continue
        # The triangles are a few pixels each, so what costs is mispredicted branches: one loop, and no `if`.
        scale, x, y = 1 / area, left, top
        for _ in range(int((right - left + 1) * (bottom - top + 1))):
            at_a = ((ub - x) * (vc - y) - (uc - x) * (vb - y)) * scale
            at_b = ((uc - x) * (va - y) - (ua - x) * (vc - y)) * scale
            nearness = np.float32(at_a * wa + at_b * wb + (1 - at_a - at_b) * wc)
            pixel = np.uint32(y), np.uint32(x)
            wins = (min(at_a, at_b, 1 - at_a - at_b) >= -1e-9) & (nearness > inverse_depth[pixel])
            inverse_depth[pixel] = max(inverse_depth[pixel], nearness * np.float32(wins))
            owner[pixel] += (index - owner[pixel]) * wins
            face[pixel] += (f - face[pixel]) * wins
            x, y = (left, y + 1) if x == right else (x + 1, y)
