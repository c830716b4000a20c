"""A picture of one set beside the truth."""

from itertools import product

import cv2
import numpy as np

from purse_ros.geometry import Purse
from purse_ros.geometry.camera import project
from purse_ros.geometry.poses import Pose
from purse_ros.support.pictures import PANEL_SIDE, TRUTH_COLOR, captioned, close_up

_SHIFT = 4  # OpenCV's bits of sub-pixel precision
_SETS, _SAMPLES = (255, 225, 40), (60, 210, 255)
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = np.array([(a, b) for a, b in product(range(8), repeat=2) if a < b and (a ^ b).bit_count() == 1])


def draw_sets(rgb: np.ndarray, purse: Purse, samples: Pose, truths: Pose, caption: str) -> np.ndarray:
    """Two close-ups, one above the other: the keypoint sets, and a box for each pose sample. The truth is green."""
    true_pixels = project(purse.points, *truths, purse.camera_matrix).reshape(-1, 2)
    shown = true_pixels[((true_pixels >= 0) & (true_pixels < rgb.shape[1::-1])).all(axis=1)]
    view = close_up(np.vstack([purse.centers, shown]), 1.9)
    zoom, matrix = view[0, 0], view @ purse.camera_matrix
    upper = cv2.warpAffine(rgb, view[:2], (PANEL_SIDE, PANEL_SIDE), flags=cv2.INTER_CUBIC)
    lower = cv2.convertScaleAbs(upper, alpha=0.75)

    angles = np.linspace(0, 2 * np.pi, 48)
    circle = np.array([np.cos(angles), np.sin(angles)])
    outlines = purse.centers[:, None] + (np.linalg.cholesky(purse.shapes) @ circle).swapaxes(1, 2)
    _draw_lines(upper, zoom * outlines + view[:2, 2], _SETS, 1)
    _draw_lines(
        upper, project(purse.points, *truths, matrix).reshape(-1, 1, 2).repeat(2, axis=1), TRUTH_COLOR, 4
    )

    box = purse.points.min(axis=0) + _CORNERS * np.ptp(purse.points, axis=0)
    for corners in project(box, *samples.at(slice(60)), matrix):
        layer = lower.copy()
        _draw_lines(layer, corners[_EDGES], _SAMPLES, 1)
        lower = cv2.addWeighted(layer, 0.22, lower, 0.78, 0)
    _draw_lines(lower, project(box, *truths, matrix)[:, _EDGES].reshape(-1, 2, 2), TRUTH_COLOR, 1)
    return np.vstack([captioned(upper, "keypoint sets"), captioned(lower, caption)])


def _draw_lines(image: np.ndarray, lines: np.ndarray, color: tuple[int, int, int], thickness: int) -> None:
    drawable = lines[(np.abs(lines) < 1e5).all(axis=(1, 2))]
    cv2.polylines(
        image,
        list(np.rint(drawable * 2**_SHIFT).astype(np.int32)),
        False,
        color,
        thickness,
        cv2.LINE_AA,
        _SHIFT,
    )
