"""An estimator for a stream of frames, which notices when they stop being like the calibration's."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import tee
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from purse_ros.conformal.calibration import Guarantee
from purse_ros.conformal.drift import DriftAlarm
from purse_ros.conformal.online import next_growth
from purse_ros.conformal.thresholds import coverage_quantile, rank
from purse_ros.estimate import Estimate
from purse_ros.estimator import Estimator
from purse_ros.geometry import Camera
from purse_ros.geometry.poses import Pose
from purse_ros.monitor.features import drift_features
from purse_ros.monitor.novelty import Novelty
from purse_ros.perception.prediction import Prediction

_UNLUCKY_CALIBRATIONS = 1e-5  # the share whose miss rate is above what the alarm allows


class _Made(NamedTuple):
    """What a late label needs to know of the moment when a set was made."""

    labelled: int
    growth: float
    alarm: DriftAlarm | None  # that took this as a distinct view


class Monitor:
    """`false_alarms` is the drift alarm's rate an hour; zero turns it off.

    While one thread gives it frames, another may call `learn` or `reset`, or set `estimator`.
    """

    def __init__(self, estimator: Estimator, false_alarms: float = 1e-4) -> None:
        self.estimator, self.false_alarms = estimator, false_alarms
        self.growth = {
            model.name: 1.0 for model in estimator.bundle.objects
        }  # of each threshold, from labels
        self.labelled: Counter[str] = Counter()
        self.missed = dict.fromkeys(self.growth, 0.0)
        self._made: WeakKeyDictionary[Estimate, _Made] = WeakKeyDictionary()
        self.reset()

    def reset(self) -> None:
        """Put the promise back in force, and forget every view since calibration. What labels taught stays."""
        events = [f"{name}/{event}" for name in self.growth for event in ("empty", "missed")]
        signs = self.estimator.calibration.signs
        self.alarm = DriftAlarm(signs, events, self.false_alarms) if self.false_alarms else None
        self._novelty, self.views = Novelty(), 0

    @property
    def void_reason(self) -> str:
        cause = self.alarm.cause if self.alarm else ""
        return cause and f"the drift alarm rang on {cause}: the frames are not like the calibration's"

    def __call__(self, rgb: np.ndarray, camera: Camera) -> list[Estimate]:
        return self.begin(rgb, camera, self.estimator.predict(rgb, camera))()

    def begin(
        self, rgb: np.ndarray, camera: Camera, predictions: Iterable[Prediction]
    ) -> Callable[[], list[Estimate]]:
        """Wait for the predictions. The result waits for their sets, and frames must call it in their order."""
        estimator, alarm, growth = self.estimator, self.alarm, dict(self.growth)
        coming, kept = tee(predictions)
        sets, seen = estimator.estimates(coming, camera, growth), list(kept)

        def finish() -> list[Estimate]:
            new: set[str] = set()
            if alarm and seen and not (alarm.cause or estimator.void_reason(camera)):
                new = self._watch(alarm, rgb, seen)
            estimates = list(sets)
            for name in sorted(new):
                assert alarm
                own = [each for each in estimates if each.name == name]
                chance = self._most_misses(own[0].guarantee)
                alarm.see_event(f"{name}/empty", all(each.empty for each in own), chance)
            estimates = [replace(each, guarantee=self.qualified(each.guarantee)) for each in estimates]
            for each in estimates:
                self._made[each] = _Made(
                    self.labelled[each.name], growth[each.name], alarm if each.name in new else None
                )
            return estimates

        return finish

    def qualified(self, guarantee: Guarantee) -> Guarantee:
        return replace(guarantee, void_reason=guarantee.void_reason or self.void_reason)

    def _watch(self, alarm: DriftAlarm, rgb: np.ndarray, predictions: list[Prediction]) -> set[str]:
        """The objects that are seen anew. The alarm is shown them, and the whole frame if they are half of all."""
        if not (new := self._novelty.new_objects(rgb, predictions)):
            return new
        self.views += 1
        owners = new | {""} if 2 * len(new) >= len({seen.model.name for seen in predictions}) else new
        signs = drift_features(rgb, predictions)
        alarm.see({name: value for name, value in signs.items() if name.rpartition("/")[0] in owners})
        return new

    def learn(self, estimates: list[Estimate], truths: Pose) -> None:
        """Take the sets that one frame gave for one object, and all of that object's true poses in it."""
        if estimates and len(truths[0]) and (coverage := estimates[0].guarantee.coverage):
            name = estimates[0].name
            made = self._made.get(estimates[0], _Made(self.labelled[name], 1.0, None))
            margins = np.array([each.purse.margins(*truths).max() for each in estimates])
            missed, lateness = float(np.mean(margins < 0)), self.labelled[name] - made.labelled
            if made.alarm:  # By the calibrated threshold, since growth hides the drift that it makes up for.
                outside = (1 - margins.max()) * made.growth > 1
                made.alarm.see_event(f"{name}/missed", outside, self._most_misses(estimates[0].guarantee))
            self.growth[name] = next_growth(self.growth[name], missed, 1 - coverage, lateness)
            self.labelled[name] += 1
            self.missed[name] += missed

    @staticmethod
    def _most_misses(guarantee: Guarantee) -> float:
        """The most that a miss's chance can be. An empty set is one."""
        if guarantee.coverage is None:
            return 1.0
        parts = round((1 - guarantee.coverage) / guarantee.epsilon)  # thresholds, when each keypoint has one
        order = rank(guarantee.frames, guarantee.epsilon, guarantee.delta)
        return min(
            1.0, parts * (1 - coverage_quantile(guarantee.frames, order, _UNLUCKY_CALIBRATIONS / parts))
        )
