"""What to do next, by what an evaluation found. What bears on the promise comes first."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from purse_ros.evaluation.metrics import EMPTY, HIDDEN, NOT_FOUND, TOO_WIDE, frames_needed, interval
from purse_ros.evaluation.report.outcomes import Outcome
from purse_ros.evaluation.report.summary import LOOSE_POSITION, LOOSE_ROTATION, Rate, Summary
from purse_ros.evaluation.report.verdicts import WIDEST_DOUBT, Grasping, Reliance, grasping, listed, reliance
from purse_ros.evaluation.results import LEAST_WITH_DEPTH, Results

_OFTEN = 0.15  # A cause that costs this share of an object's instances is worth acting on.
# A set this confident, whose label lies so many times its reach away, may have a wrong label.
_SURE, _FAR_OUT = 0.95, 1.25
_LEAST_TURNED, _TURNED_SHARE = 2, 0.03  # of an object's sets, to suspect a symmetry
_UNFIT = LOOSE_ROTATION, TOO_WIDE, EMPTY
_FEW_GHOSTS = 0.1
_FEW_CALIBRATION_FRAMES = 40  # With fewer, one or two bad frames set the threshold at ε = 0.1.


class Step(NamedTuple):
    action: str
    reason: str
    options: str = ""  # to type
    frames: tuple[Outcome, ...] = ()  # to look at


def advise(results: Results, summaries: list[Summary]) -> list[Step]:
    sources = (
        _on_the_promise,
        _on_failed_grasps,
        _on_symmetries,
        _on_labels,
        _on_calibration_size,
        _on_obstacles,
        _on_ghosts,
    )
    return [step for source in sources for step in source(results, summaries)]


def _on_the_promise(results: Results, summaries: list[Summary]) -> Iterator[Step]:
    by = {kind: [each for each in summaries if reliance(each) is kind] for kind in Reliance}
    if void := by[Reliance.VOID]:
        reasons = Counter(reason for each in void for reason in each.tally.void_reason if reason)
        yield Step(
            "Calibrate on frames like these",
            f"The promise was mostly withheld for this reason: {reasons.most_common(1)[0][0]}.",
            "purse calibrate",
        )
    if low := by[Reliance.BROKEN] + by[Reliance.LOW]:
        yield Step(
            "Calibrate again",
            f"Coverage is under the promise for {listed(low)}. If the labels are right, add frames like these.",
            "purse calibrate",
        )
    if by[Reliance.UNPROMISED]:
        yield Step("Calibrate the keypoints jointly", "Drop --per-keypoint, or lower epsilon.")
    if by[Reliance.UNTESTED]:
        count = _frames_to_tell(by[Reliance.UNTESTED])
        yield Step(
            "Record new frames",
            f"Evaluate a calibrated bundle on {count} or more distinct views that did not calibrate it.",
        )
    if few := by[Reliance.FEW_FRAMES]:
        least = min(each.covered.total for each in few)
        yield Step(
            "Record more frames",
            f"It takes about {_frames_to_tell(few)} distinct views with a set to tell. "
            f"For {listed(few)} there are {'as few as ' * (len(few) > 1)}{least}.",
        )
    if unseen := [each for each in summaries if not each.answered.total]:
        yield Step(f"Record frames that show {listed(unseen)}", "None of these does.")


def _frames_to_tell(summaries: list[Summary]) -> int:
    """About how many frames get past `FEW_FRAMES`, if coverage stays as measured and is no better than promised."""

    def needed(figures: dict[str, float]) -> int:
        floor = figures["promised"] - WIDEST_DOUBT
        share = min(figures["promised"], max(figures["covered"], floor + WIDEST_DOUBT / 2))
        counts = range(
            10 * (int(figures["frames"]) // 10 + 1) if figures["covered_low"] < floor else 10, 1000, 10
        )
        return next((count for count in counts if interval(share, count)[0] >= floor), counts.stop)

    return max(needed(each.figures) for each in summaries)


def _on_failed_grasps(_: Results, summaries: list[Summary]) -> Iterator[Step]:
    if unsafe := [each for each in summaries if grasping(each) in (Grasping.FAILS, Grasping.DOUBTFUL)]:
        rate = Rate.pooled([each.failed_grasps for each in unsafe])
        yield Step(
            "Look at the worst misses, and lower epsilon if their labels are right",
            f"For {listed(unsafe)}, {rate.of('sets')} that allow a grasp have the label out of tolerance.",
        )


def _on_symmetries(_: Results, summaries: list[Summary]) -> Iterator[Step]:
    for summary in summaries:
        turned = [each for each in summary.outcomes if each.is_turned]
        options = summary.model.near_symmetry_options
        if len(turned) >= (1 if options else max(_LEAST_TURNED, _TURNED_SHARE * len(summary.outcomes))):
            angle = math.degrees(sorted(each.errors[0] for each in turned)[len(turned) // 2])
            reason = f"{len(turned)} of {len(summary.outcomes)} estimates are in place, but about {angle:.0f}° off."
            if options:
                action = f"Declare this symmetry of {summary.name}, if either way round will do"
                words = [word for each in options for word in ("--symmetry", each)]
                yield Step(action, reason, shlex.join(["purse", "train", *words]))
            else:
                remedy = "If it looks the same that way round, declare that. If not, train on real frames."
                yield Step(f"Check {summary.name} for a symmetry", f"{reason} {remedy}")


def _on_labels(_: Results, summaries: list[Summary]) -> Iterator[Step]:
    """Only a miss by the keypoints is one that the eye can settle in a picture.

    A render's labels are exact unless they were set up wrongly, which shows in the coverage.
    """
    suspects = [
        each
        for summary in summaries
        if not summary.is_rendered or reliance(summary) in (Reliance.BROKEN, Reliance.LOW)
        for each in summary.examples.misses + summary.examples.ghosts
        if each.estimate.confidence >= _SURE
        and (each.is_ghost or (each.terms["keypoints"].max() > _FAR_OUT and not each.is_turned))
    ]
    if suspects:
        yield Step(
            "Check these labels",
            "A confident set misses its label, or has none. See which outline fits:",
            frames=tuple(sorted(suspects, key=lambda each: -each.estimate.confidence)[:3]),
        )


def _on_calibration_size(_: Results, summaries: list[Summary]) -> Iterator[Step]:
    sizes = {each: each.outcomes[0].estimate.guarantee.frames for each in summaries if each.outcomes}
    wide = [
        each
        for each, size in sizes.items()
        if size < _FEW_CALIBRATION_FRAMES
        and each.covered.share > each.figures["promised"]
        and any(_hindered([each], cause) for cause in (LOOSE_POSITION, LOOSE_ROTATION, TOO_WIDE))
    ]
    if wide:
        yield Step(
            "Calibrate on more frames",
            f"The sets of {listed(wide)} rest on at most {max(sizes[each] for each in wide)} frames, "
            "and may be wider than the promise needs.",
        )


def _on_obstacles(results: Results, summaries: list[Summary]) -> Iterator[Step]:
    """The remedy for the commonest obstacle comes first."""

    def cost(causes: tuple[str, ...]) -> float:
        return sum(rate.hits for each in summaries for why, rate in each.obstacles.items() if why in causes)

    remedies = {
        (LOOSE_POSITION,): _on_depth,
        (HIDDEN,): _on_occlusion,
        (NOT_FOUND,): _on_missed_objects,
        _UNFIT: _on_unfit_sets,
    }
    for causes in sorted(remedies, key=cost, reverse=True):
        yield from remedies[causes](results, summaries)


def _on_depth(results: Results, summaries: list[Summary]) -> Iterator[Step]:
    by_colour = [each for each in summaries if each.figures["used_depth"] < LEAST_WITH_DEPTH]
    if results.depth and by_colour:
        yield Step(
            "Check the depth images", f"Most sets of {listed(by_colour)} went by colour. See Data and method."
        )
    elif loose := _hindered(by_colour, LOOSE_POSITION):
        yield Step("Add depth", f"Position is too loose to grasp {loose}.", "purse calibrate --depth")


def _on_occlusion(_: Results, summaries: list[Summary]) -> Iterator[Step]:
    if hidden := _hindered(summaries, HIDDEN):
        yield Step("Get a clearer view", f"Occlusion leaves no set {hidden}.")


def _on_missed_objects(results: Results, summaries: list[Summary]) -> Iterator[Step]:
    if missed := _hindered(summaries, NOT_FOUND):
        reason = f"There is no set {missed}."
        if results.bundle.is_external:
            yield Step("Check that the other estimator gives poses, and in time", reason)
        else:
            yield Step("Train on real frames, if it was in plain sight", reason, "purse train --real")


def _on_unfit_sets(_: Results, summaries: list[Summary]) -> Iterator[Step]:
    if loose := _hindered(summaries, *_UNFIT):
        yield Step(
            "Fuse several views, or move closer",
            f"Rotation is too loose, or the set too wide or empty, {loose}.",
            "purse evaluate --views 3",
        )


def _hindered(summaries: list[Summary], *causes: str) -> str:
    """How often, and for which objects, as the end of a sentence; empty if these causes matter for none."""
    rates = {
        each: each.answered._replace(
            share=sum(rate.share for why, rate in each.obstacles.items() if why in causes)
        )
        for each in summaries
    }
    often = sorted(
        (each for each in summaries if rates[each].share >= _OFTEN or each.main_obstacle in causes),
        key=lambda each: -rates[each].share,
    )
    return (
        f"in {Rate.pooled([rates[each] for each in often]).of('instances')} of {listed(often)}"
        if often
        else ""
    )


def _on_ghosts(_: Results, summaries: list[Summary]) -> Iterator[Step]:
    needed = frames_needed(1 - _FEW_GHOSTS)
    if haunted := [
        each for each in summaries if each.ghosts.total >= needed and each.ghosts.share > _FEW_GHOSTS
    ]:
        rate = Rate.pooled([each.ghosts for each in haunted])
        yield Step(
            "Raise min_confidence, or add depth",
            f"{rate.of('frames')} without {listed(haunted)} had a set for it.",
        )
    if few := [each for each in summaries if each.ghosts.total < needed]:
        yield Step(
            "Record the scene without the objects",
            f"Under {needed} frames lack {listed(few)}, too few to tell how often ghosts appear.",
            "purse label --absent",
        )
