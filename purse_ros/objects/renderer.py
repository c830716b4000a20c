"""A small software renderer: a depth buffer, vertex colours, textures and Phong lighting."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from purse_ros.geometry.solver.algebra import Vector, combination, cross, dot, scaled
from purse_ros.objects.materials import MATTE, METAL, PAINTED  # noqa: F401  (Training imports them here.)
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.raster import DepthBuffer


@dataclass(frozen=True)
class Lighting:
    ambient: np.ndarray  # (3,) RGB
    directions: np.ndarray  # (L,3) unit vectors towards the lights, in the camera's frame
    colors: np.ndarray  # (L,3)
    surroundings: np.ndarray | None = None  # (S,S,3): what a mirror ball would show


@dataclass(frozen=True)
class Finish:
    """A surface's colour is its mesh's colour times `gain`, plus `offset`. A missing colour counts as white."""

    gain: np.ndarray  # (3,)
    offset: np.ndarray  # (3,)
    gloss: float
    shininess: int
    mirror: float = 0.0  # the share of its light that is the surroundings' reflection


PLAIN = Finish(np.ones(3), np.zeros(3), 0.0, 1)


class Canvas(DepthBuffer):
    def __init__(self, camera_matrix: np.ndarray, width: int, height: int) -> None:
        super().__init__(camera_matrix, width, height)
        self._drawn: list[tuple[Mesh, np.ndarray, np.ndarray, Finish]] = []

    def draw(self, mesh: Mesh, transform: np.ndarray, finish: Finish = PLAIN, backs: bool = True) -> None:
        """`transform` (4,4) maps the mesh into the camera's frame, and may scale it."""
        points = self.add(mesh.vertices, mesh.faces, transform, backs)
        self._drawn.append((mesh, transform, points, finish))

    def surface(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The flat indices of the pixels that show a drawn mesh, and their colours, normals and rays (N,3)."""
        mesh, transform, points, finish = self._drawn[index]
        inverse = cv2.invert(transform[:3, :3])[1]
        pixels, faces, weights, normals, rays = _surface(
            index, self.owner, self.face, self.intrinsics, points, mesh.faces, mesh.corner_normals, inverse
        )
        colors = surface_colors(mesh, faces, weights)
        return pixels, colors if finish is PLAIN else colors * finish.gain + finish.offset, normals, rays

    def shade(self, image: np.ndarray, lighting: Lighting) -> None:
        """Paint what was drawn onto `image`, (H,W,3) float32."""
        for index, (*_, finish) in enumerate(self._drawn):
            pixels, albedo, normals, rays = self.surface(index)
            shaded = _phong(
                albedo,
                normals,
                rays,
                lighting.ambient,
                lighting.directions,
                lighting.colors,
                finish.gloss,
                finish.shininess,
            )
            if finish.mirror and (ball := lighting.surroundings) is not None:
                # The rays' term stands for near surroundings, whose reflection changes across a flat face.
                places = 0.5 + 0.4 * normals[:, :2] + 0.5 * rays[:, :2]
                columns, rows = np.clip(places * len(ball), 0, len(ball) - 1).astype(int).T
                shaded += finish.mirror * (albedo * ball[rows, columns] - shaded)
            image.reshape(-1, 3)[pixels] = shaded


def surface_colors(mesh: Mesh, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The colours (N,3) at barycentric `weights` (N,3) on `faces` (N,)."""
    return _albedo(mesh.faces, mesh.colors, mesh.uv, mesh.face_textures, mesh.textures, faces, weights)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _surface(
    index: int,
    owner: np.ndarray,
    shown: np.ndarray,
    intrinsics: np.ndarray,
    points: np.ndarray,
    faces: np.ndarray,
    corner_normals: np.ndarray,
    inverse: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """For each pixel that shows the mesh: its flat index, face, barycentric weights, unit normal and unit ray.

    Normals are on the camera's side of the surface, and map by the transform's inverse, transposed.
    """
    count, k = np.count_nonzero(owner == index), np.uint64(0)
    pixels, hits = np.empty(count, np.int64), np.empty(count, np.int64)
    weights, normals, rays = np.empty((count, 3)), np.empty((count, 3)), np.empty((count, 3))
    to_camera = _row(inverse, 0), _row(inverse, 1), _row(inverse, 2)
    for row in range(owner.shape[0]):
        for column in range(owner.shape[1]):
            if owner[row, column] != index:
                continue
            face = np.uint64(shown[row, column])
            ray = (column - intrinsics[2]) / intrinsics[0], (row - intrinsics[3]) / intrinsics[1], 1.0
            a, b, c = _row(points, faces[face, 0]), _row(points, faces[face, 1]), _row(points, faces[face, 2])
            at_a, at_b, at_c = dot(cross(b, c), ray), dot(cross(c, a), ray), dot(cross(a, b), ray)
            scale = 1 / (at_a + at_b + at_c + 1e-30)
            shares = _clipped(at_a * scale), _clipped(at_b * scale), _clipped(at_c * scale)
            corners = corner_normals[face]
            normal = combination(shares, (_row(corners, 0), _row(corners, 1), _row(corners, 2)))
            pixels[k], hits[k] = row * owner.shape[1] + column, face
            weights[k, 0], weights[k, 1], weights[k, 2] = shares
            normals[k, 0], normals[k, 1], normals[k, 2] = _unit(
                combination(normal, to_camera), -np.sign(scale)
            )
            rays[k, 0], rays[k, 1], rays[k, 2] = _unit(ray, 1.0)
            k += np.uint64(1)
    return pixels, hits, weights, normals, rays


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
        face, (at_a, at_b, at_c) = np.uint64(shown[i]), _row(weights, i)
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if np.isnan(colors[a, 0] + colors[b, 0] + colors[c, 0]):
            albedo[i] = 1.0
        else:
            color = combination((at_a, at_b, at_c), (_row(colors, a), _row(colors, b), _row(colors, c)))
            albedo[i, 0], albedo[i, 1], albedo[i, 2] = color
        texture = face_textures[face]
        if texture >= 0:
            u = at_a * uv[a, 0] + at_b * uv[b, 0] + at_c * uv[c, 0]
            v = at_a * uv[a, 1] + at_b * uv[b, 1] + at_c * uv[c, 1]
            row, column = int(np.floor((1 - v) * size)) % size, int(np.floor(u * size)) % size
            for channel in range(3):
                albedo[i, channel] *= textures[texture, row, column, channel] / 255
    return albedo


@njit(inline="always")
def _row(array: np.ndarray, index: int) -> Vector:
    """An unsigned index spares Numba's test for a negative one."""
    i = np.uint64(index)
    return np.float64(array[i, 0]), np.float64(array[i, 1]), np.float64(array[i, 2])


@njit(fastmath=True, error_model="numpy")
def _unit(a: Vector, sign: float) -> Vector:
    """Unlike `algebra.unit`, it takes the zero normal of a degenerate face."""
    return scaled(sign / np.sqrt(dot(a, a) + 1e-30), a)


@njit(fastmath=True)
def _clipped(share: float) -> float:
    return min(max(share, 0.0), 1.0)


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
