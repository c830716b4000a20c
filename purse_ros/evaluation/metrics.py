"""Coverage, answer rate, accuracy and set size, on frames that did not set the threshold."""

import copy
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from purse_ros.bundle import Bundle
from purse_ros.calibrating.calibrate import calibration_distances
from purse_ros.calibrating.records import PUBLISHED, Record, Sighting
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.promise import Promise
from purse_ros.conformal.rule import Guarantee, Rule
from purse_ros.conformal.scores import Terms
from purse_ros.estimate import Estimate
from purse_ros.estimator import conformalize
from purse_ros.evaluation.bop_recall import bop_recalls
from purse_ros.evaluation.splits import default_unit, groups_of
from purse_ros.geometry import Pose, Verdict
from purse_ros.geometry.camera import project
from purse_ros.geometry.symmetry import copies, errors_of_copies
from purse_ros.objects.model import ObjectModel
from purse_ros.support.progress import progress

RECALL_PIXELS = 5.0
_CALIBRATION_SHARE = 2 / 3
_MOSTLY_HIDDEN = 0.5  # a visible share under this

# Why an instance has no answer
HIDDEN, NOT_FOUND, TOO_WIDE, EMPTY = "mostly hidden", "not found", "set too wide", "set empty"


class Trial(NamedTuple):
    """A calibration, and the frames that report on it. With none, the sets are those that a node published."""

    calibration: Calibration | None
    held_out: list[Record]
    colour: Calibration | None = None  # that stands beside a stored calibration with depth


@dataclass(frozen=True)
class Grasp:
    """A grasp works if the object's centre is this close to the estimate's."""

    angle: float
    distance: float


@dataclass
class Tally:
    """One object's outcomes, over every trial."""

    promised: list[float] = field(default_factory=list)
    lower_limit: list[float] = field(default_factory=list)
    # for each frame that shows the object and has a set: the share of its sets that hold a true pose
    covered: list[float] = field(default_factory=list)
    scored: list[tuple[str, Record]] = field(default_factory=list)  # the object and the frame of each
    covered_occluded: list[float] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)  # each distinct frame that shows the object
    instances: list[int] = field(default_factory=list)  # how many each of those shows
    # for each frame without the object
    ghost: list[bool] = field(default_factory=list)
    # for each labelled instance; one with no informative set is a miss, with infinite errors and bounds
    answered: list[bool] = field(default_factory=list)
    recalled: list[bool] = field(default_factory=list)
    recalled_without_symmetry: list[bool] = field(default_factory=list)
    rotation_error: list[float] = field(default_factory=list)
    translation_error: list[float] = field(default_factory=list)
    rotation_bound: list[float] = field(default_factory=list)
    translation_bound: list[float] = field(default_factory=list)
    center_error: list[float] = field(default_factory=list)
    center_bound: list[float] = field(default_factory=list)
    graspable_instances: list[bool] = field(default_factory=list)
    unanswered_cause: list[str] = field(default_factory=list)  # empty where it is answered
    # for each instance that BOP counts: the share of BOP's thresholds at which it is found
    mssd_recall: list[float] = field(default_factory=list)
    mspd_recall: list[float] = field(default_factory=list)
    # for each set
    void_reason: list[str] = field(default_factory=list)  # empty where the promise is in force
    used_depth: list[bool] = field(default_factory=list)
    graspable: list[bool] = field(default_factory=list)
    # for each graspable set
    selected_miss: list[bool] = field(default_factory=list)
    failed_grasp: list[bool] = field(default_factory=list)

    def add_guarantees(self, guarantees: Iterable[Guarantee]) -> None:
        for guarantee in guarantees:
            self.void_reason.append(guarantee.void_reason)
            self.used_depth.append(guarantee.used_depth)
            if guarantee.coverage is not None and guarantee.coverage_lower_limit is not None:
                self.promised.append(guarantee.coverage)
                self.lower_limit.append(guarantee.coverage_lower_limit)

    def figures(self) -> dict[str, float]:
        """Medians of errors and bounds, and means of the rest; NaN where nothing was seen."""
        figures = {
            name: float((np.median if name.endswith(("error", "bound")) else np.mean)(values))
            if values
            else np.nan
            for name, values in vars(self).items()
            if name not in ("scored", "shown", "instances", "void_reason", "unanswered_cause")
        }
        figures["in_force"] = (
            float(np.mean([not each for each in self.void_reason])) if self.void_reason else np.nan
        )
        figures.update(
            frames_shown=len(self.shown), frames_absent=len(self.ghost), instances=sum(self.instances)
        )
        count = len({(name, entry.digest) for name, entry in self.scored})
        # Several objects in one frame are not independent, so pooled coverage gets no interval.
        low, high = interval(figures["covered"], count * (len({name for name, _ in self.scored}) == 1))
        return {**figures, "frames": count, "covered_low": low, "covered_high": high}

    @classmethod
    def pooled(cls, tallies: list["Tally"]) -> "Tally":
        return cls(
            *([value for tally in tallies for value in getattr(tally, part.name)] for part in fields(cls))
        )


