"""The HTML report."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from purse_ros.calibrating.records import Record
from purse_ros.evaluation.charts import object_charts
from purse_ros.evaluation.metrics import Judge, first_outings
from purse_ros.evaluation.picture import draw_sets
from purse_ros.evaluation.results import LEAST_IN_FORCE, Results
from purse_ros.evaluation.table import figure_rows
from purse_ros.geometry.symmetry import errors_modulo
from purse_ros.support.pages import write_page
from purse_ros.support.pictures import data_url
from purse_ros.support.progress import progress

_EXAMPLES = 3  # of each kind, for each object
_WIDEST_DOUBT = 0.15  # The interval must rule out a coverage this far under the promise.


class _Example(NamedTuple):
    ratio: float  # how far out the truth lies, in units of the set's own size
    name: str
    entry: Record
    judge: Judge
    which: int  # of the frame's sets


def write_report(path: Path, results: Results) -> None:
    examples = {name: _examples(results, name) for name in results.tallies}
    pictures = _pictures(results, [each for kinds in examples.values() for kind in kinds for each in kind])
    objects = [
        {
            "name": name,
            "figures": results.figures[name],
            "verdict": _verdict(results, results.figures[name]),
            "charts": object_charts(results, name) if tally.scored else None,
            "galleries": [
                (title, [pictures[id(each)] for each in kind if id(each) in pictures])
                for title, kind in zip(("Typical frames", "Worst misses"), examples[name], strict=True)
            ],
        }
        for name, tally in progress(results.tallies.items(), "report", "object")
    ]
    template = Path(__file__).with_name("report.html")
    write_page(path, template, results=results, objects=objects, table=figure_rows(results.figures))


def _verdict(results: Results, figures: dict[str, float]) -> tuple[str, str]:
    """A style and its words."""
    if math.isnan(figures["covered"]) or math.isnan(figures["promised"]):
        return "open", "no coverage was measured" if math.isnan(figures["covered"]) else "nothing is promised"
    if figures["in_force"] < LEAST_IN_FORCE:
        return "bad", f"the promise is in force for only {figures['in_force']:.0%} of the sets"
    if figures["covered_high"] < figures["lower_limit"]:
        return "bad", "below the promise, by more than chance explains"
    if figures["covered_high"] < figures["promised"]:
        return "open", "below the promise, as one calibration of this size may be"
    if len(results.trials) > 1:
        return "open", "a mean over splits, which does not test a stored calibration"
    if figures["covered_low"] < figures["promised"] - _WIDEST_DOUBT:
        return "open", "too few distinct frames to tell whether the promise holds"
    return "good", "consistent with the promise"


def _examples(results: Results, name: str) -> tuple[list[_Example], list[_Example]]:
    """Hits at the quartiles of how deep the truth lies in its set, and the misses where it lies farthest out."""
    every = sorted(
        (
            _Example(float(ratio), name, entry, judge, which)
            for entry, judge in first_outings(name, results.trials, results.rule)
            for which, ratio in enumerate(judge.ratios(entry.sightings[name]))
        ),
        key=lambda each: each.ratio,
    )
    hits = [each for each in every if each.ratio <= 1]
    places = sorted({step * len(hits) // (_EXAMPLES + 1) for step in range(1, _EXAMPLES + 1) if hits})
    return [hits[place] for place in places], every[len(hits) :][::-1][:_EXAMPLES]


def _pictures(results: Results, examples: list[_Example]) -> dict[int, dict[str, Any]]:
    """By each example's identity. Their frames are read again, since no record keeps its pixels."""
    pictures = {}
    for data in (run.data for run in results.runs):
        own = [each for each in examples if each.entry.location.recording == str(data.path)]
        for frame in data.frames({each.entry.location.position for each in own}):
            for each in own:
                if each.entry.location.position == frame.location.position and frame.rgb.size:
                    pictures[id(each)] = _picture(each, frame.camera.undistort(frame.rgb))
    return pictures


def _picture(example: _Example, rgb: np.ndarray) -> dict[str, Any]:
    sighting, place = example.entry.sightings[example.name], example.entry.location
    estimate, poses = example.judge.estimates(sighting)[example.which], sighting.truths
    size = "The set has no known member."
    if estimate.pose and estimate.bounds:
        angles, distances = errors_modulo(poses, estimate.pose, estimate.purse.symmetries, estimate.center)
        size = (
            f"Error {math.degrees(angles[distances.argmin()]):.1f}°, {1000 * distances.min():.0f} mm; "
            f"bound {math.degrees(estimate.bounds.rotation):.1f}°, {1000 * estimate.bounds.center_translation:.0f} mm."
        )
    if estimate.guarantee.used_depth:
        size += f" Depth shows {estimate.hidden_share:.0%} of it hidden."
    elif fault := estimate.guarantee.depth_fault:
        size += f" By colour alone, as {fault}."
    samples = estimate.purse.sample(60, np.random.default_rng(0))
    return {
        "url": data_url(draw_sets(rgb, estimate.purse, samples, poses, "pose samples"), quality=80),
        "where": f"{Path(place.recording).name}{f', scene {place.scene}' if place.scene else ''}, frame {place.image}",
        "facts": f"{size} The truth lies at {example.ratio:.2g} times the set's reach.",
    }
