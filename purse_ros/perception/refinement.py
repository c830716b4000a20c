"""Refining and verifying poses: draw the mesh there, match that template to the frame, and fit the pose again."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from purse_ros.bundle import MATCH, Bundle
from purse_ros.geometry import Pose
from purse_ros.geometry.pnp import Correspondences, PoseFit, refine_pose
from purse_ros.networks.crops import Pyramid, camera_of_points, warp_of_camera
from purse_ros.networks.engines.engine import Engine
from purse_ros.networks.grid import STRIDE
from purse_ros.networks.template import Template, draw_template, shows_backs
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import PLAIN
from purse_ros.perception.hypothesis import fit_settings
from purse_ros.support.threads import parallel_map


class Match(NamedTuple):
    fit: PoseFit
    presence: float  # the logit that the frame shows the object at about the pose that was drawn


class _Drawn(NamedTuple):
    model: ObjectModel
    pose: Pose
    template: Template
    intrinsics: np.ndarray  # of the crop's own camera, which faces the object
    turn: np.ndarray  # from that camera's frame to the real one's


class Refiner:
    def __init__(self, bundle: Bundle, engine: Engine) -> None:
        self._settings, self._engine = bundle.settings.refinement, engine
        self._shows_backs = {model: shows_backs(model.mesh) for model in bundle.objects}
        self._map = partial(parallel_map, engine.batch_threads)

    def __call__(
        self, image: Pyramid, poses: Sequence[tuple[ObjectModel, Pose]], matrix: np.ndarray
    ) -> list[Match | None]:
        """One round for each pose. `None` for one that cannot be drawn, as when the camera is inside the object."""
        drawings = list(self._map(self._draw, poses))
        if not (drawn := [each for each in drawings if each]):
            return drawings
        warps = [warp_of_camera(each.intrinsics, each.turn, matrix) for each in drawn]
        crops = image.crops(warps, self._settings.template_size)
        (rows,) = self._engine.run(MATCH, crops, [each.template.image for each in drawn])
        matches = self._map(self._fit, drawn, rows)
        return [each and next(matches) for each in drawings]

    def rounded(self, model: ObjectModel, pose: Pose) -> Pose:
        """The pose on a grid of a fraction of a crop's pixel.

        Drawing and cropping are not continuous, and would amplify the rounding in which threads and devices differ.
        """
        angle, length = self._settings.pose_step, self._settings.pose_step * model.diameter
        rotation = cv2.Rodrigues(np.rint(cv2.Rodrigues(pose.rotation)[0] / angle) * angle)[0]
        center = np.rint(pose.apply(model.center) / length) * length
        return Pose(rotation, center - rotation @ model.center)

    def warm_up(self, image: Pyramid) -> None:
        size = self._settings.template_size
        self._engine.warm_up(MATCH, image.crops([np.eye(3)], size), np.zeros((1, size, size, 8), np.float32))
        poses = [
            (model, Pose(np.eye(3), (0, 0, 3 * model.diameter) - model.center)) for model in self._shows_backs
        ]
        self(image, poses, np.eye(3))

    def _draw(self, placed: tuple[ObjectModel, Pose]) -> _Drawn | None:
        model, pose, settings = placed[0], self.rounded(*placed), self._settings
        if not self._is_in_front(model, pose):
            return None
        intrinsics, turn = camera_of_points(
            pose.apply(model.hull), settings.template_size, settings.template_padding
        )
        facing, finish = (
            (Pose(turn.T, np.zeros(3)) @ pose).as_matrix(),
            PLAIN if model.has_known_colors else None,
        )
        template = draw_template(
            model.mesh, facing, intrinsics, settings.template_size, finish, self._shows_backs[model]
        )
        is_enough = np.count_nonzero(template.shown) >= settings.fewest_cells
        return _Drawn(model, pose, template, intrinsics, turn) if is_enough else None

    def _fit(self, drawn: _Drawn, row: np.ndarray) -> Match | None:
        (model, pose, template, intrinsics, turn), settings = drawn, self._settings
        cells = row[1:].reshape(6, *template.shown.shape)
        points, pixels, whiteners = _matched(
            template.shown, template.points, cells, settings.flow_gain, settings.match_weight
        )
        matched = Correspondences(pose.inverse().apply(points @ turn.T), pixels, whiteners)
        fit = refine_pose(matched, intrinsics @ turn.T, pose, model.center, fit_settings(settings))
        return Match(fit, float(row[0])) if self._is_in_front(model, fit.pose) else None

    def _is_in_front(self, model: ObjectModel, pose: Pose) -> bool:
        depth = min((model.hull @ pose.rotation[2]).min(), (model.keypoints @ pose.rotation[2]).min())
        return bool(depth + pose.translation[2] > self._settings.least_depth * model.diameter)


@njit(cache=True, nogil=True)
def _matched(
    shown: np.ndarray, surface: np.ndarray, cells: np.ndarray, flow_gain: float, match_weight: float
) -> tuple[np.ndarray, ...]:
    """For each cell on the object: its point, the crop's pixel that shows it, and that pixel's whitener."""
    count = shown.sum()
    points, pixels, whiteners = np.empty((count, 3)), np.empty((count, 2)), np.zeros((count, 2, 2))
    k = 0
    for row in range(shown.shape[0]):
        for column in range(shown.shape[1]):
            if shown[row, column]:
                dx, dy, a, b, c, visible = cells[:, row, column]
                weight = match_weight * np.sqrt(1 / (1 + np.exp(-np.float64(visible))) + 1e-6)
                points[k, 0], points[k, 1], points[k, 2] = surface[row, column]
                pixels[k, 0], pixels[k, 1] = STRIDE * column + flow_gain * dx, STRIDE * row + flow_gain * dy
                whiteners[k, 0, 0], whiteners[k, 0, 1], whiteners[k, 1, 1] = (
                    weight * a,
                    weight * b,
                    weight * c,
                )
                k += 1
    return points, pixels, whiteners
