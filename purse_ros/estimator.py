"""One frame in, estimates out."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from purse_ros.bundle import Bundle, bundle_folder
from purse_ros.conformal.calibration import Calibration, Guarantee, Rule
from purse_ros.estimate import Estimate, central_member
from purse_ros.geometry import Camera, PoseCut, Purse, warm_up
from purse_ros.networks.engines.engine import choose_device, precisions
from purse_ros.perception.pipeline import Predictor
from purse_ros.perception.prediction import Prediction
from purse_ros.perception.stereo import recentred
from purse_ros.support.threads import give_way, pool


class Estimator:
    """`Estimator.load(...)` gives one that is ready for frames."""

    def __init__(
        self,
        bundle: Bundle,
        calibration: Calibration,
        rule: Rule,
        device: str | None,
        samples: int,
        simulated: bool,
        threads: int,
    ) -> None:
        self.bundle, self.calibration, self._samples, self._simulated = (
            bundle,
            calibration,
            samples,
            simulated,
        )
        self._cameras = [Camera(**camera) for camera in calibration.cameras]
        self._follow(rule)
        self.predictor = Predictor(bundle, device, calibration.precision, threads, votes=rule.score == "vote")

    @classmethod
    def load(
        cls,
        bundle: str | Path,
        epsilon: float = 0.1,
        delta: float | None = None,
        device: str | None = None,
        *,
        score: str = "",
        per_keypoint: bool = False,
        samples: int = 100,
        simulated: bool = False,
        precision: str | None = None,
        threads: int = 0,
    ) -> "Estimator":
        """`simulated` declares that the frames are renders. Whatever is wrong raises a one-line ValueError.

        The precision defaults to the device's fastest that is calibrated.
        """
        rule, folder = Rule(epsilon, delta, score, per_keypoint), bundle_folder(bundle)
        loaded = Bundle.load(folder)
        choose_device(device)
        calibration = Calibration.load(folder, loaded.fingerprint, precisions(loaded, device, precision))
        return cls(loaded, calibration, rule, device, samples, simulated, threads)

    def __call__(self, rgb: np.ndarray, camera: Camera) -> list[Estimate]:
        """`rgb` is (H,W,3) uint8. An object that is not detected has no estimate."""
        return list(self.estimates(self.predict(rgb, camera), camera))

    def predict(self, rgb: np.ndarray, camera: Camera) -> Iterator[Prediction]:
        if not isinstance(camera, Camera):
            raise ValueError(
                "the camera must be a Camera(camera_matrix, width, height), from purse_ros.geometry."
            )
        return (recentred(seen, camera) for seen in self.predictor.stream(rgb, camera))

    def estimates(
        self, predictions: Iterable[Prediction], camera: Camera, growth: Mapping[str, float] | None = None
    ) -> Iterator[Estimate]:
        """Threads make each set as its prediction comes. `growth` has a factor on each object's threshold."""
        void_reason = self.void_reason(camera)

        def estimate(prediction: Prediction) -> Estimate:
            give_way()
            name = prediction.model.name
            thresholds = self._thresholds[name] * (growth[name] if growth else 1)
            guarantee = replace(
                self.guarantees[name], void_reason=void_reason or self.guarantees[name].void_reason
            )
            return conformalize(prediction, self.rule.score, thresholds, guarantee, self._samples)

        return pool("objects", self.predictor.threads).map(estimate, predictions)

    def at(self, epsilon: float, delta: float | None = None) -> "Estimator":
        """An estimator with another promise, which shares this one's network."""
        other = copy.copy(self)
        other._follow(replace(self.rule, epsilon=epsilon, delta=delta))
        return other

    def void_reason(self, camera: Camera) -> str:
        """Why frames from this camera cannot be like the calibration's; empty if nothing says so."""
        if self.calibration.simulated and not self._simulated:
            return "the calibration was made on renders, and the camera is not declared simulated"
        if self._simulated and not self.calibration.simulated:
            return "the calibration was made on real frames, and the camera is simulated"
        if not any(camera.matches(calibrated) for calibrated in self._cameras):
            return "the camera's size, matrix or distortion is not the calibrated camera's"
        return ""

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first frame does not wait."""
        warm_up()
        self.predictor.warm_up(self._cameras)

    def _follow(self, rule: Rule) -> None:
        distances = {model.name: self.calibration.of(model.name, rule.score) for model in self.bundle.objects}
        self.rule = rule
        self._thresholds = {name: rule.thresholds(name, rows) for name, rows in distances.items()}
        self.guarantees = {name: rule.guarantee(rows) for name, rows in distances.items()}


def conformalize(
    prediction: Prediction, score: str, thresholds: np.ndarray, guarantee: Guarantee, sample_count: int
) -> Estimate:
    """The method, from the network's prediction on."""
    model, fitted = prediction.model, (prediction.fit.rotation, prediction.fit.translation)

    # Grow the score's sets to the calibrated threshold.
    sets = prediction.unit_set(score).grown(thresholds)

    # The PURSE: every pose that projects each keypoint into its set, and that lies inside the cut.
    cut = PoseCut(*sets.pose) if sets.pose else None
    purse = Purse(model.keypoints, *sets.keypoints, prediction.matrix, model.symmetry.transforms, cut)

    # Draw members. The seed is fixed, so that one frame always gives one answer.
    samples = purse.sample(sample_count, np.random.default_rng(0))
    estimate = Estimate(model, purse, guarantee, prediction.confidence, samples)

    # Certify the worst case around a central member. With no member, try to prove that there is none.
    give_way()
    pose = central_member(purse, fitted, samples)
    bounds = purse.bounds(*(pose or fitted))
    return replace(estimate, pose=pose, bounds=bounds) if pose else replace(estimate, empty=bounds.empty)
