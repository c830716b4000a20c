"""The default score's set at threshold 1: a disc for each keypoint, and a cut, each sized like its error."""

import numpy as np

from purse_ros.conformal.scores import Ellipses
from purse_ros.geometry import PoseCut
from purse_ros.perception.hypothesis import Hypothesis
from purse_ros.settings import PoseScoreSettings, Settings


def pose_regions(hypothesis: Hypothesis, matrix: np.ndarray, settings: Settings) -> tuple[Ellipses, PoseCut]:
    """Everything is centred on the hypothesis's own pose, so that is always a member."""
    if hypothesis.depth.used:
        return _with_depth(hypothesis, matrix, settings)
    return _by_colour(hypothesis, matrix, settings.pose_score)


def _by_colour(
    hypothesis: Hypothesis, matrix: np.ndarray, settings: PoseScoreSettings
) -> tuple[Ellipses, PoseCut]:
    widening, away = _widening(hypothesis, settings), np.linalg.norm(hypothesis.center)

    (peaks, moments), centers = hypothesis.keypoints.ellipses, hypothesis.fitted_pixels(matrix)
    spreads = moments + (peaks - centers)[:, :, None] * (peaks - centers)[:, None]
    size = matrix[0, 0] * hypothesis.model.diameter / away
    radii = (
        settings.disc_scale * size * (_pixel_deviations(hypothesis, matrix) / size) ** settings.across_power
    )
    shapes = (settings.keypoint_scale**2 * spreads + _discs(radii)) * widening**2

    angle = widening * settings.angle_scale * _deviations(hypothesis)[0] ** settings.angle_power
    distance = radius_along(hypothesis, matrix, settings)
    across = settings.across_scale * deviation_across(hypothesis, settings) or np.inf
    return Ellipses(centers, shapes), PoseCut(*hypothesis.pose, angle, distance, across)


def _with_depth(hypothesis: Hypothesis, matrix: np.ndarray, settings: Settings) -> tuple[Ellipses, PoseCut]:
    """Depth is about as sure along the line of sight as the picture is across it, so the cut is a ball."""
    own, model, (turn, shift) = settings.depth, hypothesis.model, _deviations(hypothesis)
    widening = _widening(hypothesis, settings.pose_score) * hypothesis.depth.evidence**-own.evidence_power
    angle = widening * own.angle_scale * turn
    distance = widening * np.hypot(own.distance_scale * shift, own.offset_scale * hypothesis.depth.offset)

    moves = np.hypot(distance, angle * np.linalg.norm(model.keypoints - model.center, axis=1))
    radii = own.disc_scale * matrix[0, 0] * moves / hypothesis.pose.apply(model.keypoints)[:, 2]
    return Ellipses(hypothesis.fitted_pixels(matrix), _discs(radii)), PoseCut(
        *hypothesis.pose, angle, distance
    )


def _widening(hypothesis: Hypothesis, settings: PoseScoreSettings) -> float:
    """A doubtful detection gets a large set, so that it does not raise the threshold for the rest."""
    return min(
        min(hypothesis.confidence / settings.widening_from, 1) ** -settings.widening_power,
        settings.max_widening,
    )


def _deviations(hypothesis: Hypothesis) -> np.ndarray:
    """The fit's, of the turn and of the centre."""
    return np.sqrt(hypothesis.fit.covariance.diagonal().reshape(2, 3).sum(axis=1))


def radius_along(hypothesis: Hypothesis, matrix: np.ndarray, settings: PoseScoreSettings) -> float:
    """How far off the centre may be by colour alone. It grows as the two networks disagree."""
    away, gap = (
        np.linalg.norm(hypothesis.center),
        max(hypothesis.reprojection_gap(matrix), settings.least_gap),
    )
    share = (_deviations(hypothesis)[1] / away) ** settings.distance_power * gap**settings.gap_power
    return float(_widening(hypothesis, settings) * settings.distance_scale * away * share)


def deviation_across(hypothesis: Hypothesis, settings: PoseScoreSettings) -> float:
    """The same across the line of sight, before its scale, which may be zero."""
    center, covariance, diameter = (
        hypothesis.center,
        hypothesis.fit.covariance[3:, 3:],
        hypothesis.model.diameter,
    )
    deviation = np.sqrt(covariance.trace() - center @ covariance @ center / (center @ center))
    return _widening(hypothesis, settings) * diameter * (deviation / diameter) ** settings.across_power


def _pixel_deviations(hypothesis: Hypothesis, matrix: np.ndarray) -> np.ndarray:
    """(K,): the fit's, of where each keypoint is seen."""
    points = hypothesis.pose.apply(hypothesis.model.keypoints)
    by_shift = (matrix[:2] - hypothesis.fitted_pixels(matrix)[:, :, None] * (0, 0, 1)) / points[
        :, 2, None, None
    ]
    slopes = np.concatenate([np.cross((points - hypothesis.center)[:, None], by_shift), by_shift], axis=2)
    return np.sqrt((slopes @ hypothesis.fit.covariance * slopes).sum(axis=(1, 2)))


def _discs(radii: np.ndarray) -> np.ndarray:
    return radii[:, None, None] ** 2 * np.eye(2)
