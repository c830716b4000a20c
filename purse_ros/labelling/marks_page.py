"""The page on which to mark points. Its markup and scripts are in `page/`."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Camera, Pose
from purse_ros.labelling import marks
from purse_ros.labelling.multi_view import LEAST_SPREAD, camera_centers, projection
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import surface_colors
from purse_ros.support.files import checksum
from purse_ros.support.pages import write_page
from purse_ros.support.pictures import data_url

_LENS_CELLS = 64  # along the image's longer side
_PLAIN_GREY = 0.7  # for a mesh with no colours


def write_marking_page(
    path: Path, models: list[ObjectModel], views: Iterable[tuple[Frame, Pose]], recording: str, command: str
) -> None:
    """Each view has the scene's pose. `recording` tells this bag from others, and `command` reads the marks."""
    pictures, frames, lenses = [], [], dict[str, Any]()
    for frame, scene_pose in views:
        camera, matrix = frame.camera, projection(frame, scene_pose)
        if (lens := json.dumps(camera.to_json())) not in lenses:
            lenses[lens] = _lens_grid(camera)
        pictures.append({"number": frame.location.image, "url": data_url(frame.rgb)})
        frames.append(
            {
                "number": frame.location.image,
                "size": [camera.width, camera.height],
                "focal": camera.matrix[0, 0],
                "lens": lens,
                "projection": matrix.tolist(),
                "position": camera_centers(matrix[None])[0].tolist(),
            }
        )
    scene = {
        "key": checksum([recording, [model.name for model in models]]),
        "models": [_model(model) for model in models],
        "frames": frames,
        "lenses": lenses,
        "limits": {
            "points": marks.LEAST_POINTS,
            "marks": marks.MOST_MARKS,
            "farthest": marks.FARTHEST_MARK,
            "outside": marks.FARTHEST_OUTSIDE,
            "breadth": marks.LEAST_BREADTH,
            "degrees": round(math.degrees(LEAST_SPREAD)),
        },
    }
    write_page(
        path, Path(__file__).with_name("page") / "marks.html", scene=scene, frames=pictures, command=command
    )


def _lens_grid(camera: Camera) -> dict[str, Any]:
    """The ideal pixel of every `step`-th recorded one, by rows."""
    step = math.ceil(max(camera.width, camera.height) / _LENS_CELLS)
    columns, rows = (np.arange(0.0, side + step, step) for side in (camera.width, camera.height))
    grid = marks.ideal_pixels(camera, np.dstack(np.meshgrid(columns, rows)))
    return {"step": step, "grid": grid.round(3).tolist()}


def _model(model: ObjectModel) -> dict[str, Any]:
    mesh, count = model.mesh, len(model.mesh.faces)
    colors = (
        surface_colors(mesh, np.arange(count), np.full((count, 3), 1 / 3)) if mesh.has_colors else _PLAIN_GREY
    )
    return {
        "name": model.name,
        "diameter": model.diameter,
        "center": model.center.tolist(),
        "bounds": [model.hull.min(axis=0).tolist(), model.hull.max(axis=0).tolist()],
        "vertices": mesh.vertices.astype(float).round(6).tolist(),
        "faces": mesh.faces.tolist(),
        "colors": np.broadcast_to(255 * colors, (count, 3)).astype(int).tolist(),
    }
