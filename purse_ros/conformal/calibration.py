"""The calibration file, which keeps raw scores so that ε and the score are chosen at run time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.conformal.scores import SCORES
from purse_ros.conformal.thresholds import coverage_quantile, rank, shortfall, threshold
from purse_ros.support.files import checksum, reading_json, write_json

FORMAT_VERSION = 2
PRECISIONS = ("int8", "float32", "float16")
_REMEDY = "Calibrate the bundle on labelled frames from your camera: purse calibrate BUNDLE DATA."


@dataclass(frozen=True)
class Guarantee:
    epsilon: float
    delta: float | None
    frames: int  # in the calibration
    coverage: float | None  # the probability that a set holds the true pose; None if nothing is promised
    coverage_lower_limit: float | None  # what 95% of calibrations of this size give at least
    void_reason: str = ""  # why the promise is not in force

    @property
    def in_force(self) -> bool:
        return not self.void_reason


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
        if self.score not in SCORES:
            raise ValueError(f"there is no score {self.score!r}. Choose one of {', '.join(SCORES)}.")
        if self.per_keypoint and self.score == "pose":
            raise ValueError("the pose score is joint. Choose another score for per-keypoint calibration.")

    def thresholds(self, name: str, distances: np.ndarray) -> np.ndarray:
        """One threshold for each column of the object's calibration distances (frames, terms)."""
        count = len(distances)
        if rank(count, self.epsilon, self.delta) < 1:
            raise ValueError(
                f"{name} has {count} calibration frames; {shortfall(count, self.epsilon, self.delta)}"
            )
        columns = distances.T if self.per_keypoint else [distances.max(axis=1)]
        values = np.array([threshold(column, self.epsilon, self.delta) for column in columns])
        if not np.isfinite(values).all():
            raise ValueError(
                f"{name}'s threshold is infinite: too many of its labels put it behind the camera. "
                "Check the labels' frame and units, and calibrate again."
            )
        return np.broadcast_to(values, distances.shape[1])

    def guarantee(self, distances: np.ndarray) -> Guarantee:
        """Separate thresholds promise only what the union bound gives."""
        count, parts = len(distances), distances.shape[1] if self.per_keypoint else 1
        coverage = 1 - parts * self.epsilon
        if coverage <= 0:
            reason = f"{parts} keypoints, each calibrated alone at epsilon {self.epsilon:g}, promise nothing together"
            return Guarantee(self.epsilon, self.delta, count, None, None, reason)
        each = coverage_quantile(count, rank(count, self.epsilon, self.delta), 0.05 / parts)
        return Guarantee(self.epsilon, self.delta, count, coverage, max(0.0, 1 - parts * (1 - each)))


@dataclass(frozen=True)
class Calibration:
    bundle: str  # the fingerprint of the bundle that was run
    precision: str  # in which it was run
    simulated: bool
    cameras: list[dict[str, Any]]
    frames: list[str]  # a digest of each frame, so that none reports on this calibration
    distances: dict[str, dict[str, np.ndarray]]  # by object and score: (frames with a set, terms)
    signs: list[dict[str, float]] = field(default_factory=list)  # what each frame showed without its labels
    looks: list[dict[str, Any]] = field(
        default_factory=list
    )  # so that no near-duplicate reports on it either
    origins: list[dict[str, Any]] = field(default_factory=list)  # each data set's labels, and their error

    def save(self, folder: Path) -> None:
        distances = {
            name: {score: np.where(np.isinf(rows), None, rows).tolist() for score, rows in scores.items()}  # type: ignore[call-overload]
            for name, scores in self.distances.items()
        }
        content = {
            "format_version": FORMAT_VERSION,
            **vars(self),
            "distances": distances,
        }
        write_json(calibration_file(folder, self.precision), {**content, "sha256": checksum(content)})

    @classmethod
    def load(cls, folder: Path, fingerprint: str, precisions: Sequence[str] = PRECISIONS) -> "Calibration":
        """That of the first of the precisions that has one."""
        found, others = calibrated(folder, precisions), calibrated(folder)
        if others and not found:
            raise ValueError(
                f"{folder} is calibrated in {' and '.join(others)}, but not in {' or '.join(precisions)}, which "
                f"would run here. Choose another device or precision. Or else: {_REMEDY}"
            )
        precision = (found or precisions)[0]
        with reading_json(calibration_file(folder, precision), _REMEDY) as content:
            if content["format_version"] != FORMAT_VERSION:
                raise ValueError(
                    f"its format is {content['format_version']}, not {FORMAT_VERSION}, so it measured "
                    "the predictions of another version of purse_ros"
                )
            if content["precision"] != precision:
                raise ValueError(f"it was made in the precision {content['precision']}")
            if content.pop("sha256") != checksum(content):
                raise ValueError("it was changed after it was written")
            if content["bundle"] != fingerprint:
                raise ValueError("it was made for other weights or another manifest")
            distances = {
                name: {score: _read_rows(rows) for score, rows in scores.items()}
                for name, scores in content["distances"].items()
            }
            return cls(
                fingerprint,
                precision,
                content["simulated"],
                content["cameras"],
                content["frames"],
                distances,
                *(content[key] for key in ("signs", "looks", "origins")),
            )

    def of(self, name: str, score: str) -> np.ndarray:
        if score not in self.distances.get(name, {}):
            raise ValueError(f"the calibration has no {score} scores for {name}. {_REMEDY}")
        return self.distances[name][score]


def calibration_file(folder: Path, precision: str) -> Path:
    return folder / f"calibration.{precision}.json"


def calibrated(folder: Path, precisions: Sequence[str] = PRECISIONS) -> list[str]:
    """Those of the precisions that have a calibration."""
    return [each for each in precisions if calibration_file(folder, each).exists()]


def _read_rows(rows: list[list[float | None]]) -> np.ndarray:
    return np.array([[np.inf if value is None else value for value in row] for row in rows], float)
