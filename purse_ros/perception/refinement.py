"""Sharpening poses: template the mesh where it is thought to be, match the template to the frame, and fit again."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from purse_ros.bundle import MATCH, ObjectModel
from purse_ros.geometry.pnp import Correspondences, PoseFit, refine_pose
from purse_ros.networks.crops import Pyramid, camera_of_points, crop_of_camera
from purse_ros.networks.engines.engine import Engine
from purse_ros.networks.grid import STRIDE
from purse_ros.networks.template import PADDING, SIZE, Template, shows_backs, template
from purse_ros.objects.renderer import PLAIN
from purse_ros.support.threads import parallel_map

_FEWEST_CELLS = 6
_NEAREST = 0.1  # diameters from the camera
_GRID = 0.002  # radians, and diameters
_OVERSHOOT = 1.5  # The matcher hedges towards no motion.


class Match(NamedTuple):
    fit: PoseFit
    presence: float  # a logit


class _Drawn(NamedTuple):
    model: ObjectModel
    guess: PoseFit
    picture: Template
    intrinsics: np.ndarray  # of the crop's own camera
    turn: np.ndarray  # from that camera's frame to the real one's


class Refiner:
    def __init__(self, engine: Engine, models: Sequence[ObjectModel]) -> None:
        self._backs = {model.name: shows_backs(model.mesh) for model in models}
        self._engine, self._each = engine, partial(parallel_map, engine.guess_threads)

    def __call__(
        self, frame: Pyramid, guesses: Sequence[tuple[ObjectModel, PoseFit]], matrix: np.ndarray
    ) -> list[Match | None]:
        """One round for each guess. `None` for one that cannot be drawn, as when it holds the camera."""
        drawings = list(self._each(self._draw, guesses))
        if not (drawn := [each for each in drawings if each]):
            return drawings
        views = [crop_of_camera(each.intrinsics, each.turn, matrix) for each in drawn]
        crops = frame.crops(views, SIZE)
        (rows,) = self._engine.run(MATCH, crops, [each.picture.image for each in drawn])
        matches = self._each(_fit, drawn, rows)
        return [each and next(matches) for each in drawings]

    def warm_up(self, frame: Pyramid, guesses: Sequence[tuple[ObjectModel, PoseFit]]) -> None:
        self._engine.warm_up(MATCH, frame.crops([np.eye(3)], SIZE), np.zeros((1, SIZE, SIZE, 8), np.float32))
        self(frame, guesses, np.eye(3))

    def _draw(self, guess: tuple[ObjectModel, PoseFit]) -> _Drawn | None:
        model, fit = guess[0], snapped(*guess)
        if not _in_front(model, fit):
            return None
        intrinsics, turn = camera_of_points(model.hull @ fit.rotation.T + fit.translation, SIZE, PADDING)
        pose = turn.T @ np.column_stack([fit.rotation, fit.translation])
        finish = PLAIN if model.mesh.has_colors else None
        picture = template(model.mesh, pose, intrinsics, SIZE, finish, self._backs[model.name])
        enough = np.count_nonzero(picture.shown) >= _FEWEST_CELLS
        return _Drawn(model, fit, picture, intrinsics, turn) if enough else None


def snapped(model: ObjectModel, fit: PoseFit) -> PoseFit:
    """The pose on a grid of a fraction of a crop's pixel.

    Drawing and cropping are not continuous, and would blow up the rounding in which threads and devices differ.
    """
    rotation = cv2.Rodrigues(np.rint(cv2.Rodrigues(fit.rotation)[0] / _GRID) * _GRID)[0]
    step = _GRID * model.diameter
    center = np.rint((fit.rotation @ model.center + fit.translation) / step) * step
    return PoseFit(rotation, center - rotation @ model.center, fit.covariance, fit.misfit)


def _in_front(model: ObjectModel, fit: PoseFit) -> bool:
    depth = min((model.hull @ fit.rotation[2]).min(), (model.keypoints @ fit.rotation[2]).min())
    return bool(depth + fit.translation[2] > _NEAREST * model.diameter)


def _fit(drawn: _Drawn, row: np.ndarray) -> Match | None:
    model, guess, picture, intrinsics, turn = drawn
    points, pixels, whiteners = _matched(
        picture.shown, picture.points, row[1:].reshape(6, *picture.shown.shape)
    )
    observed = Correspondences((points @ turn.T - guess.translation) @ guess.rotation, pixels, whiteners)
    fit = refine_pose(observed, intrinsics @ turn.T, guess.rotation, guess.translation, model.center)
    return Match(fit, float(row[0])) if _in_front(model, fit) else None


@njit(cache=True, nogil=True)
def _matched(shown: np.ndarray, surface: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each cell on the object: its point, the crop's pixel that shows it, and that pixel's whitener."""
    count = shown.sum()
    points, pixels, whiteners = np.empty((count, 3)), np.empty((count, 2)), np.zeros((count, 2, 2))
    k = 0
    for row in range(shown.shape[0]):
        for column in range(shown.shape[1]):
            if shown[row, column]:
                dx, dy, a, b, c, visible = cells[:, row, column]
                weight = 0.5 * np.sqrt(1 / (1 + np.exp(-np.float64(visible))) + 1e-6)
                points[k, 0], points[k, 1], points[k, 2] = surface[row, column]
                pixels[k, 0], pixels[k, 1] = STRIDE * column + _OVERSHOOT * dx, STRIDE * row + _OVERSHOOT * dy
                whiteners[k, 0, 0], whiteners[k, 0, 1], whiteners[k, 1, 1] = (
                    weight * a,
                    weight * b,
                    weight * c,
                )
                k += 1
    return points, pixels, whiteners
