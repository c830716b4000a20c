"""The figures of fused sets. Each group of held-out views goes through a fresh `Scene`, and its last frame reports."""

from dataclasses import dataclass, replace

import numpy as np

from purse_ros.calibrating.groups import (
    calibrate_groups,
    disjoint_groups,
    scenes_showing,
    tracked,
    truths_in_fixed_frame,
)
from purse_ros.calibrating.records import Record
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.scores import LabelError
from purse_ros.evaluation.metrics import Grasp, Tally, Trial, measure_sets
from purse_ros.fusion.group_calibration import GroupCalibration
from purse_ros.fusion.promise import FusedPromise
from purse_ros.fusion.scene import Fused, Scene
from purse_ros.fusion.views import CameraError
from purse_ros.objects.model import ObjectModel
from purse_ros.support.progress import progress

FUSED_SPLITS = 40


@dataclass(frozen=True)
class FusedEvaluation:
    records: list[Record]
    label_errors: dict[str, LabelError]
    views: int
    error: CameraError
    stored: GroupCalibration | None  # None where each split calibrates its own groups

    def __post_init__(self) -> None:
        if not any(entry.camera_pose for entry in self.records):
            raise ValueError(
                "--views needs camera poses: a bag's TF from a fixed frame, or a BOP folder's cam_R_w2c and cam_t_w2c."
            )

    def tally(
        self, model: ObjectModel, trials: list[Trial], rule: Rule, grasp: Grasp, measured: int
    ) -> Tally:
        """As `metrics.evaluate`, with a group where that has a frame."""
        tally, rng, counts = Tally(), np.random.default_rng(0), []
        for number, trial in enumerate(progress(trials, model.name, "split")):
            scenes = scenes_showing(model, trial.held_out)
            if not (
                groups := [
                    each for scene in scenes for each in disjoint_groups(model, scene, self.views, rng)
                ]
            ):
                continue
            promise = self._promise(model, trial, rule, rng)
            for group in groups:
                self._report(tally, model, group, self._fuse(model, group, promise), grasp, number < measured)
            counts.append(len(groups) / sum(map(len, scenes)))
        if not counts:
            raise ValueError(
                f"no scene that reports shows {model.name} from {self.views} distinct directions. "
                "Add frames, lower --views, or leave it out with --only."
            )
        # Splits draw their groups from the same frames, which make only so many that are independent.
        frames = {
            entry.digest
            for trial in trials
            for each in scenes_showing(model, trial.held_out)
            for entry in each
        }
        tally.shown = sorted(frames)[: round(len(frames) * np.mean(counts))]
        instances = {entry.digest: entry.sightings[model.name].truths.size for entry in self.records}
        tally.instances = [instances[digest] for digest in tally.shown]
        tally.scored = list({entry.digest: (name, entry) for name, entry in tally.scored}.values())[
            : len(tally.shown)
        ]
        return tally

    def _promise(
        self, model: ObjectModel, trial: Trial, rule: Rule, rng: np.random.Generator
    ) -> FusedPromise:
        assert trial.calibration
        held_out = {entry.digest for entry in trial.held_out}
        used = [entry for entry in self.records if entry.digest not in held_out]
        groups = self.stored or calibrate_groups(
            [model], used, rule.score, self.label_errors, rng, [self.views]
        )
        return FusedPromise.of(model.name, rule, self.views, trial.calibration, trial.colour, groups)

    def _fuse(self, model: ObjectModel, group: list[Record], promise: FusedPromise) -> list[Fused]:
        last, calibration = group[-1], promise.shared[1].calibration
        scene = Scene(lambda _: promise, self.error)
        *_, sets = ([scene.add(*each) for each in frame] for frame in tracked(model, group))
        # A split is made of the very frames that it is tested on.
        reason = (
            calibration.void_reason(last.camera, last.simulated, last.source) if calibration.cameras else ""
        )
        return [replace(each, guarantee=each.guarantee.voided(reason)) for each in sets]

    @staticmethod
    def _report(
        tally: Tally, model: ObjectModel, group: list[Record], sets: list[Fused], grasp: Grasp, measured: bool
    ) -> None:
        last = group[-1]
        truths = truths_in_fixed_frame(model, last)
        if sets:
            tally.covered.append(float(np.mean([each.purse.contains(*truths).any() for each in sets])))
            tally.scored.append((model.name, last))
            tally.add_guarantees(each.guarantee for each in sets)
        if measured:
            estimates = [each.estimate(0) for each in sets]
            measure_sets(tally, model, last, estimates, grasp, last.camera_pose)
