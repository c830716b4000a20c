"""Scores: how far the truth lies from a prediction, in units that the frame itself predicts.

A score has named terms. Its set at the threshold α holds the poses for which every term is at most α.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from purse_ros.geometry import Pose, PoseCut, Purse
from purse_ros.geometry.base_set import whiten
from purse_ros.geometry.camera import project
from purse_ros.geometry.symmetry import copies

RADIUS_ONLY = (
    "The calibration's data had no images, so no picture checks a pose, and each gets one radius. "
    "Record the image topic too."
)
SCORES = ("pose", "ellipse", "ball", "vote")
RADIUS = "radius"  # the score of another estimator's poses that no picture has checked
CUT_TERMS = {
    "rotation": "angle",
    "translation": "distance",
    "across": "across",
}  # with the cut's radius for each


class LabelError(NamedTuple):
    """How far the true pose may be from a label: a turn about the object's centre, and a shift of that centre."""

    angle: float = 0.0
    distance: float = 0.0


EXACT = LabelError()


class Terms(dict[str, np.ndarray]):
    """A score's distances or thresholds, by name: `keypoints` (...,K), and each of `CUT_TERMS` (...,1)."""

    @classmethod
    def stack(cls, rows: Sequence["Terms"]) -> "Terms":
        return cls({name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())})

    @property
    def rows(self) -> int:
        return max(map(len, self.values()), default=0)

    @property
    def worst(self) -> np.ndarray:
        """(...,): the score itself, which is its largest term."""
        return np.max([values.max(axis=-1) for values in self.values()], axis=0)

    def at(self, index: Any) -> "Terms":
        return Terms({name: values[index] for name, values in self.items()})

    def times(self, factor: float) -> "Terms":
        return Terms({name: factor * values for name, values in self.items()})

    def ratio_to(self, thresholds: "Terms") -> np.ndarray:
        """(...,): at most 1 exactly where every distance is within its threshold."""
        return Terms({name: values / thresholds[name] for name, values in self.items()}).worst


class Ellipses(NamedTuple):
    centers: np.ndarray  # (K,2) px
    shapes: np.ndarray  # (K,2,2) px²

    def distances(self, pixels: np.ndarray) -> np.ndarray:
        """Mahalanobis distances (...,K) of pixels (...,K,2). An infinite pixel is infinitely far."""
        seen = np.isfinite(pixels).all(axis=-1)
        errors = np.where(seen[..., None], pixels - self.centers, 0)
        squares = np.einsum("...ki,kij,...kj->...k", errors, np.linalg.inv(self.shapes), errors)
        return np.where(seen, np.sqrt(squares), np.inf)


@dataclass(frozen=True, eq=False)
class UnitSet:
    """A score's set at threshold 1. It depends on the frame alone, so sets nest as ε falls."""

    points: np.ndarray  # (K,3) the keypoints, in the object's frame
    symmetries: np.ndarray  # (S,4,4)
    camera_matrix: np.ndarray
    keypoints: Ellipses
    cut: PoseCut | None = None

    def grown(self, thresholds: Terms) -> Purse:
        """The poses whose distances are all within these thresholds."""
        shapes, cut = self.keypoints.shapes * thresholds["keypoints"][:, None, None] ** 2, self.cut
        if cut is not None:
            radii = {name: getattr(cut, name) * thresholds[term].item() for term, name in CUT_TERMS.items()}
            cut = replace(cut, **radii)
        return Purse(self.points, self.keypoints.centers, shapes, self.camera_matrix, self.symmetries, cut)

    def distances(self, labels: Pose, error: LabelError = EXACT) -> Terms:
        """The distances of the best of the labelled poses, under its best symmetry.

        With an `error`, each is the most that it can be at a true pose that close to the label. Thresholds from
        those are at least the ones that exact labels would give, so the promise holds for true poses.
        """
        poses, center = copies(labels, self.symmetries), self.points.mean(axis=0)  # (N,S)
        pixels = project(self.points, *poses, self.camera_matrix)
        terms = Terms(keypoints=self.keypoints.distances(pixels))
        if any(error):
            terms["keypoints"] += self._pixel_slack(poses, pixels, self._largest_moves(self.points, error))
        if self.cut is not None:
            move = self._largest_moves(center[None], error)
            parts = zip(
                CUT_TERMS.items(), self.cut.ratios(poses, center), (error.angle, move, move), strict=True
            )
            for (term, name), ratio, slack in parts:
                terms[term] = ratio[..., None] + slack / getattr(self.cut, name)
        return terms.at(np.unravel_index(terms.worst.argmin(), pixels.shape[:-2]))

    def _largest_moves(self, points: np.ndarray, error: LabelError) -> np.ndarray:
        """(S,M): how far the error can move each of the object points (M,3), under each symmetry."""
        arms = Pose.from_matrix(self.symmetries).apply(points) - self.points.mean(axis=0)
        return error.distance + 2 * np.sin(min(error.angle, np.pi) / 2) * np.linalg.norm(arms, axis=-1)

    def _pixel_slack(self, poses: Pose, pixels: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The most that those moves can add to each keypoint's distance."""
        # A point at depth z and pixel y that moves by d has its pixel move by (matrix[:2] - y e₃ᵀ) d / (z + d₃).
        depths = poses.apply(self.points)[..., 2] - moves
        slopes = self.camera_matrix[:2] - np.where(depths[..., None] > 0, pixels, 0)[..., None] * (0, 0, 1)
        gains = np.linalg.norm(whiten(self.keypoints.shapes) @ slopes, ord=2, axis=(-2, -1))
        return np.divide(gains * moves, depths, out=np.full_like(depths, np.inf), where=depths > 0)
