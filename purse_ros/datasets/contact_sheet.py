"""Labels drawn on their frames, for a person to check."""

from collections.abc import Iterable

import cv2
import numpy as np

from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Pose
from purse_ros.geometry.camera import project
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.raster import DepthBuffer
from purse_ros.support.pictures import PANEL_SIDE, TRUTH_COLOR, captioned, close_up

SHEET_FRAMES = 12
_COLUMNS = 3


def contact_sheet(frames: Iterable[Frame], models: tuple[ObjectModel, ...]) -> np.ndarray:
    """Each frame whole, with every label's outline, and beside it a close-up of one of them."""
    by_id, tiles = {model.bop_id: model for model in models}, []
    for number, frame in enumerate(frames):
        camera = frame.camera
        labelled = [(by_id[e.bop_id], Pose.from_matrix(e.pose)) for e in frame.labels if e.bop_id in by_id]
        zoom = min(PANEL_SIDE / camera.height, 4 / 3 * PANEL_SIDE / camera.width)
        views, caption = [np.diag([zoom, zoom, 1])] * 2, f"frame {frame.location.image}: no label"
        if labelled:
            model, pose = labelled[number % len(labelled)]
            pixels = project(model.hull, *pose.shifted(-camera.position), camera.matrix)
            views[1] = close_up(pixels, 1.4) if np.isfinite(pixels).all() else views[0]
            x, y, z = pose.translation
            caption = f"frame {frame.location.image}: {model.name} at ({x:.3f}, {y:.3f}, {z:.3f}) m"
        ideal = camera.undistort(frame.rgb)
        panels = [
            _outlined(ideal, view, width, frame, labelled)
            for view, width in zip(views, (4 * PANEL_SIDE // 3, PANEL_SIDE), strict=True)
        ]
        tiles.append(captioned(np.hstack(panels), caption))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMNS)
    return np.vstack([np.hstack(tiles[start : start + _COLUMNS]) for start in range(0, len(tiles), _COLUMNS)])


def evenly_spaced(positions: list[int], count: int) -> list[int]:
    """At most `count`, evenly from first to last."""
    return [positions[i] for i in np.unique(np.linspace(0, len(positions) - 1, count).round().astype(int))]


def _outlined(
    ideal: np.ndarray,
    view: np.ndarray,
    width: int,
    frame: Frame,
    labelled: list[tuple[ObjectModel, Pose]],
) -> np.ndarray:
    image = cv2.warpAffine(ideal, view[:2], (width, PANEL_SIDE), flags=cv2.INTER_LINEAR)
    for model, pose in labelled:
        seen = pose.shifted(-frame.camera.position)
        image[outline_mask(model, seen, view @ frame.camera.matrix, width, PANEL_SIDE)] = TRUTH_COLOR
    return image


def outline_mask(model: ObjectModel, pose: Pose, matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    """The silhouette, and the edges where one part of the object hides another."""
    buffer = DepthBuffer(matrix, width, height)
    buffer.add(model.vertices, model.faces, pose.as_matrix())
    nearness = buffer.inverse_depth
    steps = nearness - cv2.erode(nearness, cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 5)))
    return steps > nearness**2 * 0.15 * model.diameter
