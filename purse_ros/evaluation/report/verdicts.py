"""Can I rely on it, and can I grasp with it? For each object, and for all."""

import math
from collections.abc import Callable, Iterable
from enum import Enum
from typing import NamedTuple, TypeVar

from purse_ros.evaluation.metrics import frames_needed, interval
from purse_ros.evaluation.report.summary import MOSTLY, Rate, Summary
from purse_ros.evaluation.results import LEAST_IN_FORCE

WIDEST_DOUBT = 0.15  # The interval must rule out a coverage this far under the promise.
_RARELY = 0.2  # of instances within a grasp's tolerance
_MOST_NAMES = 4


class Finding(Enum):
    """A style, a word for the table, and a headline."""

    def __init__(self, style: str, word: str, headline: str) -> None:
        self.style, self.word, self.headline = style, word, headline


class Reliance(Finding):
    """The gravest first."""

    BROKEN = "bad", "broken", "No: the promise did not hold"
    VOID = "bad", "not in force", "No: the promise is not in force"
    UNPROMISED = "open", "none made", "No: nothing is promised"
    LOW = "open", "low", "Doubtful: coverage is under the promise"
    UNTESTED = "open", "not tested", "Not tested yet"
    UNMEASURED = "open", "not measured", "Not known: no coverage was measured"
    FEW_FRAMES = "open", "too few frames", "Not known: too few distinct frames"
    HELD = "good", "held", "Yes, on frames like these"


class Grasping(Finding):
    """The gravest first."""

    UNRELIABLE = "bad", "no", "No: the bounds cannot be relied on"
    FAILS = "bad", "unsafe", "No: too many accepted grasps would fail"
    RARELY = "bad", "rarely", "Rarely"
    SOMETIMES = "open", "sometimes", "Only some of the time"
    DOUBTFUL = "open", "doubtful", "Doubtful: accepted grasps failed too often in these frames"
    UNMEASURED = "open", "not measured", "Not known: no frame shows it"
    UNPROVEN = "open", "probably", "Probably, but these frames do not prove it"
    YES = "good", "yes", "Yes"


_Kind = TypeVar("_Kind", bound=Finding)


class Answer(NamedTuple):
    style: str
    headline: str
    details: str


def reliance(summary: Summary) -> Reliance:
    figures = summary.figures
    if math.isnan(figures["covered"]):
        return Reliance.UNMEASURED
    if math.isnan(figures["promised"]):
        return Reliance.UNPROMISED
    if figures["in_force"] < LEAST_IN_FORCE:
        return Reliance.VOID
    if figures["covered_high"] < figures["lower_limit"]:
        return Reliance.BROKEN
    if figures["covered_high"] < figures["promised"]:
        return Reliance.LOW
    if summary.results.is_resplit:
        return Reliance.UNTESTED
    if figures["covered_low"] < figures["promised"] - WIDEST_DOUBT:
        return Reliance.FEW_FRAMES
    return Reliance.HELD


def grasping(summary: Summary) -> Grasping:
    promise, share, failed = reliance(summary), summary.graspable.share, summary.failed_grasps
    allowed = 1 - summary.figures["promised"]
    if promise in (Reliance.BROKEN, Reliance.VOID, Reliance.UNPROMISED):
        return Grasping.UNRELIABLE
    if math.isnan(share):
        return Grasping.UNMEASURED
    if interval(failed.share, failed.total)[0] > allowed:
        return Grasping.FAILS
    if share < MOSTLY:
        return Grasping.RARELY if share < _RARELY else Grasping.SOMETIMES
    if failed.share > allowed and not math.isclose(failed.share, allowed):
        return Grasping.DOUBTFUL
    is_shown = promise is Reliance.HELD and summary.graspable.total >= frames_needed(MOSTLY)
    return Grasping.YES if is_shown else Grasping.UNPROVEN


def reliance_answer(summaries: list[Summary]) -> Answer:
    finding, concerned, headline = _gravest(summaries, reliance)
    measured = [each for each in concerned if each.covered.total]
    if not measured:
        return Answer(finding.style, headline, "No frame both shows the object and has a set for it.")
    worst = min(
        measured, key=lambda each: each.figures["in_force" if finding is Reliance.VOID else "covered"]
    )
    figures = worst.figures
    promised = "" if finding is Reliance.UNPROMISED else f", against a promise of {figures['promised']:.0%}"
    whose = f"Lowest is {worst.name}, whose" if len(measured) > 1 else f"{worst.name}'s"
    coverage = f"{whose} sets held the label in {worst.covered.of('frames')}{promised}."
    meaning = {
        Reliance.BROKEN: "That is lower than chance explains.",
        Reliance.VOID: f"The promise was in force for only {figures['in_force']:.1%} of them.",
        Reliance.UNPROMISED: "Keypoints that are calibrated alone promise nothing together.",
        Reliance.LOW: "One calibration of this size can be so low by chance.",
        Reliance.UNTESTED: "But that is a mean over splits of these frames, and tests no stored calibration.",
        Reliance.FEW_FRAMES: f"The true rate may be as low as {figures['covered_low']:.0%}.",
        Reliance.HELD: f"That is consistent with the promise, and rules out a rate under {figures['covered_low']:.0%}.",
    }
    held = [each for each in summaries if reliance(each) is Reliance.HELD]
    others = f" It held for {listed(held)}." if held and finding is not Reliance.HELD else ""
    renders = " These frames are renders, and say nothing about a real camera." if worst.is_rendered else ""
    return Answer(finding.style, headline, f"{coverage} {meaning[finding]}{others}{renders}")


def grasp_answer(summaries: list[Summary]) -> Answer:
    """Its figures are those of the objects that the headline names."""
    finding, concerned, headline = _gravest(summaries, grasping)
    grasp, graspable = summaries[0].results.grasp, Rate.pooled([each.graspable for each in concerned])
    failed, facts = Rate.pooled([each.failed_grasps for each in concerned]), []
    if graspable.total:
        tolerance = f"{math.degrees(grasp.angle):g}° and {1000 * grasp.distance:g} mm"
        facts.append(f"{graspable.of('instances')} had a set within {tolerance} (--grasp).")
    if failed.total:
        facts.append(f"The label was outside that tolerance in {failed.of('such sets')}.")
    return Answer(finding.style, headline, " ".join(facts))


def weakest(summaries: list[Summary]) -> str:
    """Which object can be grasped least often, and why. It is empty where each mostly can."""
    short = [each for each in summaries if each.main_obstacle]
    if not short:
        return ""
    worst = min(short, key=lambda each: each.graspable.share)
    why, rate = next(iter(worst.obstacles.items()))
    which = f"Worst is {worst.name}, at {worst.graspable.share:.0%}. Its" if len(summaries) > 1 else "The"
    return f"{which} main obstacle: {why}, in {rate.of('instances')}."


def listed(summaries: Iterable[Summary]) -> str:
    names = [each.name for each in summaries]
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _gravest(summaries: list[Summary], judge: Callable[[Summary], _Kind]) -> tuple[_Kind, list[Summary], str]:
    """The finding, the objects that have it, and its headline."""
    findings = [judge(each) for each in summaries]
    finding = next(each for each in type(findings[0]) if each in findings)
    concerned = [each for each, own in zip(summaries, findings, strict=True) if own is finding]
    scope = f" ({listed(concerned)})" if len(concerned) < len(summaries) else ""
    return finding, concerned, finding.headline + scope
