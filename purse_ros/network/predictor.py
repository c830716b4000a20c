"""From a frame to keypoints and a pose for each object in it. Nothing here depends on ε or on a random draw.

The constants were chosen on LM-O's `val` frames, and are part of what a calibration measures.
"""

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.geometry.camera import Camera, project
from purse_ros.geometry.pnp import PoseFit, fit_pose
from purse_ros.network.finder import Finder
from purse_ros.network.inference import Reading
from purse_ros.network.layers import choose_device
from purse_ros.network.prediction import Prediction, predict
from purse_ros.network.refinement import Refiner
from purse_ros.network.views import Pyramid

_ROUGH_ROUNDS, _FINE_ROUNDS = 2, 2
_LEAST_PRESENCE, _HOPELESS = -3.5, 0.01  # Under this logit or this confidence, a guess is dropped.
_ROUGH_SHARE = 0.3  # of the confidence that is needed in the end
_SURE = 0.9  # from which there is no second look
_MIN_FURTHER_CONFIDENCE = (
    0.9  # A wrong set counts against coverage, so a second instance must be plain to see.
)


class Predictor:
    def __init__(self, bundle: Bundle, device: str | None = None) -> None:
        self.device, self._objects, self._settings = choose_device(device), bundle.objects, bundle.settings
        self._finder, self._refiner = Finder(bundle, self.device), Refiner(bundle, self.device)

    def __call__(self, rgb: np.ndarray, camera: Camera) -> list[Prediction]:
        """Object by object, the surest first."""
        rgb = np.ascontiguousarray(rgb)
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
            raise ValueError(
                f"an image must be (H,W,3) uint8 RGB, not {rgb.shape} {rgb.dtype}. Convert it first."
            )
        frame, matrix = Pyramid(camera.undistort(rgb)), camera.matrix

        # Read keypoints wherever an object may be, fit a pose to them, and match the mesh to the frame there.
        first = self._best(self._guess(frame, self._finder.search(frame, matrix), matrix), _ROUGH_SHARE)

        # Where there is doubt, read again with the crop framed on that pose, which may give a better one.
        doubtful = [(seen.reading, seen.fit) for seen in first if seen.confidence < _SURE]
        second = self._guess(frame, self._finder.revisit(frame, doubtful, matrix), matrix)

        # Sharpen the better of the two.
        chosen = [(seen.reading, seen.fit) for seen in self._best(first + second, _ROUGH_SHARE)]
        return self._best(self._refine(frame, chosen, matrix, _FINE_ROUNDS), 1.0)

    def warm_up(self) -> None:
        frame, matrix = Pyramid(np.zeros((480, 640, 3), np.uint8)), np.diag([500.0, 500.0, 1.0])
        self._finder.warm_up(frame, matrix)
        guesses = []
        for model in self._objects:
            pixels = project(model.keypoints, np.eye(3), (0, 0, 3 * model.diameter) - model.center, matrix)
            if fit := fit_pose(model.keypoints, pixels, np.tile(np.eye(2), (len(pixels), 1, 1)), matrix):
                guesses.append((model, fit))
        self._refiner(frame, guesses, matrix)

    def _guess(self, frame: Pyramid, readings: list[Reading], matrix: np.ndarray) -> list[Prediction]:
        readings = [each for each in readings if each.presence is None or each.presence > _LEAST_PRESENCE]
        fits = [fit_pose(self._objects[each.index].keypoints, *each.ellipses(), matrix) for each in readings]
        guesses = [(reading, fit) for reading, fit in zip(readings, fits, strict=True) if fit]
        return self._refine(frame, guesses, matrix, _ROUGH_ROUNDS)

    def _refine(
        self, frame: Pyramid, guesses: list[tuple[Reading, PoseFit]], matrix: np.ndarray, rounds: int
    ) -> list[Prediction]:
        predictions: list[Prediction] = []
        for _ in range(rounds):
            matches = self._refiner(
                frame, [(self._objects[each.index], fit) for each, fit in guesses], matrix
            )
            predictions = [
                predict(self._objects[reading.index], matrix, reading, match)
                for (reading, _), match in zip(guesses, matches, strict=True)
                if match
            ]
            guesses = [(seen.reading, seen.fit) for seen in predictions if seen.confidence > _HOPELESS]
        return predictions

    def _best(self, predictions: list[Prediction], share: float) -> list[Prediction]:
        """Each object's surest prediction, and those others that clearly show another instance."""
        kept: list[Prediction] = []
        for seen in sorted(predictions, key=lambda each: (each.reading.index, -each.confidence)):
            rivals = [other for other in kept if other.model is seen.model]
            needed = (
                _MIN_FURTHER_CONFIDENCE * share**0.25 if rivals else self._settings.min_confidence * share
            )
            if seen.confidence >= needed and not any(_same_place(seen, rival) for rival in rivals):
                kept.append(seen)
        return kept


def _same_place(first: Prediction, second: Prediction) -> bool:
    one, other = (each.fit.rotation @ each.model.center + each.fit.translation for each in (first, second))
    distances = np.linalg.norm([one, other], axis=1)
    apart = np.linalg.norm(one / distances[0] - other / distances[1])
    return bool(apart * distances.min() < 0.3 * first.model.diameter)
