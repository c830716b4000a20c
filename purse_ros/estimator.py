"""One frame in, calibrated pose sets out. `perception/pipeline.py` makes the predictions that they grow from."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.bundle import Bundle, bundle_folder
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.promise import Promise
from purse_ros.conformal.rule import Guarantee, Rule
from purse_ros.conformal.scores import RADIUS, Terms
from purse_ros.estimate import Estimate, central_member
from purse_ros.frames import NO_PICTURE
from purse_ros.geometry import Camera, warm_up
from purse_ros.networks.engines.engine import precisions
from purse_ros.perception.observation import Observation
from purse_ros.perception.pipeline import Pipeline
from purse_ros.perception.pose_input import checked_given_poses
from purse_ros.perception.prediction import Prediction
from purse_ros.perception.probe import check_probe
from purse_ros.support.threads import background_map


def conformalize(
    prediction: Prediction, score: str, thresholds: Terms, guarantee: Guarantee, sample_count: int
) -> Estimate:
    """The method, from the pipeline's prediction on."""
    # Grow the score's unit set by the calibrated threshold. That is the PURSE: every pose that projects each
    # keypoint into its ellipse, and that lies inside the cut.
    purse = prediction.unit_sets[score].grown(thresholds)

    # Draw members. The seed is fixed, so that one frame always gives one answer.
    samples = purse.sample(sample_count, np.random.default_rng(0))
    depth = prediction.depth
    guarantee = replace(guarantee, used_depth=depth.used, depth_fault=depth.fault)
    estimate = Estimate(
        prediction.model,
        purse,
        guarantee,
        prediction.confidence,
        samples,
        prediction.unresolved,
        hidden_share=depth.hidden_share,
    )

    # Certify the worst case around a central member. With no member, try to prove that there is none.
    pose = central_member(purse, prediction.pose, samples)
    bounds = purse.bounds(*(pose or prediction.pose))
    return replace(estimate, pose=pose, bounds=bounds) if pose else replace(estimate, empty=bounds.empty)


class Estimator:
    """A pipeline with its calibration. `Estimator.load(...)` gives one that is ready for frames."""

    def __init__(
        self,
        pipeline: Pipeline,
        calibration: Calibration,
        rule: Rule,
        samples: int,
        simulated: bool,
        colour: Calibration | None = None,
        source: str = "",
    ) -> None:
        """Where `calibration` was made with depth, `colour` is the one without, for instances whose depth fails."""
        self.pipeline, self.bundle, self.calibration = pipeline, pipeline.bundle, calibration
        self.samples, self._simulated, self.colour = samples, simulated, colour
        self.folder: Path | None = None  # of the bundle, where it was loaded from one
        self.source = source
        self.waiting: list[str] = []  # parts that were added, and get no sets until they are calibrated
        self._set_rule(rule)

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
        depth: bool = False,
        source: str = "",
    ) -> "Estimator":
        """`simulated` declares that the frames are renders. Whatever is wrong raises a one-line ValueError.

        The precision defaults to the device's fastest that is calibrated. `depth` chooses the calibration that was made
        with depth images. `source` names the estimator whose poses will be given, if it is to be checked.
        """
        folder = bundle_folder(bundle)
        loaded = Bundle.load(folder)
        calibration = Calibration.load(folder, loaded.fingerprint, precisions(device, precision), depth)
        colour = Calibration.load(folder, loaded.fingerprint, [calibration.precision]) if depth else None
        rule = Rule(
            epsilon, delta, score or ("" if per_keypoint else calibration.default_score), per_keypoint
        )
        with_depth = list(calibration.distances) if depth else []  # the objects that it has
        served = loaded.serving((colour or calibration).distances)
        pipeline = Pipeline(served, device, calibration.precision, threads, [rule.score], with_depth)
        estimator = cls(pipeline, calibration, rule, samples, simulated, colour, source)
        estimator.folder = folder
        estimator.waiting = [model.name for model in loaded.objects[len(served.objects) :]]
        check_probe(pipeline, calibration.probe)
        return estimator

    def __call__(
        self,
        rgb: np.ndarray | None,
        camera: Camera,
        depth: np.ndarray | None = None,
        poses: Mapping[str, Any] | None = None,
    ) -> list[Estimate]:
        """`rgb` is (H,W,3) uint8. An object that is not detected has no estimate.

        `depth` is in float metres, registered to `rgb`, with zero or NaN where unknown. An external bundle needs
        `poses`, with (rotations, translations) by object, and may do without `rgb`.
        """
        return list(self.estimates(self.pipeline(self.observe(rgb, camera, depth, poses)), camera))

    def observe(
        self,
        rgb: np.ndarray | None,
        camera: Camera,
        depth: np.ndarray | None,
        poses: Mapping[str, Any] | None,
    ) -> Observation:
        given = checked_given_poses(self.bundle, self.calibration.source, poses)
        return Observation(NO_PICTURE if rgb is None else rgb, camera, depth, poses=given)

    def estimates(
        self, predictions: Iterable[Prediction], camera: Camera, growth: Mapping[str, float] | None = None
    ) -> Iterator[Estimate]:
        """A set for each prediction. `growth` has a factor on each object's threshold."""

        def estimate(prediction: Prediction) -> Estimate:
            promise, score = self.promise(prediction), prediction.score_for(self.rule.score)
            thresholds = prediction.thresholds(score, promise).times(
                growth[prediction.model.name] if growth else 1
            )
            guarantee = promise.guarantee.voided(
                promise.calibration.void_reason(camera, self._simulated, self.source)
                or prediction.void_reason(promise.limits)
            )
            return conformalize(prediction, score, thresholds, guarantee, self.samples)

        return background_map(self.pipeline.threads, estimate, predictions)

    def promise(self, prediction: Prediction) -> Promise:
        return self._promises[prediction.model.name, prediction.score_for(self.rule.score)].by(
            prediction.depth.used
        )

    def at(self, epsilon: float, delta: float | None = None) -> "Estimator":
        """An estimator with another promise, which shares this one's pipeline."""
        other = copy.copy(self)
        other._set_rule(replace(self.rule, epsilon=epsilon, delta=delta))
        return other

    def void_reason(self, camera: Camera) -> str:
        """Why frames from this camera cannot be like the calibration's; empty if nothing says so."""
        return self.calibration.void_reason(camera, self._simulated, self.source)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first frame does not wait."""
        warm_up()
        for camera in {
            (each.width, each.height): each for each in self.calibration.calibrated_cameras
        }.values():
            self.pipeline.warm_up(camera)

    def _set_rule(self, rule: Rule) -> None:
        self.rule, names = rule, [model.name for model in self.bundle.objects]
        self._promises = {
            (name, score): Promise.of(name, replace(rule, score=score), self.calibration, self.colour)
            for name in names
            for score in dict.fromkeys([rule.score, *[RADIUS] * self.bundle.is_external])
        }
        self.guarantees = {name: self._promises[name, rule.score].guarantee for name in names}
