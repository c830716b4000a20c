"""An object's pose from points that the user marks."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Camera, Pose
from purse_ros.labelling.multi_view import PointSightings, Solution, projection, solve
from purse_ros.objects.model import ObjectModel
from purse_ros.support.files import reading_yaml

LEAST_POINTS, MOST_MARKS = 4, 1000
FARTHEST_MARK = 0.01  # from where the fitted pose puts it, as a share of the focal length
FARTHEST_OUTSIDE = 0.05  # of a point from the bounding box, in diameters
LEAST_BREADTH = 0.02  # of the points across their best line, in diameters


class Mark(NamedTuple):
    group: int  # which of the object's points, from 1
    point: np.ndarray  # (3,), in the mesh's frame
    frame: int
    pixel: np.ndarray  # (2,), in the image as it was recorded


def read_marks(path: Path, models: tuple[ObjectModel, ...]) -> dict[str, list[Mark]]:
    by_name = {model.name: model for model in models}
    with reading_yaml(path, "See docs/labelling.md for its layout.") as content:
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
        if np.maximum(low - point, point - high).max() > FARTHEST_OUTSIDE * model.diameter:
            raise ValueError(
                f"{what}, {point.tolist()}, is not on the object. Give metres, in the mesh's frame"
            )
        if len(entry["pixels"]) < 2:
            raise ValueError(f"{what} must be marked in at least two frames")
        for frame, pixel in entry["pixels"].items():
            marks.append(Mark(group, point, int(str(frame)), _numbers(pixel, 2, f"{what} in frame {frame}")))
    if len(points) < LEAST_POINTS or len(marks) > MOST_MARKS:
        raise ValueError(f"{model.name} needs at least {LEAST_POINTS} points, and at most {MOST_MARKS} marks")
    places = np.array([mark.point for mark in marks])
    if (
        np.linalg.svd(places - places.mean(axis=0))[1][1] / np.sqrt(len(places))
        < LEAST_BREADTH * model.diameter
    ):
        raise ValueError(f"the points of {model.name} lie nearly on one line. Spread them out")
    return marks


def _numbers(values: Any, count: int, what: str) -> np.ndarray:
    with suppress(ValueError, TypeError):
        numbers = np.array(values, float)
        if numbers.shape == (count,) and np.isfinite(numbers).all():
            return numbers
    raise ValueError(f"{what} must be {count} numbers in brackets, with decimal points, not {values!r}")


def fit_marks(model: ObjectModel, marks: list[Mark], views: dict[int, tuple[Frame, Pose]]) -> Solution:
    """`views` has each marked frame, with the scene's pose in it."""
    sightings = PointSightings(
        np.array([mark.point for mark in marks]),
        np.array([ideal_pixels(views[mark.frame][0].camera, mark.pixel) for mark in marks]),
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
    if errors.max() > FARTHEST_MARK * views[worst.frame][0].camera.matrix[0, 0]:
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


def ideal_pixels(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """Where `camera.undistort` takes pixels (...,2)."""
    lens = cv2.fisheye if camera.distortion_model == "equidistant" else cv2
    turn, until = camera.rectification.T.copy(), (cv2.TERM_CRITERIA_COUNT, 100, 0)
    undistort = getattr(lens, "undistortPointsIter", lens.undistortPoints)  # One function since OpenCV 5.
    return undistort(
        pixels.reshape(-1, 1, 2), camera.matrix, camera.distortion, R=turn, P=camera.matrix, criteria=until
    ).reshape(pixels.shape)
