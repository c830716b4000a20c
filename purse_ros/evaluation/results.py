"""An evaluation's outcome: its figures, the files that hold them, and the limits that they must meet."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from purse_ros.bundle import Bundle
from purse_ros.calibrating.runs import Run
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop_results import write_result_rows
from purse_ros.evaluation.metrics import Grasp, Tally, Trial, first_outings, frames_needed
from purse_ros.support.files import write_json

FORMAT_VERSION = 1
POOLED = "(all)"
LEAST_WITH_DEPTH = 0.5
LEAST_IN_FORCE = 0.9  # of the sets, for figures to say anything of the promise


@dataclass(frozen=True)
class Limits:
    coverage: float | None = None
    answered: float | None = None
    bound: tuple[float, float] | None = None  # the median, in degrees and metres

    def failures(self, name: str, figures: dict[str, float], depth: bool = False) -> list[str]:
        """A limit fails on a figure that is unmeasured or rests on too few frames, and on sets that promise nothing."""
        degrees, metres = self.bound or (None, None)
        checks = [  # what, its value, its limit, whether that is the least, and the frames that it rests on
            ("coverage", figures["covered"], self.coverage, True, figures["frames"]),
            ("answer rate", figures["answered"], self.answered, True, figures["frames_shown"]),
            (
                "median bound in degrees",
                math.degrees(figures["rotation_bound"]),
                degrees,
                False,
                figures["frames_shown"],
            ),
            ("median bound in metres", figures["center_bound"], metres, False, figures["frames_shown"]),
        ]
        failures = []
        for what, value, limit, is_least, frames in checks:
            if limit is None:
                continue
            if not (value >= limit if is_least else value <= limit):
                found = "not measured" if math.isnan(value) else f"{value:.4g}"
                failures.append(
                    f"{name}'s {what} is {found}, and must be at {'least' if is_least else 'most'} {limit:g}"
                )
            elif frames < (needed := frames_needed(limit if is_least else 0.5)):
                remedy = f"needs {needed}" if needed < math.inf else "can be shown by none"
                failures.append(
                    f"{name}'s {what} rests on {frames:g} distinct frame(s), and a limit of {limit:g} {remedy}"
                )
        if self != Limits() and figures["in_force"] < LEAST_IN_FORCE:
            failures.append(
                f"{name}'s promise is in force for only {figures['in_force']:.1%} of its sets, "
                f"and must be for {LEAST_IN_FORCE:.0%}"
            )
        if self != Limits() and depth and figures["used_depth"] < LEAST_WITH_DEPTH:
            failures.append(
                f"depth served only {figures['used_depth']:.1%} of {name}'s sets; it must serve {LEAST_WITH_DEPTH:.0%}"
            )
        return failures


@dataclass(frozen=True)
class Results:
    bundle: Bundle
    runs: list[Run]
    trials: list[Trial]
    rule: Rule
    grasp: Grasp
    method: list[str]  # sentences on how the figures came about
    tallies: dict[str, Tally]
    limits: Limits
    depth: bool = False  # It was asked for.
    views: int = 1  # that each set was fused from

    @property
    def recorded(self) -> bool:
        return self.trials[0][0] is None

    @property
    def is_resplit(self) -> bool:
        """The figures are means over splits, and test no stored calibration."""
        return len(self.trials) > 1

    @cached_property
    def figures(self) -> dict[str, dict[str, float]]:
        pooled = {POOLED: Tally.pooled(list(self.tallies.values()))} if len(self.tallies) > 1 else {}
        return {name: tally.figures() for name, tally in {**self.tallies, **pooled}.items()}

    @property
    def failures(self) -> list[str]:
        return [
            failure
            for name in self.tallies
            for failure in self.limits.failures(name, self.figures[name], self.depth)
        ]

    def write_json(self, path: Path) -> None:
        figures = {
            name: {key: _number(value) for key, value in each.items()} for name, each in self.figures.items()
        }
        content = {
            "format_version": FORMAT_VERSION,
            "bundle": self.bundle.fingerprint,
            "tested": "recorded" if self.recorded else "splits" if self.is_resplit else "stored",
            "method": self.method,
            "rule": None if self.recorded else asdict(self.rule),
            "views": self.views,
            "grasp": asdict(self.grasp),
            "data": [run.summary() for run in self.runs],
            "objects": {name: figures[name] for name in self.tallies},
            "all": figures.get(POOLED, next(iter(figures.values()))),
            "failures": self.failures,
        }
        write_json(path, content)

    def write_bop_results(self, path: Path) -> None:
        """One estimate a row, in millimetres. Bags have no scene ids, so each takes its place in DATA, from 1."""
        scenes, rows = {str(run.data.path): number for number, run in enumerate(self.runs, 1)}, []
        owners: dict[tuple[int, int], str] = {}
        for model in (model for model in self.bundle.objects if model.name in self.tallies):
            for entry, judge in first_outings(model.name, self.trials, self.rule):
                place = entry.location
                ids = (
                    place.scene if place.stamp is None else scenes[place.recording],
                    place.image,
                    model.bop_id,
                )
                if owners.setdefault(ids[:2], entry.digest) != entry.digest:
                    raise ValueError(
                        f"two frames have the scene_id {ids[0]} and im_id {ids[1]}, so {path} was not written. "
                        "Number the scenes' folders apart, or evaluate each data set alone."
                    )
                for estimate in judge.estimates(entry.sightings[model.name]):
                    if estimate.pose:
                        rows.append((ids, estimate.confidence, estimate.pose))
        write_result_rows(path, rows)


def _number(value: float) -> Any:
    """JSON has neither NaN nor infinity."""
    return None if math.isnan(value) else "inf" if math.isinf(value) else value
