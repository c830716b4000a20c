"""One object's rates, each with the count that it rests on."""

import math
from collections import Counter
from typing import NamedTuple

from purse_ros.evaluation.report.examples import choose_examples
from purse_ros.evaluation.report.outcomes import outcomes_of
from purse_ros.evaluation.results import Results
from purse_ros.objects.model import ObjectModel

LOOSE_ROTATION, LOOSE_POSITION = "rotation bound over the tolerance", "position bound over the tolerance"

MOSTLY = 0.8  # of an object's instances must be within a grasp's tolerance.


def percent(share: float) -> str:
    """Whole numbers, unless that would round something to nothing or to all."""
    is_extreme = 0 < share < 0.01 or 0.99 < share < 1
    return "-" if math.isnan(share) else f"{share:.{int(is_extreme)}%}"


class Rate(NamedTuple):
    share: float  # NaN where nothing was seen
    total: int  # of distinct frames, instances or sets
    is_mean: bool  # over splits, so that its count is approximate

    @property
    def hits(self) -> float:
        return self.share * self.total if self.total and not math.isnan(self.share) else 0.0

    @property
    def counts(self) -> str:
        is_rough = self.is_mean or abs(self.hits - round(self.hits)) > 1e-6
        return f"{'≈' * is_rough}{round(self.hits)} of {self.total}"

    def of(self, things: str) -> str:
        return f"{self.counts} {things} ({percent(self.share)})"

    @classmethod
    def pooled(cls, rates: list["Rate"]) -> "Rate":
        total = sum(each.total for each in rates)
        share = sum(each.hits for each in rates) / total if total else math.nan
        return cls(share, total, any(each.is_mean for each in rates))


class Summary:
    def __init__(self, results: Results, model: ObjectModel) -> None:
        self.results, self.model, self.name = results, model, model.name
        self.tally, self.figures = results.tallies[model.name], results.figures[model.name]
        self.outcomes = list(outcomes_of(results, model.name))
        self.examples = choose_examples(self.outcomes)

        def rate(share: float, total: float) -> Rate:
            return Rate(share, round(total), results.is_resplit)

        figures, causes = self.figures, self.tally.unanswered_cause
        self.covered = rate(figures["covered"], figures["frames"])
        self.answered = rate(figures["answered"], figures["instances"])
        self.graspable = rate(figures["graspable_instances"], figures["instances"])
        self.ghosts = Rate(figures["ghost"], round(figures["frames_absent"]), False)
        sets = rate(figures["graspable"], sum(not each.is_ghost for each in self.outcomes))
        self.failed_grasps = rate(figures["failed_grasp"], sets.hits)  # of the sets within the tolerance
        self.unanswered = {  # by cause, the commonest first
            cause: rate(count / len(causes), figures["instances"])
            for cause, count in Counter(filter(None, causes)).most_common()
        }

    def _beyond_tolerance(self, bounds: list[float], tolerance: float) -> Rate:
        """The instances that are answered, with one of the tally's bounds over a grasp's tolerance."""
        count = sum(tolerance < bound < math.inf for bound in bounds)
        return self.answered._replace(share=count / len(bounds) if bounds else math.nan)

    @property
    def is_rendered(self) -> bool:
        return bool(self.outcomes) and all(each.entry.simulated for each in self.outcomes)

    @property
    def main_obstacle(self) -> str:
        """Empty where the object can mostly be grasped."""
        return next(iter(self.obstacles), "") if self.graspable.share < MOSTLY else ""

    @property
    def median_bound(self) -> str:
        angle, distance = self.figures["rotation_bound"], self.figures["center_bound"]
        if not math.isfinite(angle):
            return "-" if math.isnan(angle) else "∞"
        return f"{math.degrees(angle):.0f}°, {1000 * distance:.0f} mm"

    @property
    def obstacles(self) -> dict[str, Rate]:
        """What keeps instances from being grasped, the commonest first. A set may be too wide in both ways."""
        tally, grasp = self.tally, self.results.grasp
        rates = {
            **self.unanswered,
            LOOSE_ROTATION: self._beyond_tolerance(tally.rotation_bound, grasp.angle),
            LOOSE_POSITION: self._beyond_tolerance(tally.center_bound, grasp.distance),
        }
        return dict(
            sorted(((why, rate) for why, rate in rates.items() if rate.hits), key=lambda pair: -pair[1].hits)
        )
