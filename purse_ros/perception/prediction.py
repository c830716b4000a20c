"""What the pipeline gives for one instance: its pose, how sure that is, and each score's set at threshold 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from purse_ros.conformal.drift import FeatureLimits, feature_key
from purse_ros.conformal.promise import Promise
from purse_ros.conformal.scores import RADIUS, Terms, UnitSet
from purse_ros.geometry import Pose
from purse_ros.geometry.camera import project
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.features import smear, window_scale
from purse_ros.perception.hypothesis import DepthOutcome, Hypothesis
from purse_ros.perception.keypoints import KeypointPrediction
from purse_ros.perception.observation import Observation
from purse_ros.perception.pose_score import pose_regions
from purse_ros.perception.stereo import seen_from_origin
from purse_ros.settings import Settings


@dataclass(frozen=True, eq=False)
class Prediction:
    model: ObjectModel
    pose: Pose
    confidence: float  # a rough chance that the object is there
    unit_sets: dict[str, UnitSet]  # by score
    peaks: np.ndarray  # (K,2) the heatmaps' peaks, in the undistorted image
    features: dict[str, float]  # its drift features, and the picture's
    unresolved: int  # other places in the frame that look like this object, and have no prediction
    depth: DepthOutcome

    def score_for(self, wanted: str) -> str:
        """A given pose that no picture has checked has only its radius."""
        return RADIUS if RADIUS in self.unit_sets else wanted

    def thresholds(self, score: str, promise: Promise) -> Terms:
        """The promise's, and larger where the frame is more blurred or the depth farther than is usual."""
        thresholds = promise.thresholds.times(
            promise.limits.range_growth(self.features.get("depth_range", 0.0))
        )

        # A moving camera may show the object anywhere along its smear.
        unit_set, pixels = self.unit_sets[score], promise.limits.blur_pixels(self.features.get("smear", 0.0))
        if not (pixels and unit_set.cut):
            return thresholds
        metres = pixels / window_scale(unit_set.keypoints.centers) * self.pose.apply(self.model.center)[2]
        radius = min(unit_set.cut.across, unit_set.cut.distance) * thresholds["across"].item()
        return thresholds.times(1 + metres / unit_set.camera_matrix[0, 0] / radius)

    def void_reason(self, limits: FeatureLimits | None) -> str:
        """Why this one instance gets no promise; empty if it does."""
        if self.depth.contradicts:
            return self.depth.fault
        return limits.void_reason(self.features) if limits else ""


def predict(
    hypothesis: Hypothesis,
    observation: Observation,
    image: np.ndarray,
    scores: Sequence[str],
    settings: Settings,
    unresolved: int,
) -> Prediction:
    """`image` is the observation's, as the networks saw it."""
    camera = observation.camera
    model, keypoints, matrix = hypothesis.model, hypothesis.keypoints, camera.matrix
    regions = {
        "pose": lambda: pose_regions(hypothesis, matrix, settings),
        "ellipse": lambda: (keypoints.ellipses, None),
    }
    if isinstance(heatmaps := keypoints, KeypointPrediction):
        regions |= {
            "ball": lambda: (heatmaps.balls(), None),
            "vote": lambda: (heatmaps.voted_ellipses(), None),
        }

    def unit_set(score: str) -> UnitSet:
        seen = UnitSet(model.keypoints, model.symmetry.transforms, matrix, *regions[score]())
        return seen_from_origin(seen, hypothesis, camera.position)

    pose, unit_sets = hypothesis.pose.shifted(camera.position), {score: unit_set(score) for score in scores}
    misfit = unit_set("ellipse").keypoints.distances(project(model.keypoints, *pose, matrix)).mean()
    features = {
        "doubt": float(-logit(np.clip(hypothesis.confidence, 1e-8, 1 - 1e-8))),
        "misfit": float(np.log(np.clip(misfit, 1e-8, 1e8))),  # of the heatmaps' peaks to a rigid pose
        "smear": smear(image, hypothesis.fitted_pixels(matrix)),
        **observation.features,
    }
    if hypothesis.depth.used:
        features |= {"depth_farther": hypothesis.depth.slip, "depth_nearer": -hypothesis.depth.slip}
        features["depth_range"] = float(np.linalg.norm(hypothesis.center))
    return Prediction(
        model,
        pose,
        hypothesis.confidence,
        unit_sets,
        keypoints.ellipses.centers,
        features,
        unresolved,
        hypothesis.depth,
    )


def surest(predictions: Sequence[Prediction]) -> dict[str, Prediction]:
    """Each object's most confident prediction."""
    return {each.model.name: each for each in sorted(predictions, key=lambda each: each.confidence)}


def drift_features(predictions: Sequence[Prediction]) -> dict[str, float]:
    """What a calibration keeps of a frame. An object's own features are named as in `duck/smear`."""
    return {
        feature_key(name, feature): round(value, 3)
        for name, each in surest(predictions).items()
        for feature, value in each.features.items()
    }
