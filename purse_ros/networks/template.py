"""A mesh as the matcher is shown it: its colours and normals at a guessed pose."""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Pose
from purse_ros.networks.grid import STRIDE
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.renderer import PLAIN, Canvas, Finish


class Template(NamedTuple):
    image: np.ndarray  # (S,S,8): colour, normal, "on the object" and "colour is known"
    shown: np.ndarray  # (h,w): does the cell lie on the object? Cell i is pixel STRIDE * i.
    points: np.ndarray  # (h,w,3): the surface point there, in the camera's frame


def draw_template(
    mesh: Mesh,
    transform: np.ndarray,
    matrix: np.ndarray,
    size: int,
    finish: Finish | None,
    backs: bool = True,
) -> Template:
    """`transform` (4,4) maps the mesh into the camera's frame. With no `finish`, the colours count as unknown."""
    canvas = Canvas(matrix, size, size)
    canvas.draw(mesh, transform, finish or PLAIN, backs)
    pixels, colors, normals, _ = canvas.surface(0)
    known = float(finish is not None)
    return Template(*_laid_out(pixels, colors, normals, known, canvas.inverse_depth, canvas.intrinsics))


def shows_backs(mesh: Mesh) -> bool:
    """Whether the back of a face can be seen from outside, as through a hole or on a part that is inside out."""
    matrix, center = np.array([[144, 0, 23.5], [0, 144, 23.5], [0, 0, 1]]), mesh.bounds.mean(axis=0)
    for turn in (Rotation.from_rotvec([0.3, 0.5, 0.2]) * Rotation.create_group("O")).as_matrix():
        pose = Pose(turn, (0, 0, 3 * mesh.diagonal) - turn @ center).as_matrix()
        whole, fronts = (Canvas(matrix, 48, 48) for _ in range(2))
        whole.draw(mesh, pose)
        fronts.draw(mesh, pose, backs=False)
        changed = abs(whole.inverse_depth - fronts.inverse_depth) > 1e-3 * whole.inverse_depth
        if changed.sum() > 0.01 * np.count_nonzero(whole.inverse_depth):
            return True
    return False


@njit(cache=True, nogil=True, fastmath=True)
def _laid_out(
    pixels: np.ndarray,
    colors: np.ndarray,
    normals: np.ndarray,
    known: float,
    nearness: np.ndarray,
    intrinsics: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, cells = len(nearness), len(nearness) // STRIDE
    image = np.zeros((size * size, 8), np.float32)
    for i, pixel in enumerate(pixels):
        for axis in range(3):
            image[pixel, axis], image[pixel, 3 + axis] = (4 * colors[i, axis] - 1.8) * known, normals[i, axis]
        image[pixel, 6], image[pixel, 7] = 1, known
    shown, points = np.empty((cells, cells), np.bool_), np.empty((cells, cells, 3))
    for row in range(cells):
        for column in range(cells):
            shown[row, column] = nearness[STRIDE * row, STRIDE * column] > 0
            depth = 1 / max(nearness[STRIDE * row, STRIDE * column], 1e-3)
            points[row, column, 0] = depth * (STRIDE * column - intrinsics[2]) / intrinsics[0]
            points[row, column, 1] = depth * (STRIDE * row - intrinsics[3]) / intrinsics[1]
            points[row, column, 2] = depth
    return image.reshape(size, size, 8), shown, points
