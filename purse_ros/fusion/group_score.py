"""The score of a whole group of views: how far the truth is from their average, over the average's radii."""

import math
from collections.abc import Sequence

import numpy as np

from purse_ros.conformal.scores import EXACT, LabelError
from purse_ros.fusion.views import Average, CameraError, View, chord, quaternions
from purse_ros.geometry import Pose, PoseCut
from purse_ros.geometry.symmetry import copies

_ANGLE_SCALE = 0.65  # Averaging gains this much more for the rotation than for the position.


def group_score(views: Sequence[View], truths: Pose, error: LabelError = EXACT) -> float:
    """Of the best label under its best symmetry, or of any pose within `error` of it. Views are at threshold 1."""
    average, model = Average.of(_aligned(views)), views[0].model
    poses = copies(truths, model.symmetry.transforms)
    angles, distances = average.pose.gap_to(poses, model.center)
    arms = np.linalg.norm(poses.apply(model.center) - truths.apply(model.center)[:, None], axis=-1)
    distances = distances + error.distance + chord(error.angle) * arms
    return float(
        np.maximum(
            (angles + error.angle) / (_ANGLE_SCALE * average.angle), distances / average.distance
        ).min()
    )


def group_cut(views: Sequence[View], threshold: float, error: CameraError) -> PoseCut | None:
    """It holds the poses that score within the threshold, wherever the cameras truly were.

    None where their error is too large for the views' directions to fix the position. `docs/fusion.md` has the bounds.
    """
    views = _aligned(views)
    average, weights = Average.of(views), np.array([each.width**-2 for each in views])
    tilt = math.sin(min(error.angle, math.pi / 2))
    if (least := average.distance**-2 - tilt * weights.sum()) <= 0:
        return None
    moves = np.array([error.move_at(each.range) for each in views])
    gaps = np.array([math.dist(each.center, average.pose.apply(each.model.center)) for each in views])
    distance = (threshold + math.sqrt(weights @ moves**2)) / math.sqrt(least) + tilt * weights @ gaps / least

    shares = np.array([(average.angle / each.angle) ** 2 for each in views])
    sway = 2 * math.sin(error.angle / 4) / np.linalg.norm(shares @ quaternions(views))
    angle = threshold * _ANGLE_SCALE * average.angle + 2 * math.asin(min(sway, 1))
    return PoseCut(*average.pose, angle, distance)


def _aligned(views: Sequence[View]) -> list[View]:
    """The narrowest comes first, and says which symmetric copy is meant."""
    views = sorted(views, key=lambda each: each.angle)
    return [each.aligned(views[0]) for each in views]
