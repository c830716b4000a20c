"""From a frame to keypoints and a pose for each object in it. Nothing here depends on ε or on a random draw."""

from dataclasses import dataclass

import numpy as np

from purse_ros.bundle import Bundle, ObjectModel
from purse_ros.conformal.scores import PoseBall, UnitSet
from purse_ros.geometry.camera import Camera, project
from purse_ros.geometry.pnp import PoseFit, fit_pose
from purse_ros.network.inference import Inference, Reading
from purse_ros.network.views import Pyramid, box_of_view, view_of_box, view_of_points

_MIN_SUPPORT = 0.005
_RIVAL_SUPPORT = 0.3  # A box is looked at if it has this share of the best one's support.
_MIN_FURTHER_PRESENCE = (
    0.95  # A wrong set counts against coverage, so a second instance must be plain to see.
)
_ANGLE_SCALE, _DISTANCE_SCALE = 1.0, 1.0


@dataclass(frozen=True)
class Prediction:
    model: ObjectModel
    matrix: np.ndarray  # the camera's
    reading: Reading
    fit: PoseFit

    def unit_set(self, score: str) -> UnitSet:
        if score == "ball":
            return UnitSet(self.reading.balls())
        if score == "vote":
            return UnitSet(self.reading.voted_ellipses())
        if score == "ellipse":
            return UnitSet(self.reading.ellipses())
        angle, distance = np.sqrt(self.fit.covariance.diagonal().reshape(2, 3).sum(axis=1))
        ball = PoseBall(
            self.fit.rotation, self.fit.translation, _ANGLE_SCALE * angle, _DISTANCE_SCALE * distance
        )
        return UnitSet(self.reading.ellipses(), ball)

    def distances(self, score: str, truths: np.ndarray) -> np.ndarray:
        """The score's terms against the best of the labelled poses (N,4,4), under its best symmetry."""
        poses = (truths[:, None] @ self.model.symmetry.transforms).reshape(-1, 4, 4)
        pixels = project(self.model.keypoints, poses[:, :3, :3], poses[:, :3, 3], self.matrix)
        return self.unit_set(score).distances(pixels, poses, self.model.center)


class Predictor:
    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        self.inference, self._objects, self._settings = (
            Inference(bundle, device),
            bundle.objects,
            bundle.settings,
        )

    def __call__(self, rgb: np.ndarray, camera: Camera) -> list[Prediction]:
        rgb = np.ascontiguousarray(rgb)
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
            raise ValueError(
                f"an image must be (H,W,3) uint8 RGB, not {rgb.shape} {rgb.dtype}. Convert it first."
            )
        rgb, matrix, settings = camera.undistort(rgb), camera.matrix, self._settings
        frame = Pyramid(rgb)

        # Look at each place that the detector proposes.
        views = [
            (index, view_of_box(box, matrix, settings))
            for index, candidates in enumerate(self.inference.detect(rgb))
            for box, support in candidates
            if support > max(_MIN_SUPPORT, _RIVAL_SUPPORT * candidates[0].support)
        ]
        first = self._fit(self.inference.read(frame, views), matrix, settings.min_presence / 10)

        # Look again, with the crop framed on the fitted pose.
        views = [(seen.reading.index, self._reframed(seen)) for seen in self._distinct(first)]
        return self._distinct(self._fit(self.inference.read(frame, views), matrix, settings.min_presence))

    def warm_up(self) -> None:
        blank, matrix = np.zeros((480, 640, 3), np.uint8), np.diag([500.0, 500.0, 1.0])
        self.inference.detect(blank)
        self.inference.read(Pyramid(blank), [(0, np.eye(3))])
        points = self._objects[0].keypoints
        pixels = project(
            points, np.eye(3), np.array([0, 0, 3 * self._objects[0].diameter]) - points[0], matrix
        )
        fit_pose(points, pixels, np.tile(np.eye(2), (len(points), 1, 1)), matrix)

    def _fit(self, readings: list[Reading], matrix: np.ndarray, min_presence: float) -> list[Prediction]:
        predictions = []
        for reading in readings:
            model = self._objects[reading.index]
            if reading.presence >= min_presence and (
                fit := fit_pose(model.keypoints, *reading.ellipses(), matrix)
            ):
                predictions.append(Prediction(model, matrix, reading, fit))
        return predictions

    def _reframed(self, seen: Prediction) -> np.ndarray:
        outline = seen.model.hull @ seen.fit.rotation.T + seen.fit.translation
        return (
            view_of_points(outline, seen.matrix, self._settings)
            if outline[:, 2].min() > 0
            else seen.reading.view
        )

    def _distinct(self, predictions: list[Prediction]) -> list[Prediction]:
        """Each object's surest prediction, and those others that clearly show another instance."""
        kept: list[tuple[Prediction, np.ndarray]] = []
        for new in sorted(predictions, key=lambda seen: (seen.reading.index, -seen.reading.presence)):
            box = box_of_view(new.reading.view, self._settings.crop_size)
            rivals = [other for seen, other in kept if seen.model is new.model]
            apart = all(np.linalg.norm(box[:2] - other[:2]) > 0.3 * max(box[2], other[2]) for other in rivals)
            if not rivals or (apart and new.reading.presence >= _MIN_FURTHER_PRESENCE):
                kept.append((new, box))
        return [seen for seen, _ in kept]
