"""Pictures of one set beside the truth."""

from itertools import product

import cv2
import numpy as np

from purse_ros.datasets.contact_sheet import outline_mask
from purse_ros.geometry import Camera, Purse
from purse_ros.geometry.camera import project
from purse_ros.geometry.poses import Pose
from purse_ros.objects.model import ObjectModel
from purse_ros.support.pictures import PANEL_SIDE, TRUTH_COLOR, captioned, close_up

_SHIFT = 4  # OpenCV's bits of sub-pixel precision
_SETS, _SAMPLES = (255, 225, 40), (60, 210, 255)
_ESTIMATE, _FAILED = (255, 110, 255), (255, 70, 50)
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = np.array([(a, b) for a, b in product(range(8), repeat=2) if a < b and (a ^ b).bit_count() == 1])
_AXIS_LENGTH = 0.6  # in diameters


def draw_sets(rgb: np.ndarray, purse: Purse, samples: Pose, truths: Pose, caption: str) -> np.ndarray:
    """Two close-ups, one above the other: the keypoint sets, and a box for each pose sample. The truth is green."""
    view = framing(purse, truths, rgb, PANEL_SIDE)
    upper = draw_keypoint_sets(rgb, view, PANEL_SIDE, purse, truths, np.zeros(len(purse.points), bool))
    lower, matrix = _panel(rgb, view, PANEL_SIDE, 0.75), view @ purse.camera_matrix
    box = purse.points.min(axis=0) + _CORNERS * np.ptp(purse.points, axis=0)
    for corners in project(box, *samples.at(slice(60)), matrix):
        layer = lower.copy()
        _draw_lines(layer, corners[_EDGES], _SAMPLES, 1)
        lower = cv2.addWeighted(layer, 0.22, lower, 0.78, 0)
    _draw_lines(lower, project(box, *truths, matrix)[:, _EDGES].reshape(-1, 2, 2), TRUTH_COLOR, 1)
    return np.vstack([captioned(upper, "keypoint sets"), captioned(lower, caption)])


def framing(purse: Purse, truths: Pose | None, rgb: np.ndarray, side: int) -> np.ndarray:
    """The map (3,3) from the picture to a square panel that shows both the set and the truth."""
    pixels = project(purse.points, *(truths or Pose.stack([])), purse.camera_matrix).reshape(-1, 2)
    shown = pixels[((pixels >= 0) & (pixels < rgb.shape[1::-1])).all(axis=1)]
    zoom = side / PANEL_SIDE
    return np.diag([zoom, zoom, 1]) @ close_up(np.vstack([purse.centers, shown]), 1.9)


def draw_keypoint_sets(
    rgb: np.ndarray, view: np.ndarray, side: int, purse: Purse, truths: Pose | None, failed: np.ndarray
) -> np.ndarray:
    """Each keypoint's set, and its true place. A set in the mask `failed` is red, with a line to that place."""
    panel, thickness = _panel(rgb, view, side), side // PANEL_SIDE
    angles = np.linspace(0, 2 * np.pi, 48)
    circle = np.array([np.cos(angles), np.sin(angles)])
    centers = view[0, 0] * purse.centers + view[:2, 2]
    outlines = centers[:, None] + view[0, 0] * (np.linalg.cholesky(purse.shapes) @ circle).swapaxes(1, 2)
    _draw_lines(panel, outlines[~failed], _SETS, 1)
    _draw_lines(panel, outlines[failed], _FAILED, thickness)
    for pixels in project(purse.points, *Pose.stack([truths] if truths else []), view @ purse.camera_matrix):
        _draw_lines(panel, np.stack([centers, pixels], axis=1)[failed], _FAILED, 1)
        _draw_lines(panel, pixels[:, None].repeat(2, axis=1), TRUTH_COLOR, 4 * thickness)
    return panel


def draw_poses(
    rgb: np.ndarray,
    camera: Camera,
    view: np.ndarray,
    side: int,
    model: ObjectModel,
    truth: Pose | None,
    estimate: Pose | None,
) -> np.ndarray:
    """Each pose's outline and lettered axes. Only the axes tell apart two poses with the same silhouette."""
    panel, matrix = _panel(rgb, view, side, 0.85), view @ camera.matrix
    ends = model.center + _AXIS_LENGTH * model.diameter * np.vstack([np.zeros(3), np.eye(3)])
    for pose, color, hand in ((truth, TRUTH_COLOR, -1), (estimate, _ESTIMATE, 1)):
        if not pose:
            continue
        seen = pose.shifted(-camera.position)
        panel[outline_mask(model, seen, matrix, side, side)] = color
        origin, *tips = project(ends, *seen, matrix)
        for letter, tip in zip("xyz", tips, strict=True):
            _draw_axis(panel, np.array([origin, tip]), letter, color, hand)
    return panel


def _draw_axis(
    image: np.ndarray, ends: np.ndarray, letter: str, color: tuple[int, int, int], hand: int
) -> None:
    """The letter goes to the left or right `hand`, so that those of two close poses do not hide each other."""
    if not (abs(ends) < 1e5).all():
        return
    _draw_lines(image, ends[None], (0, 0, 0), 5)
    _draw_lines(image, ends[None], color, 2)
    bearing = np.arctan2(*(ends[1] - ends[0])[::-1]) + hand * np.pi / 4
    x, y = (ends[1] + 20 * np.array([np.cos(bearing), np.sin(bearing)])).astype(int).tolist()
    cv2.circle(image, (x, y), 14, (0, 0, 0), cv2.FILLED, cv2.LINE_AA)
    cv2.putText(image, letter, (x - 7, y + 6), cv2.FONT_HERSHEY_SIMPLEX, 0.9, color, 2, cv2.LINE_AA)


def _panel(rgb: np.ndarray, view: np.ndarray, side: int, brightness: float = 1.0) -> np.ndarray:
    return cv2.convertScaleAbs(
        cv2.warpAffine(rgb, view[:2], (side, side), flags=cv2.INTER_CUBIC), alpha=brightness
    )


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
