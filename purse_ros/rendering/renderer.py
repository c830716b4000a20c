"""A small software renderer: a depth buffer, vertex colours, textures and Phong lighting."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from purse_ros.geometry.raster import DepthBuffer
from purse_ros.rendering.mesh import Mesh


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


PLAIN = Finish(np.ones(3), np.zeros(3), 0.0, 1)


class Canvas(DepthBuffer):
    def __init__(self, camera_matrix: np.ndarray, width: int, height: int) -> None:
        super().__init__(camera_matrix, width, height)
        self._drawn: list[tuple[Mesh, np.ndarray, np.ndarray, Finish]] = []

    def draw(self, mesh: Mesh, pose: np.ndarray, finish: Finish = PLAIN) -> None:
        """`pose` (4,4) maps the mesh into the camera's frame, and may scale it."""
        points = self.add(mesh.vertices, mesh.faces, pose)
        self._drawn.append((mesh, pose, points, finish))

    def surface(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The flat indices of the pixels that show a drawn mesh, and their colours, normals and rays (N,3)."""
        mesh, pose, points, finish = self._drawn[index]
        pixels = np.flatnonzero(self.owner == index)
        faces = self.face.ravel()[pixels]
        weights, sides, rays = _intersect(
            points, mesh.faces, faces, pixels, self.owner.shape[1], self.intrinsics
        )
        normals = _normals(mesh.corner_normals, cv2.invert(pose[:3, :3])[1], faces, weights, sides)
        colors = surface_colors(mesh, faces, weights)
        return pixels, colors if finish is PLAIN else colors * finish.gain + finish.offset, normals, rays

    def shade(self, image: np.ndarray, lighting: Lighting) -> None:
        """Paint what was drawn onto `image`, (H,W,3) float32."""
        for index, (*_, finish) in enumerate(self._drawn):
            pixels, albedo, normals, rays = self.surface(index)
            image.reshape(-1, 3)[pixels] = _phong(
                albedo,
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


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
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


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normals(
    corner_normals: np.ndarray, inverse: np.ndarray, shown: np.ndarray, weights: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Unit normals in the camera's frame, on its side of the surface. They map by the pose's inverse, transposed."""
    normals = np.empty((len(shown), 3))
    (a, b, c), (d, e, f), (g, h, k) = inverse[0], inverse[1], inverse[2]
    for i in range(len(shown)):
        x = y = z = 0.0
        for corner in range(3):
            x += weights[i, corner] * corner_normals[shown[i], corner, 0]
            y += weights[i, corner] * corner_normals[shown[i], corner, 1]
            z += weights[i, corner] * corner_normals[shown[i], corner, 2]
        x, y, z = a * x + d * y + g * z, b * x + e * y + h * z, c * x + f * y + k * z
        scale = sides[i] / np.sqrt(x * x + y * y + z * z + 1e-30)
        normals[i, 0], normals[i, 1], normals[i, 2] = scale * x, scale * y, scale * z
    return normals


@njit(cache=True, nogil=True)
def _albedo(
    faces: np.ndarray,
    colors: np.ndarray,
    uv: np.ndarray,
    face_textures: np.ndarray,
    textures: np.ndarray,
    shown: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    albedo = np.empty((len(shown), 3))
    size = textures.shape[1]
    for i in range(len(shown)):
        a, b, c = faces[shown[i], 0], faces[shown[i], 1], faces[shown[i], 2]
        at_a, at_b, at_c = weights[i, 0], weights[i, 1], weights[i, 2]
        for channel in range(3):
            color = at_a * colors[a, channel] + at_b * colors[b, channel] + at_c * colors[c, channel]
            albedo[i, channel] = 1.0 if np.isnan(color) else color
        texture = face_textures[shown[i]]
        if texture >= 0:
            u = at_a * uv[a, 0] + at_b * uv[b, 0] + at_c * uv[c, 0]
            v = at_a * uv[a, 1] + at_b * uv[b, 1] + at_c * uv[c, 1]
            row, column = int(np.floor((1 - v) * size)) % size, int(np.floor(u * size)) % size
            for channel in range(3):
                albedo[i, channel] *= textures[texture, row, column, channel] / 255
    return albedo


@njit(cache=True, nogil=True, fastmath=True)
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
