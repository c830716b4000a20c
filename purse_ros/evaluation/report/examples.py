"""The frames that the report shows, with their pictures and captions."""

import math
from typing import NamedTuple

import numpy as np

from purse_ros.calibrating.runs import Run
from purse_ros.evaluation.picture import draw_keypoint_sets, draw_poses, framing
from purse_ros.evaluation.report.outcomes import Outcome
from purse_ros.support.pictures import data_url

_EXAMPLES = 3  # of each kind, for each object
_SIDE = 600  # of a picture, in pixels
_TERM_NAMES = {
    "keypoints": "keypoints",
    "rotation": "rotation",
    "translation": "position",
    "across": "position across the line of sight",
}


class Examples(NamedTuple):
    misses: list[Outcome]  # those whose label lies farthest out
    ghosts: list[Outcome]  # the most confident
    typical: list[Outcome]  # answers that hold the label, at the quartiles of their error


class Illustration(NamedTuple):
    anchor: str
    poses: str  # a data URL
    keypoints: str  # another
    title: str
    facts: str
    terms: dict[str, float]  # the label's distance in each, over what the set allows


def choose_examples(outcomes: list[Outcome]) -> Examples:
    misses = sorted((each for each in outcomes if each.is_miss), key=lambda each: -each.ratio)
    ghosts = sorted((each for each in outcomes if each.is_ghost), key=lambda each: -each.estimate.confidence)
    hits = [each for each in outcomes if each.ratio <= 1 and each.estimate.is_informative]
    hits.sort(key=lambda each: each.errors[1])
    places = sorted({step * len(hits) // (_EXAMPLES + 1) for step in range(1, _EXAMPLES + 1) if hits})
    return Examples(misses[:_EXAMPLES], ghosts[:_EXAMPLES], [hits[place] for place in places])


def illustrate(runs: list[Run], outcomes: list[Outcome]) -> dict[Outcome, Illustration]:
    """Their frames are read again, since no record keeps its pixels. A bag with no images gives none."""
    found = dict[Outcome, Illustration]()
    for data in (run.data for run in runs):
        own = [each for each in outcomes if each.entry.location.recording == str(data.path)]
        for frame in data.frames({each.entry.location.position for each in own}):
            for each in own:
                if each.entry.location.position == frame.location.position and frame.rgb.size:
                    found[each] = _illustration(
                        each, frame.camera.undistort(frame.rgb), f"picture-{len(found) + 1}"
                    )
    return found


def _illustration(outcome: Outcome, rgb: np.ndarray, anchor: str) -> Illustration:
    estimate, camera, truth = outcome.estimate, outcome.entry.camera, outcome.truth
    terms = {} if outcome.is_ghost else outcome.terms
    view = framing(estimate.purse, truth, rgb, _SIDE)
    failed = terms.get("keypoints", np.zeros(len(estimate.purse.points))) > 1
    pictures = (
        draw_poses(rgb, camera, view, _SIDE, estimate.model, truth, outcome.pose),
        draw_keypoint_sets(rgb, view, _SIDE, estimate.purse, truth, failed),
    )
    ratios = {_TERM_NAMES[term]: float(values.max()) for term, values in terms.items()}
    poses, keypoints = (data_url(each, quality=75) for each in pictures)
    return Illustration(anchor, poses, keypoints, _title(outcome, ratios), _facts(outcome), ratios)


def _title(outcome: Outcome, ratios: dict[str, float]) -> str:
    if outcome.is_ghost:
        return "Ghost: no label here"
    angle, distance = outcome.errors
    error = f", {math.degrees(angle):.0f}° and {1000 * distance:.0f} mm off" if outcome.pose else ""
    return f"Missed by {max(ratios, key=ratios.__getitem__)}{error}" if outcome.is_miss else f"Hit{error}"


def _facts(outcome: Outcome) -> str:
    estimate, facts = outcome.estimate, ["The set has no known member."]
    if bounds := estimate.bounds:
        facts = [f"Bound {math.degrees(bounds.rotation):.1f}°, {1000 * bounds.center_translation:.0f} mm."]
    facts.append(f"Confidence {estimate.confidence:.2f}.")
    if estimate.guarantee.used_depth:
        facts.append(f"Depth shows {estimate.hidden_share:.0%} of it hidden.")
    elif fault := estimate.guarantee.depth_fault:
        facts.append(f"By colour alone, as {fault}.")
    return " ".join(facts)
