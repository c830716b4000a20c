"""Each published set beside its label."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from purse_ros.calibrating.records import Record
from purse_ros.conformal.scores import Ellipses, Terms, UnitSet
from purse_ros.estimate import Estimate
from purse_ros.evaluation.metrics import first_outings
from purse_ros.evaluation.results import Results
from purse_ros.geometry import Pose
from purse_ros.geometry.symmetry import copies

# A turned estimate is over this angle off, and within so many diameters of its place.
_TURNED, _IN_PLACE = math.radians(50), 0.5


@dataclass(frozen=True, eq=False)
class Outcome:
    entry: Record
    estimate: Estimate
    ratio: float  # how far out the label lies, in units of the set's own size; NaN for a ghost

    @property
    def is_ghost(self) -> bool:
        return not self._truths.size

    @property
    def is_miss(self) -> bool:
        return self.ratio > 1

    @property
    def is_turned(self) -> bool:
        """In the right place and facing the wrong way, as when two sides look alike."""
        angle, distance = self.errors
        return angle > _TURNED and distance < _IN_PLACE * self.estimate.model.diameter

    @property
    def where(self) -> str:
        place = self.entry.location
        return f"{Path(place.recording).name}{f', scene {place.scene}' if place.scene else ''}, frame {place.image}"

    @cached_property
    def pose(self) -> Pose | None:
        """The estimate; or, where no member is known, the pose that the set was built around."""
        cut = self.estimate.purse.cut
        return self.estimate.pose or (cut.pose if cut else None)

    @cached_property
    def truth(self) -> Pose | None:
        """The nearest labelled instance, by its symmetric copy that is turned least from the estimate."""
        if self.is_ghost or not self.pose:
            return None if self.is_ghost else self._truths.at(0)
        poses = copies(self._truths, self.estimate.purse.symmetries)
        angles, distances = self.pose.gap_to(poses, self.estimate.center)
        instance = distances.min(axis=1).argmin()
        return poses.at((instance, angles[instance].argmin()))

    @cached_property
    def errors(self) -> tuple[float, float]:
        """The angle, and the distance at the object's centre. NaN where there is nothing to compare."""
        angle, distance = (
            self.pose.gap_to(self.truth, self.estimate.center)
            if self.pose and self.truth
            else (np.nan, np.nan)
        )
        return float(angle), float(distance)

    @cached_property
    def terms(self) -> Terms:
        """The label's distance in each term of the score, over what the set allows."""
        purse = self.estimate.purse
        keypoints = Ellipses(purse.centers, purse.shapes)
        return UnitSet(purse.points, purse.symmetries, purse.camera_matrix, keypoints, purse.cut).distances(
            self._truths
        )

    @property
    def _truths(self) -> Pose:
        return self.entry.sightings[self.estimate.name].truths


def outcomes_of(results: Results, name: str) -> Iterator[Outcome]:
    for entry, judge in first_outings(name, results.trials, results.rule):
        if (sighting := entry.sightings[name]).counted:
            ratios = judge.ratios(sighting).tolist() or [math.nan] * len(sighting.predictions)
            for estimate, ratio in zip(judge.estimates(sighting), ratios, strict=True):
                yield Outcome(entry, estimate, ratio)
