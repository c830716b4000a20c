"""From a calibration's scores to thresholds, and to what those promise."""

from dataclasses import dataclass, replace

import numpy as np

from purse_ros.conformal.scores import RADIUS, SCORES, Terms
from purse_ros.conformal.thresholds import coverage_quantile, rank, shortfall, threshold


@dataclass(frozen=True)
class Guarantee:
    epsilon: float
    delta: float | None
    frames: int  # in the calibration
    coverage: float | None  # the probability that a set holds the true pose; None if nothing is promised
    coverage_lower_limit: float | None  # what 95% of calibrations of this size give at least
    void_reason: str = ""  # why the promise is not in force
    used_depth: bool = False  # The set is by the calibration with depth, and not by colour alone.
    depth_fault: str = ""  # why not, where depth was asked for

    @property
    def in_force(self) -> bool:
        return not self.void_reason

    def voided(self, reason: str) -> "Guarantee":
        """Out of force for this reason, if there is one and it has none yet."""
        return replace(self, void_reason=reason) if reason and self.in_force else self


@dataclass(frozen=True)
class Rule:
    """How scores become thresholds. The score defaults to `pose`, or to `ellipse` when per keypoint."""

    epsilon: float = 0.1
    delta: float | None = None
    score: str = ""
    per_keypoint: bool = False

    def __post_init__(self) -> None:
        rank(0, self.epsilon, self.delta)  # checks both
        if not self.score:
            object.__setattr__(self, "score", "ellipse" if self.per_keypoint else "pose")
        if self.score not in (*SCORES, RADIUS):
            raise ValueError(
                f"there is no score {self.score!r}. Choose one of {', '.join(SCORES)} and {RADIUS}."
            )
        if self.per_keypoint and self.score in ("pose", RADIUS):
            raise ValueError(
                f"the {self.score} score is joint. Choose another score for per-keypoint calibration."
            )

    def thresholds(self, name: str, distances: Terms) -> Terms:
        """A threshold for each term, from the object's calibration distances. It has a row for each frame."""
        count = distances.rows
        if rank(count, self.epsilon, self.delta) < 1:
            raise ValueError(
                f"{name} has {count} calibration frames; {shortfall(count, self.epsilon, self.delta)}"
            )
        columns = distances["keypoints"].T if self.per_keypoint else [distances.worst]
        values = np.array([threshold(column, self.epsilon, self.delta) for column in columns])
        if not np.isfinite(values).all():
            raise ValueError(
                f"{name}'s threshold is infinite: too many of its labels put it behind the camera. "
                "Check the labels' frame and units, and calibrate again."
            )
        return Terms({term: np.broadcast_to(values, each.shape[1]) for term, each in distances.items()})

    def guarantee(self, distances: Terms) -> Guarantee:
        """Separate thresholds promise only what the union bound gives."""
        count, parts = distances.rows, distances["keypoints"].shape[1] if self.per_keypoint else 1
        coverage = 1 - parts * self.epsilon
        if coverage <= 0:
            reason = f"{parts} keypoints, each calibrated alone at epsilon {self.epsilon:g}, promise nothing together"
            return Guarantee(self.epsilon, self.delta, count, None, None, reason)
        each = coverage_quantile(count, rank(count, self.epsilon, self.delta), 0.05 / parts)
        return Guarantee(self.epsilon, self.delta, count, coverage, max(0.0, 1 - parts * (1 - each)))
