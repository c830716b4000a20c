"""From a frame to keypoints and a pose for each object in it. Nothing here depends on ε or on a random draw.

The constants were chosen on LM-O's `val` frames. Any values give valid sets, but they are part of what a
calibration measures: changing one makes every stored calibration wrong.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from purse_ros.bundle import Bundle, ObjectModel
from purse_ros.conformal.scores import Ellipses, PoseBall, UnitSet
from purse_ros.geometry.camera import Camera, project
from purse_ros.geometry.pnp import PoseFit, fit_pose
from purse_ros.network.inference import Inference, Reading
from purse_ros.network.outline import follow_outline
from purse_ros.network.views import Pyramid, box_of_view, view_of_box, view_of_points

_MIN_SUPPORT = 0.001
# A box is looked at if it has a share of the best one's support: the first few a small one, the rest a large one.
_FEW, _SMALL_SHARE, _LARGE_SHARE = 3, 0.2, 0.6
_BOX_MARGIN, _POSE_MARGIN = 1.15, 1.05  # Both tend to be too small.
_FIRST_LOOK_SHARE = 0.4  # of the confidence that the second look needs
_MIN_FURTHER_CONFIDENCE = (
    0.9  # A wrong set counts against coverage, so a second instance must be plain to see.
)
# The pose score scales the keypoints, the angle and the distance each by factor / confidence^power.
_FACTORS, _POWERS = np.array([3.2, 1.9, 0.8]), np.array([5.0, 1.6, 4.5])
_MAX_WIDENING = 200.0  # By then a set says nothing.


@dataclass(frozen=True)
class Prediction:
    model: ObjectModel
    matrix: np.ndarray  # the camera's
    reading: Reading
    fit: PoseFit  # the outline's pose, with the keypoints' covariance
    confidence: float

    def unit_set(self, score: str) -> UnitSet:
        if score == "ball":
            return UnitSet(self.reading.balls())
        if score == "vote":
            return UnitSet(self.reading.voted_ellipses())
        centers, shapes = self.reading.ellipses()
        if score == "ellipse":
            return UnitSet(Ellipses(centers, shapes))
        scales = _FACTORS * np.minimum(self.confidence**-_POWERS, _MAX_WIDENING)
        angle, distance = scales[1:] * np.sqrt(self.fit.covariance.diagonal().reshape(2, 3).sum(axis=1))
        ball = PoseBall(self.fit.rotation, self.fit.translation, angle, distance)
        return UnitSet(Ellipses(centers, shapes * scales[0] ** 2), ball)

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
            (index, view_of_box(box * (1, 1, _BOX_MARGIN), matrix, settings))
            for index, candidates in enumerate(self.inference.detect(rgb))
            for rank, (box, support) in enumerate(candidates)
            if support
            > max(_MIN_SUPPORT, (_SMALL_SHARE if rank < _FEW else _LARGE_SHARE) * candidates[0].support)
        ]
        first = self._look(frame, views, matrix, _FIRST_LOOK_SHARE)

        # Look again, with the crop framed on the pose that was found.
        return self._look(frame, [(seen.reading.index, self._reframed(seen)) for seen in first], matrix, 1.0)

    def warm_up(self) -> None:
        blank, matrix = np.zeros((480, 640, 3), np.uint8), np.diag([500.0, 500.0, 1.0])
        self.inference.detect(blank)
        (reading,), model = self.inference.read(Pyramid(blank), [(0, np.eye(3))]), self._objects[0]
        pixels = project(
            model.keypoints, np.eye(3), np.array([0, 0, 3 * model.diameter]) - model.center, matrix
        )
        if fit := fit_pose(model.keypoints, pixels, reading.moments, matrix):
            follow_outline(model, reading, fit, matrix)

    def _look(
        self, frame: Pyramid, views: list[tuple[int, np.ndarray]], matrix: np.ndarray, share: float
    ) -> list[Prediction]:
        """Each object's surest prediction, and those others that clearly show another instance."""
        kept: list[Prediction] = []
        for reading in sorted(
            self.inference.read(frame, views), key=lambda each: (each.index, -_confidence(each, 0))
        ):
            model = self._objects[reading.index]
            rivals = [seen.reading for seen in kept if seen.model is model]
            needed = (
                _MIN_FURTHER_CONFIDENCE * share**0.25 if rivals else self._settings.min_confidence * share
            )
            if _confidence(reading, 0.8) < needed or any(_same_place(reading, rival) for rival in rivals):
                continue
            if fit := fit_pose(model.keypoints, *reading.ellipses(), matrix):
                outlined, agreement = follow_outline(model, reading, fit, matrix)
                if (confidence := _confidence(reading, agreement)) >= needed:
                    kept.append(
                        Prediction(
                            model, matrix, reading, outlined._replace(covariance=fit.covariance), confidence
                        )
                    )
        return kept

    def _reframed(self, seen: Prediction) -> np.ndarray:
        hull = seen.model.center + _POSE_MARGIN * (seen.model.hull - seen.model.center)
        points = hull @ seen.fit.rotation.T + seen.fit.translation
        return (
            view_of_points(points, seen.matrix, self._settings)
            if points[:, 2].min() > 0
            else seen.reading.view
        )


def _confidence(reading: Reading, agreement: float) -> float:
    """About the chance that the object is there: by the network's word, sharp heatmaps, and an outline that fits."""
    spread = np.log(np.linalg.det(reading.moments)).mean() / 4
    return float(expit(1.5 + 0.26 * reading.presence - 1.5 * spread + 3.7 * agreement))


def _same_place(first: Reading, second: Reading) -> bool:
    one, other = (box_of_view(each.view, len(each.crop)) for each in (first, second))
    return bool(np.linalg.norm(one[:2] - other[:2]) < 0.3 * max(one[2], other[2]))
