"""Coverage, answer rate, accuracy and set size, on frames that did not set the threshold."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from purse_ros.bundle import Bundle
from purse_ros.calibrating.calibrate import calibration_distances
from purse_ros.calibrating.records import PUBLISHED, Record, Sighting
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.drift import FeatureLimits
from purse_ros.conformal.rule import Guarantee, Rule
from purse_ros.conformal.scores import Terms
from purse_ros.estimate import Estimate
from purse_ros.estimator import conformalize
from purse_ros.evaluation.splits import default_unit, groups_of
from purse_ros.geometry import Pose, Verdict
from purse_ros.geometry.camera import project
from purse_ros.geometry.symmetry import copies, errors_of_copies
from purse_ros.objects.model import ObjectModel
from purse_ros.support.progress import progress

RECALL_PIXELS = 5.0
_CALIBRATION_SHARE = 2 / 3

Trial = tuple[Calibration | None, list[Record]]
"""A calibration, and the frames that report on it. With none, the sets are those that a node published."""


@dataclass(frozen=True)
class Grasp:
    """A grasp works if the object is this close to the estimate."""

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
    # for each set
    void_reason: list[str] = field(default_factory=list)  # empty where the promise is in force
    graspable: list[bool] = field(default_factory=list)
    # for each graspable set
    selected_miss: list[bool] = field(default_factory=list)
    failed_grasp: list[bool] = field(default_factory=list)

    def figures(self) -> dict[str, float]:
        """Medians of errors and bounds, and means of the rest; NaN where nothing was seen."""
        figures = {
            name: float((np.median if name.endswith(("error", "bound")) else np.mean)(values))
            if values
            else np.nan
            for name, values in vars(self).items()
            if name not in ("scored", "shown", "void_reason")
        }
        figures["in_force"] = (
            float(np.mean([not each for each in self.void_reason])) if self.void_reason else np.nan
        )
        figures["frames_shown"] = len(self.shown)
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
    thresholds: Terms
    guarantee: Guarantee | None
    calibration: Calibration | None = None  # a stored one, which frames may be unlike
    limits: FeatureLimits | None = None

    @classmethod
    def of(cls, name: str, calibration: Calibration | None, rule: Rule) -> "Judge":
        if calibration is None:
            return cls(PUBLISHED, Terms(ratio=np.ones(1)), None)
        rows = calibration.of(name, rule.score)
        judge = cls(rule.score, rule.thresholds(name, rows), rule.guarantee(rows))
        if not calibration.cameras:  # A split is made of the very frames that it is tested on.
            return judge
        return judge._replace(calibration=calibration, limits=FeatureLimits(name, calibration.drift_features))

    def void_reasons(self, entry: Record, sighting: Sighting) -> list[str]:
        """For each set, why the node would promise nothing; empty where it would."""
        sets: list[Any] = sighting.predictions
        if self.guarantee is None:
            return [each.guarantee.void_reason for each in sets]
        shared = self.guarantee.void_reason or (
            self.calibration.void_reason(entry.camera, entry.simulated) if self.calibration else ""
        )
        return [shared or (self.limits.void_reason(each.features) if self.limits else "") for each in sets]

    def ratios(self, sighting: Sighting) -> np.ndarray:
        """For each set, how far out the truth lies. It is at most 1 where the set holds it."""
        return sighting.distances[self.score].ratio_to(self.thresholds) if sighting.distances else np.zeros(0)

    def estimates(self, sighting: Sighting) -> list[Estimate]:
        sets: list[Any] = sighting.predictions
        if self.guarantee is None:  # A copy, since a set keeps what its queries work out.
            return [replace(each, purse=copy.copy(each.purse)) for each in sets]
        return [conformalize(each, self.score, self.thresholds, self.guarantee, 100) for each in sets]

    def guarantees(self, sightings: list[Sighting]) -> list[Guarantee]:
        sets: list[Any] = [each for sighting in sightings for each in sighting.predictions]
        return [self.guarantee] if self.guarantee else [each.guarantee for each in sets]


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
        trials.append((Calibration(bundle.fingerprint, "", False, [], [], distances), held_out))
    return trials


def first_outings(name: str, trials: list[Trial], rule: Rule) -> Iterator[tuple[Record, Judge]]:
    """Each frame that has a set of the object, with the judge of the first trial in which it reports."""
    seen = set[str]()
    for calibration, held_out in trials:
        new = [entry for entry in held_out if entry.digest not in seen and entry.sightings[name].predictions]
        if new and (calibration is None or calibration.of(name, rule.score).rows):
            judge = Judge.of(name, calibration, rule)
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
    every = {entry.digest: entry.sightings[model.name] for _, held_out in trials for entry in held_out}
    shares = [share for sighting in every.values() for share in sighting.visible_shares if share >= 0]
    occluded = np.quantile(shares, 0.25) if shares else np.nan
    tally.shown = [digest for digest, sighting in every.items() if sighting.truths.size]
    for sighting in every.values():
        if sighting.counted and not sighting.truths.size:
            tally.ghost.append(bool(sighting.predictions))
    for number, (calibration, held_out) in enumerate(trials):
        entries = [entry for entry in held_out if entry.sightings[model.name].truths.size]
        sightings = [entry.sightings[model.name] for entry in entries]
        if not any(sighting.predictions for sighting in sightings):
            for sighting in sightings if number < measured else []:
                _measure_instances(tally, model, sighting, [])
            continue
        judge = Judge.of(model.name, calibration, rule)
        for guarantee in judge.guarantees(sightings):
            if guarantee.coverage is not None and guarantee.coverage_lower_limit is not None:
                tally.promised.append(guarantee.coverage)
                tally.lower_limit.append(guarantee.coverage_lower_limit)
        for entry, sighting in progress(
            zip(entries, sightings, strict=True), model.name, "frame", len(entries)
        ):
            if sighting.predictions:
                tally.covered.append(float(np.mean(judge.ratios(sighting) <= 1)))
                tally.void_reason += judge.void_reasons(entry, sighting)
                tally.scored.append((model.name, entry))
                if sighting.visible_shares.max() <= occluded:
                    tally.covered_occluded.append(tally.covered[-1])
            if number < measured:
                estimates = judge.estimates(sighting)
                _measure_instances(tally, model, sighting, estimates)
                _measure_grasps(tally, model, sighting, estimates, grasp)
    return tally


def _measure_instances(
    tally: Tally, model: ObjectModel, sighting: Sighting, estimates: list[Estimate]
) -> None:
    """Each estimate answers for one instance at most, the closest pairs first."""
    outcomes = np.full((sighting.truths.size, 6), np.inf)
    pairs = [
        (_compare(model, truth, estimate), instance, number)
        for instance, truth in enumerate(sighting.truths.unstack())
        for number, estimate in enumerate(estimates)
        if estimate.is_informative
    ]
    while pairs:
        outcome, instance, number = min(pairs)
        outcomes[instance] = outcome
        pairs = [pair for pair in pairs if pair[1] != instance and pair[2] != number]
    tally.answered += np.isfinite(outcomes[:, -1]).tolist()
    tally.recalled += (outcomes[:, 0] < RECALL_PIXELS).tolist()
    tally.recalled_without_symmetry += (outcomes[:, 1] < RECALL_PIXELS).tolist()
    sizes = (tally.rotation_error, tally.translation_error, tally.rotation_bound, tally.translation_bound)
    for values, column in zip(sizes, outcomes[:, 2:].T, strict=True):
        values += column.tolist()


def _compare(model: ObjectModel, truth: Pose, estimate: Estimate) -> tuple[float, ...]:
    """The reprojection error with and without symmetry, the pose errors, and their bounds."""
    assert estimate.pose is not None
    assert estimate.bounds is not None
    poses, matrix = copies(truth, model.symmetry.transforms), estimate.purse.camera_matrix
    seen = project(model.surface, *estimate.pose, matrix)
    with np.errstate(invalid="ignore"):  # Points behind the camera are at infinity.
        gaps = np.linalg.norm(project(model.surface, *poses, matrix) - seen, axis=-1)
    pixels = np.nan_to_num(gaps.mean(axis=1), nan=np.inf)
    angles, distances = errors_of_copies(truth, estimate.pose, model.symmetry.transforms)
    best = angles.argmin()
    return (
        pixels.min(),
        pixels[0],
        angles[best],
        distances[best],
        estimate.bounds.rotation,
        estimate.bounds.translation,
    )


def _measure_grasps(
    tally: Tally, model: ObjectModel, sighting: Sighting, estimates: list[Estimate], grasp: Grasp
) -> None:
    """A planner that looks again until the set is small enough acts on a selection of the sets."""
    truths = sighting.truths
    for estimate in estimates:
        graspable = (
            estimate.pose is not None
            and estimate.within(*estimate.pose, grasp.angle, grasp.distance).verdict is Verdict.HOLDS
        )
        tally.graspable.append(graspable)
        if graspable and estimate.pose:
            angles, distances = errors_of_copies(truths, estimate.pose, model.symmetry.transforms)
            tally.selected_miss.append(not estimate.contains(*truths).any())
            tally.failed_grasp.append(not ((angles <= grasp.angle) & (distances <= grasp.distance)).any())
