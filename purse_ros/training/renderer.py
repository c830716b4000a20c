"""A small software renderer: a depth buffer, vertex colours, textures and Phong lighting."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from purse_ros.training.mesh import Mesh

_NEAR = 1e-3


@dataclass(frozen=True)
class Lighting:
    ambient: np.ndarray  # (3,) RGB
    directions: np.ndarray  # (L,3) unit vectors towards the lights, in the camera's frame
    colors: np.ndarray  # (L,3)


@dataclass(frozen=True)
class Finish:
    """A surface's colour is its mesh's colour times `gain`, plus `offset`. A missing colour counts as white."""

    gain: np.ndarray  # (3,)
    offset: np.ndarray  # (3,)
    gloss: float
    shininess: int


class Canvas:
    def __init__(self, camera_matrix: np.ndarray, width: int, height: int) -> None:
        self.camera_matrix = camera_matrix
        self._intrinsics = camera_matrix[[0, 1, 0, 1], [0, 1, 2, 2]].astype(np.float32)
        self.inverse_depth = np.zeros((height, width), np.float32)
        self.owner = np.full((height, width), -1, np.int32)  # which `draw` call each pixel shows
        self._face = np.zeros((height, width), np.int32)
        self._drawn: list[tuple[Mesh, np.ndarray, np.ndarray, Finish]] = []

    def draw(self, mesh: Mesh, pose: np.ndarray, finish: Finish) -> None:
        """`pose` (4,4) maps the mesh into the camera's frame, and may scale it."""
        points = _transform(mesh.vertices, pose.astype(np.float32))
        _rasterize(
            points, mesh.faces, self._intrinsics, len(self._drawn), self.inverse_depth, self.owner, self._face
        )
        self._drawn.append((mesh, pose, points, finish))

    def shade(self, image: np.ndarray, lighting: Lighting) -> None:
        """Paint what was drawn onto `image`, (H,W,3) float32."""
        for index, (mesh, pose, points, finish) in enumerate(self._drawn):
            pixels = np.flatnonzero(self.owner == index)
            faces = self._face.ravel()[pixels]
            weights, sides, rays = _intersect(
                points, mesh.faces, faces, pixels, image.shape[1], self._intrinsics
            )
            normals = _normals(mesh.corner_normals, np.linalg.inv(pose[:3, :3]), faces, weights, sides)
            albedo = surface_colors(mesh, faces, weights)
            image.reshape(-1, 3)[pixels] = _phong(
                albedo * finish.gain + finish.offset,
                normals,
                rays,
                lighting.ambient,
                lighting.directions,
                lighting.colors,
                finish.gloss,
                finish.shininess,
            )


