"""Crops, taken as if the camera had turned to face the object, so that no lens or place in the frame is special.

A view is the homography (3,3) from a crop's pixels to the frame's.
"""

import cv2
import numpy as np

from purse_ros.bundle import NetworkSettings
from purse_ros.network.boxes import bounding_square

_EDGE_MIDPOINTS = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]])


def turn_towards(direction: np.ndarray) -> np.ndarray:
    """The least rotation that takes the optical axis to `direction`."""
    x, y, z = direction / np.linalg.norm(direction)
    return np.array(
        [[1 - x * x / (1 + z), -x * y / (1 + z), x], [-x * y / (1 + z), 1 - y * y / (1 + z), y], [-x, -y, z]]
    )


def view_of_points(points: np.ndarray, matrix: np.ndarray, settings: NetworkSettings) -> np.ndarray:
    """The view that frames camera-frame points (N,3), all in front of the camera."""
    turn = turn_towards((points / np.linalg.norm(points, axis=1, keepdims=True)).mean(axis=0))
    turned = points @ turn
    u, v, side = bounding_square(turned[:, :2] / np.maximum(turned[:, 2:], 1e-6))
    pitch = side * settings.crop_padding / settings.crop_size
    corner = pitch * (settings.crop_size - 1) / 2
    return matrix @ turn @ np.array([[pitch, 0, u - corner], [0, pitch, v - corner], [0, 0, 1]])


def view_of_box(box: np.ndarray, matrix: np.ndarray, settings: NetworkSettings) -> np.ndarray:
    pixels = np.column_stack([box[:2] + box[2] * _EDGE_MIDPOINTS, np.ones(4)])
    return view_of_points(pixels @ np.linalg.inv(matrix).T, matrix, settings)


def to_frame(view: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where crop pixels (N,2) lie in the frame, and the map's Jacobians (N,2,2) there."""
    rays = pixels @ view[:, :2].T + view[:, 2]
    mapped = rays[:, :2] / rays[:, 2:]
    return mapped, (view[:2, :2] - mapped[:, :, None] * view[2, :2]) / rays[:, 2, None, None]


def box_of_view(view: np.ndarray, size: int) -> np.ndarray:
    """The centre and side of the crop in the frame."""
    centers, jacobians = to_frame(view, np.full((1, 2), (size - 1) / 2))
    return np.append(centers[0], size * np.sqrt(abs(np.linalg.det(jacobians[0]))))


class Pyramid:
    """A frame with its halvings, so that a crop of a large object does not alias."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.rgb, self._levels = rgb, [rgb]

    def crop(self, view: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
        """`size` is a square's side, or a width and a height."""
        width, height = (size, size) if isinstance(size, int) else size
        level = int(np.clip(np.log2(box_of_view(view, width)[2] / width) + 0.2, 0, 6))
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        warp = np.diag([1.0, 1.0, 2.0**level]) @ view
        return cv2.warpPerspective(
            self._levels[level], warp, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
