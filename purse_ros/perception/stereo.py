"""The second camera of a stereo pair, which looks from beside the origin of the frame that its poses are given in.

A set is defined by a pinhole at that origin, so predictions are moved there before they are scored or grown.
Calibration and deployment both do so, which keeps the promise however rough the move is.
"""

from dataclasses import replace

import numpy as np

from purse_ros.conformal.scores import Ellipses, UnitSet
from purse_ros.perception.hypothesis import Hypothesis


def seen_from_origin(unit_set: UnitSet, hypothesis: Hypothesis, position: np.ndarray) -> UnitSet:
    """The set of a camera at `position`, as one at the origin would see it."""
    if not position.any():
        return unit_set
    centers, shapes = unit_set.keypoints

    # Put each keypoint at its fitted depth along its ray, and project it from the origin.
    depths = np.maximum(hypothesis.pose.apply(unit_set.points)[:, 2:], 1e-3)
    shift = unit_set.camera_matrix @ position
    new_depths = np.maximum(depths + shift[2], 1e-3)
    moved = (centers * depths + shift[:2]) / new_depths

    # Doubt about the depth stretches each ellipse along the baseline, and shows from the origin as doubt across.
    cut, slopes = unit_set.cut, (centers - moved) / new_depths
    if cut and (cut.across < np.inf or hypothesis.depth.used):
        variance, place = cut.distance**2, hypothesis.center + position
        parallax = (
            np.linalg.norm(np.cross(place, position))
            / np.linalg.norm(place)
            / np.linalg.norm(place - position)
        )
        cut = replace(cut, across=np.hypot(cut.across, parallax * cut.distance))
    else:  # These ellipses are the heatmaps', so the fit's variance is scaled as they are.
        scale = np.einsum("kii", shapes).sum() / np.einsum("kii", hypothesis.keypoints.ellipses.shapes).sum()
        variance = scale * hypothesis.fit.covariance[5, 5]
    stretch = variance * slopes[:, :, None] * slopes[:, None, :]
    cut = cut and replace(cut, translation=cut.translation + position)
    return replace(unit_set, keypoints=Ellipses(moved, shapes + stretch), cut=cut)