def surface_colors(mesh: Mesh, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The colours (N,3) at barycentric `weights` (N,3) on `faces` (N,)."""
    return _albedo(mesh.faces, mesh.colors, mesh.uv, mesh.face_textures, mesh.textures, faces, weights)


@njit(cache=True, fastmath=True)
def _transform(vertices: np.ndarray, pose: np.ndarray) -> np.ndarray:
    points = np.empty_like(vertices)
    for v in range(len(vertices)):
        x, y, z = vertices[v, 0], vertices[v, 1], vertices[v, 2]
        for row in range(3):
            points[v, row] = pose[row, 0] * x + pose[row, 1] * y + pose[row, 2] * z + pose[row, 3]
    return points


@njit(cache=True, fastmath=True, error_model="numpy")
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


@njit(cache=True, fastmath=True, error_model="numpy")
def _intersect(
    points: np.ndarray,
    faces: np.ndarray,
    shown: np.ndarray,
    pixels: np.ndarray,
    width: int,
    intrinsics: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel: barycentric weights, 1 on a face's front or -1 on its back, and the unit ray."""
    weights, sides, rays = np.empty((len(shown), 3)), np.empty(len(shown)), np.empty((len(shown), 3))
    for i in range(len(shown)):
        x = (pixels[i] % width - intrinsics[2]) / intrinsics[0]
        y = (pixels[i] // width - intrinsics[3]) / intrinsics[1]
        for corner in range(3):
            p, q = faces[shown[i], (corner + 1) % 3], faces[shown[i], (corner + 2) % 3]
            px, py, pz = np.float64(points[p, 0]), np.float64(points[p, 1]), np.float64(points[p, 2])
            cx = py * points[q, 2] - pz * points[q, 1]
            cy = pz * points[q, 0] - px * points[q, 2]
            cz = px * points[q, 1] - py * points[q, 0]
            weights[i, corner] = cx * x + cy * y + cz
        total = weights[i, 0] + weights[i, 1] + weights[i, 2] + 1e-30
        sides[i] = -np.sign(total)
        along = 1 / np.sqrt(x * x + y * y + 1)
        for corner in range(3):
            weights[i, corner] = min(max(weights[i, corner] / total, 0.0), 1.0)
        rays[i, 0], rays[i, 1], rays[i, 2] = x * along, y * along, along
    return weights, sides, rays


@njit(cache=True, fastmath=True, error_model="numpy")
def _normals(
    corner_normals: np.ndarray, inverse: np.ndarray, shown: np.ndarray, weights: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Unit normals in the camera's frame, on its side of the surface. They map by the pose's inverse, transposed."""
    normals = np.zeros((len(shown), 3))
    for i in range(len(shown)):
        for axis in range(3):
            part = 0.0
            for corner in range(3):
                part += weights[i, corner] * corner_normals[shown[i], corner, axis]
            for row in range(3):
                normals[i, row] += part * inverse[axis, row]
        scale = sides[i] / np.sqrt(normals[i, 0] ** 2 + normals[i, 1] ** 2 + normals[i, 2] ** 2 + 1e-30)
        for row in range(3):
            normals[i, row] *= scale
    return normals


@njit(cache=True)
def _albedo(
    faces: np.ndarray,
    colors: np.ndarray,
    uv: np.ndarray,
    face_textures: np.ndarray,
    textures: np.ndarray,
    shown: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    albedo = np.zeros((len(shown), 3))
    size = textures.shape[1]
    for i in range(len(shown)):
        u = v = 0.0
        for corner in range(3):
            vertex, weight = faces[shown[i], corner], weights[i, corner]
            u, v = u + weight * uv[vertex, 0], v + weight * uv[vertex, 1]
            for channel in range(3):
                albedo[i, channel] += weight * (
                    1.0 if np.isnan(colors[vertex, 0]) else colors[vertex, channel]
                )
        texture = face_textures[shown[i]]
        if texture >= 0:
            row, column = int(np.floor((1 - v) * size)) % size, int(np.floor(u * size)) % size
            for channel in range(3):
                albedo[i, channel] *= textures[texture, row, column, channel] / 255
    return albedo


@njit(cache=True, fastmath=True)
def _phong(
    albedo: np.ndarray,
    normals: np.ndarray,
    rays: np.ndarray,
    ambient: np.ndarray,
    directions: np.ndarray,
    colors: np.ndarray,
    gloss: float,
    shininess: int,
) -> np.ndarray:
    shaded = np.empty_like(albedo)
    for i in range(len(albedo)):
        for channel in range(3):
            shaded[i, channel] = albedo[i, channel] * ambient[channel]
        for light in range(len(directions)):
            lit = facing = along = 0.0
            for axis in range(3):
                lit += normals[i, axis] * directions[light, axis]
                facing -= normals[i, axis] * rays[i, axis]
                along += directions[light, axis] * rays[i, axis]
            if lit > 0:
                highlight = gloss * max(2 * lit * facing + along, 0.0) ** shininess
                for channel in range(3):
                    shaded[i, channel] += (albedo[i, channel] * lit + highlight) * colors[light, channel]
    return shaded
