"""Crops, taken as if the camera had turned to face the object, so that no lens or place in the frame is special.

A crop is given by its warp: the homography (3,3) from a crop's pixels to the frame's.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numba import njit

from purse_ros.settings import NetworkSettings

_EDGE_MIDPOINTS = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]])


@njit(cache=True, error_model="numpy")
def turn_towards(direction: np.ndarray) -> np.ndarray:
    """The least rotation that takes the optical axis to `direction`."""
    x, y, z = direction / np.sqrt((direction * direction).sum())
    return np.array(
        ((1 - x * x / (1 + z), -x * y / (1 + z), x), (-x * y / (1 + z), 1 - y * y / (1 + z), y), (-x, -y, z))
    )


@njit(cache=True, error_model="numpy")
def camera_of_points(points: np.ndarray, size: int, padding: float) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the turn of the camera whose crop frames camera-frame points (N,3), all in front."""
    sight = np.zeros(3)
    for x, y, z in points:
        length = np.sqrt(x * x + y * y + z * z)
        sight[0], sight[1], sight[2] = sight[0] + x / length, sight[1] + y / length, sight[2] + z / length
    turn, low, high = turn_towards(sight), np.full(2, np.inf), np.full(2, -np.inf)
    for x, y, z in points:
        depth = max(x * turn[0, 2] + y * turn[1, 2] + z * turn[2, 2], 1e-6)
        for axis in range(2):
            slope = (x * turn[0, axis] + y * turn[1, axis] + z * turn[2, axis]) / depth
            low[axis], high[axis] = min(low[axis], slope), max(high[axis], slope)
    focal = size / (padding * max(high[0] - low[0], high[1] - low[1]))
    u, v = (size - 1 - focal * (low[0] + high[0])) / 2, (size - 1 - focal * (low[1] + high[1])) / 2
    return np.array(((focal, 0.0, u), (0.0, focal, v), (0.0, 0.0, 1.0))), turn


def warp_of_camera(intrinsics: np.ndarray, turn: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return matrix @ turn @ cv2.invert(intrinsics)[1]


def warp_of_points(points: np.ndarray, matrix: np.ndarray, settings: NetworkSettings) -> np.ndarray:
    return warp_of_camera(*camera_of_points(points, settings.crop_size, float(settings.crop_padding)), matrix)


def warp_of_box(box: np.ndarray, matrix: np.ndarray, settings: NetworkSettings) -> np.ndarray:
    pixels = np.column_stack([box[:2] + box[2] * _EDGE_MIDPOINTS, np.ones(4)])
    return warp_of_points(pixels @ cv2.invert(matrix)[1].T, matrix, settings)


def to_frame(warp: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where crop pixels (N,2) lie in the frame, and the map's Jacobians (N,2,2) there."""
    rays = pixels @ warp[:, :2].T + warp[:, 2]
    mapped = rays[:, :2] / rays[:, 2:]
    return mapped, (warp[:2, :2] - mapped[:, :, None] * warp[2, :2]) / rays[:, 2, None, None]


def level_of(warp: np.ndarray, width: int) -> int:
    """How often a frame is halved for this crop, so that a crop of a large object does not alias."""
    a, b, c = warp[2]
    # What the crop's middle pixel covers of the frame.
    area = abs(cv2.determinant(warp) / ((a + b) * (width - 1) / 2 + c) ** 3)
    return int(min(math.log2(max(area, 1.0)) / 2 + 0.2, 6))


def shrinking_steps(size: Sequence[int], wanted: Sequence[int]) -> Iterator[Sequence[int]]:
    """Widths and heights that end at `wanted`. Exact halvings come first, since OpenCV is quick at those."""
    while all(side % 2 == 0 and side > 2 * least for side, least in zip(size, wanted, strict=True)):
        yield (size := [side // 2 for side in size])
    yield wanted


class Pyramid:
    """A frame with its halvings. Several threads may crop it at once."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.rgb, self._levels = rgb, {0: rgb}

    def shrunk(self, sizes: Sequence[Sequence[int]]) -> Iterator[Any]:
        """At each (width, height), as a batch of one. Each is made from the one before."""
        image = self.rgb
        for size in sizes:
            for step in shrinking_steps(image.shape[1::-1], size):
                image = cv2.resize(image, step, interpolation=cv2.INTER_AREA)
            yield image[None]

    def crops(self, warps: Sequence[np.ndarray], size: int) -> Any:
        return [self.crop(warp, size) for warp in warps]

    def crop(self, warp: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
        """`size` is a square's side, or a width and a height."""
        width, height = (size, size) if isinstance(size, int) else size
        level = level_of(warp, width)
        scaled = warp * [[1], [1], [2**level]]
        return cv2.warpPerspective(
            self._level(level), scaled, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )

    def _level(self, level: int) -> np.ndarray:
        if level not in self._levels:
            self._levels[level] = cv2.pyrDown(self._level(level - 1))
        return self._levels[level]
