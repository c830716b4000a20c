"""One predicted instance: how sure it is, and the set that each score makes of it.

The constants were fitted on LM-O's `val` frames. Any values give valid sets, but they are part of what a
calibration measures: changing one makes every stored calibration wrong.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from purse_ros.bundle import ObjectModel
from purse_ros.conformal.scores import Ellipses, PoseBall, UnitSet
from purse_ros.geometry.camera import project
from purse_ros.geometry.pnp import PoseFit
from purse_ros.perception.keypoints import Reading
from purse_ros.perception.refinement import Match

_WIDENING_POWER = 2.4  # The pose score's scales grow as 1 / confidence to this power.
_LEAST_DISCORD = 0.05  # Closer agreement is luck, and says nothing more of the depth.
_MAX_WIDENING = 200.0  # By then a set says nothing.


@dataclass(frozen=True)
class Prediction:
    model: ObjectModel
    matrix: np.ndarray  # the camera's
    reading: Reading
    fit: PoseFit
    confidence: float

    @property
    def discord(self) -> float:
        """From the heatmaps' peaks to the fitted keypoints, as a share of the object's diameter."""
        rotation, translation, model = self.fit.rotation, self.fit.translation, self.model
        gaps = self.reading.ellipses.centers - project(model.keypoints, rotation, translation, self.matrix)
        diameter = self.matrix[0, 0] * model.diameter / (rotation[2] @ model.center + translation[2])
        return float(max(0.01, np.linalg.norm(gaps, axis=1).mean() / diameter))

    def unit_set(self, score: str) -> UnitSet:
        if score == "ball":
            return UnitSet(self.reading.balls())
        if score == "vote":
            return UnitSet(self.reading.voted_ellipses())
        peaks, moments = self.reading.ellipses
        if score == "ellipse":
            return UnitSet(Ellipses(peaks, moments))
        # The heatmaps' second moments about the fitted pose's keypoints, so that this pose is always a member.
        centers = project(self.model.keypoints, self.fit.rotation, self.fit.translation, self.matrix)
        shapes = moments + (peaks - centers)[:, :, None] * (peaks - centers)[:, None]
        # The cut's radii follow the fit's deviations less than in proportion, since a camera's own errors add to them.
        turn, shift = np.sqrt(self.fit.covariance.diagonal().reshape(2, 3).sum(axis=1))
        away = np.linalg.norm(self.fit.rotation @ self.model.center + self.fit.translation)
        angle = 1.7 * turn**0.5
        distance = 10.5 * away * (shift / away) ** 0.75 * max(self.discord, _LEAST_DISCORD) ** 0.5
        widening = min(self.confidence**-_WIDENING_POWER, _MAX_WIDENING)
        ball = PoseBall(self.fit.rotation, self.fit.translation, widening * angle, widening * distance)
        return UnitSet(Ellipses(centers, shapes * (6 * widening) ** 2), ball)

    def distances(self, score: str, truths: np.ndarray) -> np.ndarray:
        """The score's terms against the best of the labelled poses (N,4,4), under its best symmetry."""
        poses = (truths[:, None] @ self.model.symmetry.transforms).reshape(-1, 4, 4)
        pixels = project(self.model.keypoints, poses[:, :3, :3], poses[:, :3, 3], self.matrix)
        return self.unit_set(score).distances(pixels, poses, self.model.center)


def predict(model: ObjectModel, matrix: np.ndarray, reading: Reading, match: Match) -> Prediction:
    seen = Prediction(model, matrix, reading, match.fit, 0.0)
    # The log odds that the object is there, by the word of both networks. A user's own has no word on that.
    if reading.presence is None:
        odds = -4.4 + 0.72 * match.presence - 0.67 * np.log(seen.discord)
    else:
        odds = -2.9 + 0.4 * reading.presence + 0.5 * match.presence
    return replace(seen, confidence=float(expit(odds)))
