"""Pictures of sets, and of labels."""

import base64
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from purse_ros.bundle import ObjectModel
from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Purse
from purse_ros.geometry.camera import project
from purse_ros.geometry.poses import Pose
from purse_ros.networks.boxes import bounding_square
from purse_ros.objects.raster import DepthBuffer
from purse_ros.support.files import write_whole

SHEET_FRAMES = 12
_SIDE, _COLUMNS = 300, 3
_SHIFT = 4  # OpenCV's bits of sub-pixel precision
_SETS, _SAMPLES, _TRUTH, _TEXT = (255, 225, 40), (60, 210, 255), (90, 255, 90), (255, 255, 255)
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = np.array([(a, b) for a, b in product(range(8), repeat=2) if a < b and (a ^ b).bit_count() == 1])


def draw_sets(rgb: np.ndarray, purse: Purse, samples: Pose, truths: Pose, caption: str) -> np.ndarray:
    """Two close-ups, one above the other: the keypoint sets, and a box for each pose sample. The truth is green."""
    true_pixels = project(purse.points, *truths, purse.camera_matrix).reshape(-1, 2)
    shown = true_pixels[((true_pixels >= 0) & (true_pixels < rgb.shape[1::-1])).all(axis=1)]
    view = _close_up(np.vstack([purse.centers, shown]), 1.9)
    zoom, matrix = view[0, 0], view @ purse.camera_matrix
    upper = cv2.warpAffine(rgb, view[:2], (_SIDE, _SIDE), flags=cv2.INTER_CUBIC)
    lower = cv2.convertScaleAbs(upper, alpha=0.75)

    angles = np.linspace(0, 2 * np.pi, 48)
    circle = np.array([np.cos(angles), np.sin(angles)])
    outlines = purse.centers[:, None] + (np.linalg.cholesky(purse.shapes) @ circle).swapaxes(1, 2)
    _draw_lines(upper, zoom * outlines + view[:2, 2], _SETS, 1)
    _draw_lines(upper, project(purse.points, *truths, matrix).reshape(-1, 1, 2).repeat(2, axis=1), _TRUTH, 4)

    box = purse.points.min(axis=0) + _CORNERS * np.ptp(purse.points, axis=0)
    for corners in project(box, samples[0][:60], samples[1][:60], matrix):
        layer = lower.copy()
        _draw_lines(layer, corners[_EDGES], _SAMPLES, 1)
        lower = cv2.addWeighted(layer, 0.22, lower, 0.78, 0)
    _draw_lines(lower, project(box, *truths, matrix)[:, _EDGES].reshape(-1, 2, 2), _TRUTH, 1)
    return np.vstack([_captioned(upper, "keypoint sets"), _captioned(lower, caption)])


def save_sheet(path: Path, panels: list[np.ndarray]) -> None:
    write_whole(path, cv2.imencode(".png", np.hstack(panels)[..., ::-1])[1].tobytes())


def contact_sheet(frames: Iterable[Frame], models: tuple[ObjectModel, ...]) -> np.ndarray:
    """Each frame whole, with every label's outline, and beside it a close-up of one of them."""
    by_id, tiles = {model.bop_id: model for model in models}, []
    for number, frame in enumerate(frames):
        camera, labelled = (
            frame.camera,
            [(by_id[e.bop_id], e.pose) for e in frame.labels if e.bop_id in by_id],
        )
        zoom = min(_SIDE / camera.height, 4 / 3 * _SIDE / camera.width)
        views, caption = [np.diag([zoom, zoom, 1])] * 2, f"frame {frame.location.image}: no label"
        if labelled:
            model, pose = labelled[number % len(labelled)]
            pixels = project(model.hull, pose[:3, :3], pose[:3, 3] - camera.position, camera.matrix)
            views[1] = _close_up(pixels, 1.4) if np.isfinite(pixels).all() else views[0]
            x, y, z = pose[:3, 3]
            caption = f"frame {frame.location.image}: {model.name} at ({x:.3f}, {y:.3f}, {z:.3f}) m"
        ideal = camera.undistort(frame.rgb)
        panels = [
            _outlined(ideal, view, width, frame, labelled)
            for view, width in zip(views, (4 * _SIDE // 3, _SIDE), strict=True)
        ]
        tiles.append(_captioned(np.hstack(panels), caption))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[start : start + _COLUMNS]) for start in range(0, len(tiles), _COLUMNS)])


def evenly_spaced(positions: list[int], count: int) -> list[int]:
    """At most `count`, evenly from first to last."""
    return [positions[i] for i in np.unique(np.linspace(0, len(positions) - 1, count).round().astype(int))]


def data_url(rgb: np.ndarray, quality: int = 95) -> str:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"


def _close_up(pixels: np.ndarray, margin: float) -> np.ndarray:
    x, y, side = bounding_square(pixels)
    zoom = _SIDE / (margin * side)
    return np.array([[zoom, 0, _SIDE / 2 - zoom * x], [0, zoom, _SIDE / 2 - zoom * y], [0, 0, 1]])


def _outlined(
    ideal: np.ndarray,
    view: np.ndarray,
    width: int,
    frame: Frame,
    labelled: list[tuple[ObjectModel, np.ndarray]],
) -> np.ndarray:
    """The silhouette, and the edges where one part of the object hides another."""
    image = cv2.warpAffine(ideal, view[:2], (width, _SIDE), flags=cv2.INTER_LINEAR)
    for model, pose in labelled:
        buffer = DepthBuffer(view @ frame.camera.matrix, width, _SIDE)
        buffer.add(model.vertices, model.faces, pose[:3] - np.outer(frame.camera.position, (0, 0, 0, 1)))
        nearness = buffer.inverse_depth
        steps = nearness - cv2.erode(nearness, cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 5)))
        image[steps > nearness**2 * 0.15 * model.diameter] = _TRUTH
    return image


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


def _captioned(image: np.ndarray, text: str) -> np.ndarray:
    framed = cv2.copyMakeBorder(image, 26, 2, 2, 2, cv2.BORDER_CONSTANT, value=(25, 25, 25))
    return cv2.putText(framed, text, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _TEXT, 1, cv2.LINE_AA)
