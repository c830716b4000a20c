"""What the pipeline gives for one instance: its pose, how sure that is, and each score's set at threshold 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from purse_ros.conformal.drift import feature_key
from purse_ros.conformal.scores import Ellipses, UnitSet
from purse_ros.geometry import Pose, PoseCut
from purse_ros.geometry.camera import project
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.features import smear
from purse_ros.perception.hypothesis import Hypothesis
from purse_ros.perception.observation import Observation
from purse_ros.perception.stereo import seen_from_origin
from purse_ros.settings import ConfidenceSettings, PoseScoreSettings


@dataclass(frozen=True, eq=False)
class Prediction:
    model: ObjectModel
    pose: Pose
    confidence: float  # a rough chance that the object is there
    unit_sets: dict[str, UnitSet]  # by score
    peaks: np.ndarray  # (K,2) the heatmaps' peaks, in the undistorted image
    features: dict[str, float]  # its drift features, and the picture's
    unresolved: int  # other places in the frame that look like this object, and have no prediction


def confidence_of(
    hypothesis: Hypothesis, match_presence: float, matrix: np.ndarray, settings: ConfidenceSettings
) -> float:
    odds = settings.bias + settings.keypoint_presence * hypothesis.keypoints.presence
    odds += settings.match_presence * match_presence
    if settings.log_reprojection_gap:
        gap = max(hypothesis.reprojection_gap(matrix), settings.least_reprojection_gap)
        odds += settings.log_reprojection_gap * np.log(gap)
    return float(expit(odds))


def predict(
    hypothesis: Hypothesis,
    observation: Observation,
    image: np.ndarray,
    scores: Sequence[str],
    settings: PoseScoreSettings,
    unresolved: int,
) -> Prediction:
    """`image` is the observation's, as the networks saw it."""
    camera = observation.camera
    model, keypoints, matrix = hypothesis.model, hypothesis.keypoints, camera.matrix
    regions = {
        "pose": lambda: _pose_regions(hypothesis, matrix, settings),
        "ellipse": lambda: (keypoints.ellipses, None),
        "ball": lambda: (keypoints.balls(), None),
        "vote": lambda: (keypoints.voted_ellipses(), None),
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
    return Prediction(
        model, pose, hypothesis.confidence, unit_sets, keypoints.ellipses.centers, features, unresolved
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


def _pose_regions(
    hypothesis: Hypothesis, matrix: np.ndarray, settings: PoseScoreSettings
) -> tuple[Ellipses, PoseCut]:
    # A doubtful detection gets a large set, so that it does not raise the threshold for the rest.
    widening = min(hypothesis.confidence**-settings.widening_power, settings.max_widening)

    # Take the heatmaps' second moments about the pose's own keypoints, so that this pose is always a member.
    (peaks, moments), centers = hypothesis.keypoints.ellipses, hypothesis.fitted_pixels(matrix)
    shapes = moments + (peaks - centers)[:, :, None] * (peaks - centers)[:, None]
    ellipses = Ellipses(centers, shapes * (settings.keypoint_scale * widening) ** 2)

    # The cut's radii grow with the fit's deviations, and its distance also as the two networks disagree.
    turn, shift = np.sqrt(hypothesis.fit.covariance.diagonal().reshape(2, 3).sum(axis=1))
    away, gap = (
        np.linalg.norm(hypothesis.center),
        max(hypothesis.reprojection_gap(matrix), settings.least_gap),
    )
    angle = settings.angle_scale * turn**settings.angle_power
    distance = (
        settings.distance_scale * away * (shift / away) ** settings.distance_power * gap**settings.gap_power
    )
    return ellipses, PoseCut(*hypothesis.pose, widening * angle, widening * distance)
