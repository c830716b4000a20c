"""Sharpening poses: sketch the mesh where it is thought to be, match the sketch to the frame, and fit again."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.special import expit

from purse_ros.bundle import MATCHER, Bundle, ObjectModel
from purse_ros.geometry.pnp import Observations, PoseFit, refine_pose
from purse_ros.network.layers import true_float32
from purse_ros.network.matcher import Matcher, Sketch, sketch
from purse_ros.network.model import STRIDE
from purse_ros.network.views import Pyramid, view_of_points
from purse_ros.rendering.renderer import PLAIN

_FEWEST_CELLS = 6
_NEAREST = 0.1  # diameters from the camera
_GRID = 0.002  # radians, and diameters
_OVERSHOOT = 1.5  # The matcher hedges towards no motion.


class Match(NamedTuple):
    fit: PoseFit
    presence: float  # a logit


class Refiner:
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self._settings, self._device, self._matcher = bundle.settings, device, Matcher()
        self._matcher.deploy(bundle.networks[MATCHER], device)

    def __call__(
        self, frame: Pyramid, guesses: list[tuple[ObjectModel, PoseFit]], matrix: np.ndarray
    ) -> list[Match | None]:
        """One round for each guess. `None` for one that cannot be drawn, as when it holds the camera."""
        size, drawn = self._settings.crop_size, {}
        guesses = [(model, snapped(model, fit)) for model, fit in guesses]
        for number, (model, fit) in enumerate(guesses):
            if not _in_front(model, fit):
                continue
            view = view_of_points(model.hull @ fit.rotation.T + fit.translation, matrix, self._settings)
            # The crop's own camera is the frame's, turned.
            _, intrinsics, turn, *_ = cv2.RQDecomp3x3(np.linalg.inv(view) @ matrix)
            pose = turn @ np.column_stack([fit.rotation, fit.translation])
            finish = PLAIN if model.mesh.has_colors else None
            picture = sketch(model.mesh, pose, intrinsics / intrinsics[2, 2], size, finish)
            if np.count_nonzero(picture.shown) >= _FEWEST_CELLS:
                drawn[number] = (frame.crop(view, size), picture, intrinsics @ turn, turn)
        matches: list[Match | None] = [None] * len(guesses)
        if drawn:
            images = zip(*((crop, picture.image) for crop, picture, *_ in drawn.values()), strict=True)
            with true_float32():
                output = self._matcher(
                    *(torch.from_numpy(np.stack(each)).to(self._device) for each in images)
                )
                cells = torch.cat([output.flow, output.whiteners, output.visible[:, None]], 1)
            for number, found, presence in zip(
                drawn, cells.double().cpu().numpy(), output.presence.tolist(), strict=True
            ):
                (model, guess), (_, picture, projection, turn) = guesses[number], drawn[number]
                fit = _fit(model, guess, picture, projection, turn, found)
                matches[number] = Match(fit, presence) if _in_front(model, fit) else None
        return matches


def snapped(model: ObjectModel, fit: PoseFit) -> PoseFit:
    """The pose on a grid of a fraction of a crop's pixel.

    Drawing and cropping are not continuous, and would blow up the rounding in which threads and devices differ.
    """
    rotation = cv2.Rodrigues(np.rint(cv2.Rodrigues(fit.rotation)[0] / _GRID) * _GRID)[0]
    step = _GRID * model.diameter
    center = np.rint((fit.rotation @ model.center + fit.translation) / step) * step
    return fit._replace(rotation=rotation, translation=center - rotation @ model.center)


def _in_front(model: ObjectModel, fit: PoseFit) -> bool:
    points = np.vstack([model.hull, model.keypoints])
    return bool((points @ fit.rotation[2] + fit.translation[2]).min() > _NEAREST * model.diameter)


def _fit(
    model: ObjectModel,
    guess: PoseFit,
    picture: Sketch,
    projection: np.ndarray,
    turn: np.ndarray,
    cells: np.ndarray,
) -> PoseFit:
    rows, columns = np.nonzero(picture.shown)
    dx, dy, a, b, c, logits = cells[:, rows, columns]
    visible, pixels = expit(logits) + 1e-6, STRIDE * np.column_stack([columns, rows])
    points = (picture.points[rows, columns] @ turn - guess.translation) @ guess.rotation
    whiteners = (0.5 * np.sqrt(visible) * [a, b, 0 * a, c]).T.reshape(-1, 2, 2)
    observed = Observations(points, pixels + _OVERSHOOT * np.column_stack([dx, dy]), whiteners)
    return refine_pose(observed, projection, guess.rotation, guess.translation, model.center)
