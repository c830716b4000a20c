"""From a frame to keypoints and a pose for each object in it. Nothing here depends on ε or on a random draw.

The constants were chosen on LM-O's `val` frames, and are part of what a calibration measures.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.geometry.camera import Camera, project
from purse_ros.geometry.pnp import PoseFit, fit_pose
from purse_ros.networks.crops import Pyramid
from purse_ros.networks.engines.engine import open_engine, precisions
from purse_ros.perception.exposure import brightened
from purse_ros.perception.keypoints import Reading
from purse_ros.perception.prediction import Prediction, predict
from purse_ros.perception.proposals import Finder, Maps, Place
from purse_ros.perception.refinement import Refiner, snapped
from purse_ros.support.threads import parallel_map, pool, thread_count

_FOUND, _SURE = 0.5, 0.9  # the confidences from which there is no look at other places, and no second look
_LEAST_PRESENCE, _PRESENT = -3.5, 2.0  # A reading is dropped under the first logit, and kept from the second.
_PRESENCE_GAP = 3.0  # Between the two, it is dropped if another of its object is this much higher.
_HOPELESS = 0.01  # Under this confidence, a guess is dropped.
_ROUNDS = 2  # of matching, for a rough pose and again for a fine one. Depth is slow to settle.
_ROUGH_SHARE = 0.3  # of the confidence that is needed in the end
_MIN_FURTHER_CONFIDENCE = 0.9  # A wrong set counts against coverage, so a second instance must be plain.


class Predictor:
    """The result does not depend on the number of threads, and several threads may call it at once."""

    def __init__(
        self,
        bundle: Bundle,
        device: str | None = None,
        precision: str | None = None,
        threads: int = 0,
        votes: bool = True,
    ) -> None:
        self._objects, self._settings = bundle.objects, bundle.settings
        self._adopted = bundle.onnx is not None  # A user's network gets the pixels that it was trained on.
        self.precision, self.threads = precisions(bundle, device, precision)[0], thread_count(threads)
        self.engine = open_engine(bundle, device, self.precision, threads)

        # A GPU takes all objects in one batch. On a CPU each object goes its own way, on whichever thread is free.
        indices, batched = range(len(self._objects)), self.engine.batched
        self._groups: list[Sequence[int]] = [indices] if batched else [[index] for index in indices]
        self._finder = Finder(bundle, self.engine, self.threads, votes)
        self._refiner = Refiner(self.engine, bundle.objects)

    def __call__(self, rgb: np.ndarray, camera: Camera) -> list[Prediction]:
        """Object by object, the surest first."""
        return list(self.stream(rgb, camera))

    def stream(self, rgb: np.ndarray, camera: Camera) -> Iterator[Prediction]:
        """The same, each as soon as it is known."""
        rgb = np.ascontiguousarray(rgb)
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
            raise ValueError(
                f"an image must be (H,W,3) uint8 RGB, not {rgb.shape} {rgb.dtype}. Convert it first."
            )
        rgb = camera.undistort(rgb)
        frame = self.engine.frame(rgb if self._adopted else brightened(rgb))
        detected = self._finder.detect(frame)
        follow = partial(self._follow, frame, detected, camera.matrix)
        return chain.from_iterable(pool("objects", self.threads).map(follow, self._groups))

    def frames_at_once(self, instances: int) -> int:
        """Two, where frames with this many instances leave a core idle."""
        return 2 if max(instances, len(self._objects)) < self.threads and not self.engine.batched else 1

    def warm_up(self, cameras: Sequence[Camera]) -> None:
        matrix, guesses = np.diag([500.0, 500.0, 1.0]), []
        for model in self._objects:
            pixels = project(model.keypoints, np.eye(3), (0, 0, 3 * model.diameter) - model.center, matrix)
            if fit := fit_pose(model.keypoints, pixels, np.tile(np.eye(2), (len(pixels), 1, 1)), matrix):
                guesses.append((model, fit))
        for height, width in {(camera.height, camera.width) for camera in cameras}:
            frame = self.engine.frame(np.zeros((height, width, 3), np.uint8))
            self._finder.warm_up(frame)
            self._refiner.warm_up(frame, guesses)

    def _follow(
        self, frame: Pyramid, detected: list[Maps], matrix: np.ndarray, indices: Sequence[int]
    ) -> list[Prediction]:
        # Read keypoints where an object is likely to be, fit a pose to them, and match the mesh to the frame there.
        places = [place for index in indices for place in self._finder.places(index, detected, matrix)]
        first = self._guess(frame, [place for place in places if place.likely], matrix)

        # Where that did not find it, try the less likely places.
        found = {seen.reading.index for seen in first if seen.confidence > _FOUND}
        rest = [place for place in places if not place.likely and place.which not in found]
        first = self._best(first + self._guess(frame, rest, matrix, first), _ROUGH_SHARE)

        # Where there is doubt, read again with the crop framed on that pose, which may give a better one.
        doubtful = [seen for seen in first if seen.confidence < _SURE]
        poses = [(seen.reading.index, snapped(seen.model, seen.fit)) for seen in doubtful]
        second = self._guess(frame, self._finder.reframed(poses, matrix), matrix)

        # Sharpen the better of the two.
        chosen = [(seen.reading, seen.fit) for seen in self._best(first + second, _ROUGH_SHARE)]
        return self._best(self._refine(frame, chosen, matrix), 1.0)

    def _guess(
        self, frame: Pyramid, places: list[Place], matrix: np.ndarray, rivals: Sequence[Prediction] = ()
    ) -> list[Prediction]:
        readings = self._finder.read(frame, places)
        others = readings + [seen.reading for seen in rivals]
        readings = [each for each in readings if _promising(each, others)]

        def fit_of(reading: Reading) -> PoseFit | None:
            centers, shapes = reading.ellipses
            return fit_pose(self._objects[reading.index].keypoints, centers, shapes, matrix)

        fits = parallel_map(self.engine.guess_threads, fit_of, readings)
        guesses = [(reading, fit) for reading, fit in zip(readings, fits, strict=True) if fit]
        return self._refine(frame, guesses, matrix)

    def _refine(
        self, frame: Pyramid, guesses: list[tuple[Reading, PoseFit]], matrix: np.ndarray
    ) -> list[Prediction]:
        predictions: list[Prediction] = []
        for _ in range(_ROUNDS):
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


def _promising(reading: Reading, others: list[Reading]) -> bool:
    if reading.presence is None:
        return True
    best = max(each.presence or 0.0 for each in others if each.index == reading.index)
    return reading.presence > max(_LEAST_PRESENCE, min(best - _PRESENCE_GAP, _PRESENT))


def _same_place(first: Prediction, second: Prediction) -> bool:
    one, other = (each.fit.rotation @ each.model.center + each.fit.translation for each in (first, second))
    distances = np.linalg.norm([one, other], axis=1)
    apart = np.linalg.norm(one / distances[0] - other / distances[1])
    return bool(apart * distances.min() < 0.3 * first.model.diameter)
