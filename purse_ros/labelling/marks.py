"""An object's pose from points that the user marks, and the page on which to mark them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Camera, Pose
from purse_ros.geometry.camera import project
from purse_ros.labelling.multi_view import PointSightings, Solution, projection, solve
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.raster import DepthBuffer
from purse_ros.support.files import reading_yaml
from purse_ros.support.pages import write_page
from purse_ros.support.pictures import data_url

_LEAST_POINTS, _MOST_MARKS = 4, 1000
_FARTHEST_MARK = 0.01  # from where the fitted pose puts it, as a share of the focal length
_VIEW_SIDE = 480
_MOST_BYTES = 200_000  # of a marks file, which is some thousands of marks


class Mark(NamedTuple):
    group: int  # which of the object's points, from 1
    point: np.ndarray  # (3,), in the mesh's frame
    frame: int
    pixel: np.ndarray  # (2,), in the image as it was recorded


def read_marks(path: Path, models: tuple[ObjectModel, ...]) -> dict[str, list[Mark]]:
    by_name = {model.name: model for model in models}
    with reading_yaml(path, "See docs/labelling.md for its layout.", _MOST_BYTES) as content:
        if not (isinstance(content, dict) and content):
            raise ValueError("it must list points under each object's name")
        for name in set(map(str, content)).difference(by_name):
            raise ValueError(f"the bundle has no object {name!r}, only {', '.join(by_name)}")
        return {str(name): _read_points(by_name[str(name)], points) for name, points in content.items()}


def _read_points(model: ObjectModel, points: list[dict[str, Any]]) -> list[Mark]:
    marks, (low, high) = [], (model.hull.min(axis=0), model.hull.max(axis=0))
    for group, entry in enumerate(points, 1):
        what = f"point {group} of {model.name}"
        point = _numbers(entry["point"], 3, what)
        if np.maximum(low - point, point - high).max() > 0.05 * model.diameter:
            raise ValueError(
                f"{what}, {point.tolist()}, is not on the object. Give metres, in the mesh's frame"
            )
        if len(entry["pixels"]) < 2:
            raise ValueError(f"{what} must be marked in at least two frames")
        for frame, pixel in entry["pixels"].items():
            marks.append(Mark(group, point, int(str(frame)), _numbers(pixel, 2, f"{what} in frame {frame}")))
    if len(points) < _LEAST_POINTS or len(marks) > _MOST_MARKS:
        raise ValueError(
            f"{model.name} needs at least {_LEAST_POINTS} points, and at most {_MOST_MARKS} marks"
        )
    places = np.array([mark.point for mark in marks])
    if np.linalg.svd(places - places.mean(axis=0))[1][1] / np.sqrt(len(places)) < 0.02 * model.diameter:
        raise ValueError(f"the points of {model.name} lie nearly on one line. Spread them out")
    return marks


def _numbers(values: Any, count: int, what: str) -> np.ndarray:
    if not (isinstance(values, list) and len(values) == count and np.isfinite(np.array(values, float)).all()):
        raise ValueError(f"{what} must be {count} numbers in brackets, with decimal points, not {values!r}")
    return np.array(values, float)


def fit_marks(model: ObjectModel, marks: list[Mark], views: dict[int, tuple[Frame, Pose]]) -> Solution:
    """`views` has each marked frame, with the scene's pose in it."""
    sightings = PointSightings(
        np.array([mark.point for mark in marks]),
        np.array([_ideal(views[mark.frame][0].camera, mark.pixel) for mark in marks]),
        np.array([projection(*views[mark.frame]) for mark in marks]),
        np.array([mark.group for mark in marks]),
    )
    # Start from the rigid motion that takes the points to where their rays meet.
    parts = [sightings.subset(sightings.groups == group) for group in np.unique(sightings.groups)]
    points, places = (
        np.array([part.points[0] for part in parts]),
        np.array([_meeting(part) for part in parts]),
    )
    turn = Rotation.align_vectors(places - places.mean(axis=0), points - points.mean(axis=0))[0].as_matrix()
    solution = solve(
        model.name, sightings, Pose(turn, places.mean(axis=0) - turn @ points.mean(axis=0)), model.center
    )
    errors = np.linalg.norm(sightings.errors(solution.pose), axis=1)
    worst = marks[errors.argmax()]
    if errors.max() > _FARTHEST_MARK * views[worst.frame][0].camera.matrix[0, 0]:
        raise ValueError(
            f"no pose fits the marks of {model.name}: point {worst.group} in frame {worst.frame} is "
            f"{errors.max():.0f} px off. Check that mark, the board's size and the camera's motion."
        )
    return solution


def _meeting(sightings: PointSightings) -> np.ndarray:
    rows = (
        sightings.pixels[:, :, None] * sightings.projections[:, 2:] - sightings.projections[:, :2]
    ).reshape(-1, 4)
    return np.linalg.lstsq(rows[:, :3], -rows[:, 3], rcond=None)[0]


def _ideal(camera: Camera, pixel: np.ndarray) -> np.ndarray:
    """Where `camera.undistort` takes a pixel."""
    lens = cv2.fisheye if camera.distortion_model == "equidistant" else cv2
    turn, until = camera.rectification.T.copy(), (cv2.TERM_CRITERIA_COUNT, 100, 0)
    undistort = getattr(lens, "undistortPointsIter", lens.undistortPoints)  # One function since OpenCV 5.
    return undistort(
        pixel.reshape(1, 1, 2), camera.matrix, camera.distortion, R=turn, P=camera.matrix, criteria=until
    ).ravel()


def write_marking_page(path: Path, models: list[ObjectModel], frames: Iterable[Frame]) -> None:
    write_page(
        path,
        Path(__file__).with_name("marks.html"),
        objects=[(model.name, _model_views(model)) for model in models],
        frames=[(frame.location.image, data_url(frame.rgb)) for frame in frames],
    )


def _model_views(model: ObjectModel) -> list[tuple[str, list[list[float]]]]:
    """Shaded pictures from all round, each with its visible vertices as rows of pixel and point."""
    focal, views = 2.7 * _VIEW_SIDE, []
    matrix = np.array([[focal, 0, _VIEW_SIDE / 2], [0, focal, _VIEW_SIDE / 2], [0, 0, 1]])
    sides = np.diff(model.vertices[model.faces], axis=1)
    normals = np.cross(sides[:, 0], sides[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
    for around, down in ((30, 120), (120, 120), (210, 120), (300, 120), (60, 50), (240, 50)):
        rotation = Rotation.from_euler("zx", [around, down], degrees=True).as_matrix()
        translation = (0, 0, 3 * model.diameter) - rotation @ (
            model.hull.min(axis=0) + model.hull.max(axis=0)
        ) / 2
        buffer = DepthBuffer(matrix, _VIEW_SIDE, _VIEW_SIDE)
        depths = buffer.add(model.vertices, model.faces, Pose(rotation, translation).as_matrix())[:, 2]
        shade = 60 + 170 * abs(normals @ rotation.T @ (0.25, 0.45, 0.86))
        grey = np.where(buffer.owner == 0, shade[buffer.face], 255).astype(np.uint8)
        pixels = project(model.vertices, rotation, translation, matrix)
        x, y = np.rint(pixels).astype(int).clip(0, _VIEW_SIDE - 1).T
        visible = buffer.inverse_depth[y, x] * (depths - 0.02 * model.diameter) < 1
        rows = np.column_stack([pixels.round(1), model.vertices.astype(float).round(6)])[visible]
        views.append((data_url(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)), rows.tolist()))
    return views
