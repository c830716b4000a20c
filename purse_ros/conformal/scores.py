"""Scores: how far the truth lies from a prediction, in units that the frame itself predicts.

Every score is a list of distances, and its set at threshold α is where all of them are at most α.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SCORES = ("pose", "ellipse", "ball", "vote")


class Ellipses(NamedTuple):
    centers: np.ndarray  # (K,2) px
    shapes: np.ndarray  # (K,2,2) px²

    def distances(self, pixels: np.ndarray) -> np.ndarray:
        """Mahalanobis distances (...,K) of pixels (...,K,2); infinite for a pixel that is."""
        seen = np.isfinite(pixels).all(axis=-1)
        errors = np.where(seen[..., None], pixels - self.centers, 0)
        squares = np.einsum("...ki,kij,...kj->...k", errors, np.linalg.inv(self.shapes), errors)
        return np.where(seen, np.sqrt(squares), np.inf)


class PoseBall(NamedTuple):
    """The poses within `angle` of a rotation that put the keypoints' centroid within `distance` of its place."""

    rotation: np.ndarray  # (3,3)
    translation: np.ndarray  # (3,)
    angle: float
    distance: float

    def distances(self, poses: np.ndarray, centroid: np.ndarray) -> np.ndarray:
        """The turn and the shift (...,2) of poses (...,4,4), as multiples of the radii."""
        turns = poses[..., :3, :3] - self.rotation
        angles = 2 * np.arcsin(np.minimum(np.linalg.norm(turns, axis=(-2, -1)) / np.sqrt(8), 1))
        shifts = np.linalg.norm(turns @ centroid + poses[..., :3, 3] - self.translation, axis=-1)
        return np.stack([angles / self.angle, shifts / self.distance], axis=-1)


@dataclass(frozen=True)
class UnitSet:
    """A score's set at threshold 1. It depends on the frame alone, so sets nest as ε falls."""

    keypoints: Ellipses
    pose: PoseBall | None = None

    def distances(self, pixels: np.ndarray, poses: np.ndarray, centroid: np.ndarray) -> np.ndarray:
        """The distances of the best of S candidates for the truth, given as pixels (S,K,2) and poses (S,4,4)."""
        distances = self.keypoints.distances(pixels)
        if self.pose is not None:
            distances = np.hstack([distances, self.pose.distances(poses, centroid)])
        return distances[distances.max(axis=1).argmin()]

    def grown(self, thresholds: np.ndarray) -> "UnitSet":
        """The set at these thresholds, one for each distance."""
        centers, shapes = self.keypoints
        keypoints = Ellipses(centers, shapes * thresholds[: len(centers), None, None] ** 2)
        if self.pose is None:
            return UnitSet(keypoints)
        angle, distance = thresholds[-2:] * (self.pose.angle, self.pose.distance)
        return UnitSet(keypoints, self.pose._replace(angle=float(angle), distance=float(distance)))
