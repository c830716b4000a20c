"""A pose that an object may have in a frame, with the evidence for it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from purse_ros.conformal.scores import Ellipses
from purse_ros.geometry import Pose
from purse_ros.geometry.camera import project
from purse_ros.geometry.pnp import FitSettings, PoseFit
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.keypoints import KeypointPrediction
from purse_ros.settings import RefinementSettings


class DepthOutcome(NamedTuple):
    """What a depth image said of a pose. By default there was none."""

    used: bool = False
    fault: str = ""  # why it was not used
    contradicts: bool = False  # It shows something else there, so either it or the pose is wrong.
    hidden_share: float = float("nan")  # of the surface, by something in front
    evidence: float = 0.0  # at most 1, where all of the surface that has a depth agrees
    offset: float = 0.0  # metres across the line of sight, between where the two images show the object
    slip: float = (
        0.0  # how much farther away it shows the object than the picture does, over the picture's radius
    )


NO_DEPTH = DepthOutcome()


class GivenPose(NamedTuple):
    """Another estimator's pose, in the place of a keypoint network's output."""

    model: ObjectModel
    pose: Pose
    ellipses: Ellipses  # its keypoints, each with a variance of one pixel
    presence: float = 0.0


@dataclass(frozen=True, eq=False)
class Hypothesis:
    keypoints: KeypointPrediction | GivenPose  # what proposed it
    fit: PoseFit
    confidence: float = 0.0  # a rough chance that the object is there; zero until the matcher has checked it
    depth: DepthOutcome = NO_DEPTH
    match_presence: float = 0.0  # the matcher's logit, in its last round

    @property
    def model(self) -> ObjectModel:
        return self.keypoints.model

    @property
    def pose(self) -> Pose:
        return self.fit.pose

    @cached_property
    def center(self) -> np.ndarray:
        """The object's centre, in the camera's frame."""
        return self.pose.apply(self.model.center)

    def apart_from(self, other: "Hypothesis") -> float:
        """The distance to another pose of the object across the line of sight, in diameters."""
        (ray, distance), (other_ray, other_distance) = self._sight, other._sight
        return math.dist(ray, other_ray) * min(distance, other_distance) / self.model.diameter

    @cached_property
    def _sight(self) -> tuple[list[float], float]:
        """The direction of the centre, and its distance. Plain numbers, since every pair of instances is compared."""
        distance = math.hypot(*self.center)
        return (self.center / distance).tolist(), distance

    def fitted_pixels(self, matrix: np.ndarray) -> np.ndarray:
        return project(self.model.keypoints, *self.pose, matrix)

    def reprojection_gap(self, matrix: np.ndarray) -> float:
        """The mean distance from the heatmaps' peaks to the pose's keypoints, in diameters of the object."""
        gaps = np.linalg.norm(self.keypoints.ellipses.centers - self.fitted_pixels(matrix), axis=1)
        return float(gaps.mean() / (matrix[0, 0] * self.model.diameter / self.center[2]))


def fit_settings(settings: RefinementSettings) -> FitSettings:
    return FitSettings(settings.outlier_scale, settings.max_fit_steps, settings.least_fit_gain)
