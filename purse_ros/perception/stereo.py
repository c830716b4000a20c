"""The second camera of a stereo pair looks from beside the origin of the frame that its poses are given in.

A set is defined by a pinhole at that origin, so predictions are moved there before they are scored or grown.
Calibration and deployment both do so, which keeps the promise however rough the move is.
"""

from dataclasses import dataclass, field, fields

import numpy as np

from purse_ros.conformal.scores import Ellipses, UnitSet
from purse_ros.geometry.camera import Camera
from purse_ros.perception.prediction import Prediction


def recentred(seen: Prediction, camera: Camera) -> Prediction:
    """The prediction in the camera's frame. For all but such a second camera, it is there already."""
    if not camera.position.any():
        return seen
    parts = {part.name: getattr(seen, part.name) for part in fields(seen)}
    parts["fit"] = seen.fit._replace(translation=seen.fit.translation + camera.position)
    return _Recentred(**parts, seen=seen)


@dataclass(frozen=True)
class _Recentred(Prediction):
    seen: Prediction = field(kw_only=True)

    def unit_set(self, score: str) -> UnitSet:
        sets, fit = self.seen.unit_set(score), self.seen.fit
        centers, shapes = sets.keypoints

        # Put each keypoint at its fitted depth along its ray, and see it from the origin.
        depths = np.maximum(self.model.keypoints @ fit.rotation[2] + fit.translation[2], 1e-3)[:, None]
        shift = self.matrix @ (self.fit.translation - fit.translation)
        new_depths = np.maximum(depths + shift[2], 1e-3)
        moved = (centers * depths + shift[:2]) / new_depths

        # Doubt about the depth, in the score's own units, stretches the set along the baseline.
        slopes = (centers - moved) / new_depths
        scale = np.einsum("kii", shapes).sum() / np.einsum("kii", self.seen.reading.ellipses.shapes).sum()
        stretch = scale * fit.covariance[5, 5] * slopes[:, :, None] * slopes[:, None, :]
        ball = sets.pose and sets.pose._replace(translation=self.fit.translation)
        return UnitSet(Ellipses(moved, shapes + stretch), ball)