def frames_needed(share: float) -> float:
    """The fewest frames in which success every time shows, with 95% confidence, a rate of at least `share`."""
    return math.inf if share >= 1 else math.ceil(math.log(0.05) / math.log(share)) if share > 0 else 1


def interval(share: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for a share of `count` independent frames."""
    if not count:
        return np.nan, np.nan
    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits, misses + 1, 0.025) if hits > 0 else 0.0
    return float(low), float(betaincinv(hits + 1, misses, 0.975) if misses > 0 else 1.0)


class Judge(NamedTuple):
    """One object's thresholds in one trial."""

    score: str
    promise: Promise | None  # None where the sets are those that a node published

    @classmethod
    def of(cls, name: str, trial: Trial, rule: Rule) -> "Judge":
        if trial.calibration is None:
            return cls(PUBLISHED, None)
        return cls(rule.score, Promise.of(name, rule, trial.calibration, trial.colour))

    def guarantees(self, entry: Record, sighting: Sighting) -> list[Guarantee]:
        """For each set, as the node would give it."""
        sets: list[Any] = sighting.predictions
        if self.promise is None:
            return [each.guarantee for each in sets]
        guarantees = []
        for each in sets:
            promise = self.promise.by(each.depth.used)
            if promise.calibration.cameras:
                reason = promise.calibration.void_reason(entry.camera, entry.simulated, entry.source)
                reason = reason or each.void_reason(promise.limits)
            else:  # A split is made of the very frames that it is tested on.
                reason = each.void_reason(None)
            guarantees.append(replace(promise.guarantee.voided(reason), used_depth=each.depth.used))
        return guarantees

    def ratios(self, sighting: Sighting) -> np.ndarray:
        """For each set, how far out the truth lies. It is at most 1 where the set holds it."""
        if not sighting.distances:
            return np.zeros(0)
        distances, sets = sighting.distances[self.score], list[Any](sighting.predictions)
        if self.promise is None:
            return distances.worst
        thresholds = [each.thresholds(self.score, self.promise.by(each.depth.used)) for each in sets]
        return distances.ratio_to(Terms.stack(thresholds))

    def estimates(self, sighting: Sighting) -> list[Estimate]:
        sets: list[Any] = sighting.predictions
        if self.promise is None:  # A copy, since a set keeps what its queries work out.
            return [replace(each, purse=copy.copy(each.purse)) for each in sets]
        pairs = ((each, self.promise.by(each.depth.used)) for each in sets)
        return [
            conformalize(each, self.score, each.thresholds(self.score, own), own.guarantee, 100)
            for each, own in pairs
        ]


def random_splits(
    bundle: Bundle, records: list[Record], count: int, rng: np.random.Generator, unit: str = ""
) -> list[Trial]:
    """Calibrations on two thirds of the frames, stretches or bags, each with the third that it did not see."""
    groups, trials = groups_of(records, unit or default_unit(records)), list[Trial]()
    for _ in range(count):
        shuffled = [groups[index] for index in rng.permutation(len(groups))]
        cut = int(_CALIBRATION_SHARE * len(groups))
        used, held_out = (
            [entry for group in side for entry in group] for side in (shuffled[:cut], shuffled[cut:])
        )
        distances = calibration_distances(bundle, used, rng)
        trials.append(Trial(Calibration(bundle.fingerprint, "", False, [], [], distances), held_out))
    return trials


def first_outings(name: str, trials: list[Trial], rule: Rule) -> Iterator[tuple[Record, Judge]]:
    """Each frame that has a set of the object, with the judge of the first trial in which it reports."""
    seen = set[str]()
    for trial in trials:
        calibration, held_out, colour = trial
        new = [entry for entry in held_out if entry.digest not in seen and entry.sightings[name].predictions]
        if new and (calibration is None or colour or calibration.of(name, rule.score).rows):
            judge = Judge.of(name, trial, rule)
            seen.update(entry.digest for entry in new)
            yield from ((entry, judge) for entry in new)


def evaluate(
    model: ObjectModel,
    trials: list[Trial],
    rule: Rule,
    grasp: Grasp,
    measured: int,
) -> Tally:
    """Coverage needs only the scores, and uses every trial. The sets are built in the first `measured` ones."""
    tally = Tally()
    every = {entry.digest: entry.sightings[model.name] for trial in trials for entry in trial.held_out}
    shares = [share for sighting in every.values() for share in sighting.visible_shares if share >= 0]
    occluded = np.quantile(shares, 0.25) if shares else np.nan
    tally.shown = [digest for digest, sighting in every.items() if sighting.truths.size]
    tally.instances = [every[digest].truths.size for digest in tally.shown]
    for sighting in every.values():
        if sighting.counted and not sighting.truths.size:
            tally.ghost.append(bool(sighting.predictions))
    for number, trial in enumerate(trials):
        entries = [entry for entry in trial.held_out if entry.sightings[model.name].truths.size]
        sightings = [entry.sightings[model.name] for entry in entries]
        if not any(sighting.predictions for sighting in sightings):
            for entry in entries if number < measured else []:
                measure_sets(tally, model, entry, [], grasp)
            continue
        judge = Judge.of(model.name, trial, rule)
        for entry, sighting in progress(
            zip(entries, sightings, strict=True), model.name, "frame", len(entries)
        ):
            if sighting.predictions:
                tally.covered.append(float(np.mean(judge.ratios(sighting) <= 1)))
                tally.add_guarantees(judge.guarantees(entry, sighting))
                tally.scored.append((model.name, entry))
                if sighting.visible_shares.max() <= occluded:
                    tally.covered_occluded.append(tally.covered[-1])
            if number < measured:
                measure_sets(tally, model, entry, judge.estimates(sighting), grasp)
    return tally


def measure_sets(
    tally: Tally,
    model: ObjectModel,
    entry: Record,
    estimates: list[Estimate],
    grasp: Grasp,
    camera_pose: Pose | None = None,
) -> None:
    """Each estimate answers for one instance at most, the closest pairs first. Fused sets come with a `camera_pose`."""
    sighting, camera, camera_pose = entry.sightings[model.name], entry.camera, camera_pose or Pose.identity()
    truths, into_camera = camera_pose @ sighting.truths, camera_pose.inverse()
    graspable = [_measure_grasp(tally, truths, each, grasp) for each in estimates]
    outcomes, is_graspable = np.full((truths.size, 8), np.inf), [False] * truths.size
    pairs = [
        (_compare(model, truth, estimate, camera.matrix, into_camera), instance, number)
        for instance, truth in enumerate(truths.unstack())
        for number, estimate in enumerate(estimates)
        if estimate.is_informative
    ]
    while pairs:
        outcome, instance, number = min(pairs)
        outcomes[instance], is_graspable[instance] = outcome, graspable[number]
        pairs = [pair for pair in pairs if pair[1] != instance and pair[2] != number]
    answered = np.isfinite(outcomes[:, -1])
    tally.answered += answered.tolist()
    tally.unanswered_cause += _unanswered_causes(sighting.visible_shares, answered, estimates)
    seen = [replace(each, pose=into_camera @ each.pose) for each in estimates if each.pose]
    by_mssd, by_mspd = bop_recalls(model, entry, seen)
    tally.mssd_recall += by_mssd.tolist()
    tally.mspd_recall += by_mspd.tolist()
    tally.recalled += (outcomes[:, 0] < RECALL_PIXELS).tolist()
    tally.recalled_without_symmetry += (outcomes[:, 1] < RECALL_PIXELS).tolist()
    tally.graspable_instances += is_graspable
    errors = tally.rotation_error, tally.translation_error, tally.center_error
    sizes = *errors, tally.rotation_bound, tally.translation_bound, tally.center_bound
    for values, column in zip(sizes, outcomes[:, 2:].T, strict=True):
        values += column.tolist()


def _unanswered_causes(
    visible_shares: np.ndarray, answered: np.ndarray, estimates: list[Estimate]
) -> list[str]:
    """The sets that are no answer are put down to the most visible instances that have none."""
    useless = [TOO_WIDE if each.bounds else EMPTY for each in estimates if not each.is_informative]
    causes = [""] * len(answered)
    for instance in np.argsort(-visible_shares):
        if not answered[instance]:
            is_hidden = visible_shares[instance] < _MOSTLY_HIDDEN
            causes[instance] = useless.pop() if useless else HIDDEN if is_hidden else NOT_FOUND
    return causes


def _compare(
    model: ObjectModel, truth: Pose, estimate: Estimate, matrix: np.ndarray, into_camera: Pose
) -> tuple[float, ...]:
    """The reprojection error with and without symmetry, the pose errors, and their bounds."""
    assert estimate.pose is not None
    assert estimate.bounds is not None
    poses = copies(truth, model.symmetry.transforms)
    seen = project(model.surface, *into_camera @ estimate.pose, matrix)
    with np.errstate(invalid="ignore"):  # Points behind the camera are at infinity.
        gaps = np.linalg.norm(project(model.surface, *into_camera @ poses, matrix) - seen, axis=-1)
    pixels = np.nan_to_num(gaps.mean(axis=1), nan=np.inf)
    angles, distances = errors_of_copies(truth, estimate.pose, model.symmetry.transforms)
    best = angles.argmin()
    return (
        pixels.min(),
        pixels[0],
        angles[best],
        distances[best],
        float(estimate.pose.gap_to(poses.at(best), model.center)[1]),
        estimate.bounds.rotation,
        estimate.bounds.translation,
        estimate.bounds.center_translation,
    )


def _measure_grasp(tally: Tally, truths: Pose, estimate: Estimate, grasp: Grasp) -> bool:
    """A planner that looks again until the set is small enough acts on a selection of the sets."""
    pose, center = estimate.pose, estimate.center
    answer = estimate.within(*pose, grasp.angle, grasp.distance, point=center) if pose else None
    tally.graspable.append(answer is not None and answer.verdict is Verdict.HOLDS)
    if tally.graspable[-1] and pose:
        angles, distances = errors_of_copies(truths, pose, estimate.purse.symmetries, center)
        tally.selected_miss.append(not estimate.contains(*truths).any())
        tally.failed_grasp.append(not ((angles <= grasp.angle) & (distances <= grasp.distance)).any())
    return tally.graspable[-1]
