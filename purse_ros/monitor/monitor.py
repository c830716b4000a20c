"""An estimator for a stream of frames, which notices when they stop being like the calibration's."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from purse_ros.conformal.drift import FEATURES, DriftAlarm
from purse_ros.conformal.online import next_growth
from purse_ros.conformal.rule import Guarantee
from purse_ros.conformal.thresholds import coverage_quantile, rank
from purse_ros.estimate import Estimate
from purse_ros.estimator import Estimator
from purse_ros.geometry import Camera
from purse_ros.geometry.poses import Pose
from purse_ros.monitor.novelty import Novelty
from purse_ros.perception.observation import Observation
from purse_ros.perception.prediction import Prediction, surest

_UNLUCKY_CALIBRATIONS = 1e-5  # the share whose miss rate is above what the alarm allows
# Views of one scene are alike, so many in a row may be hard. The alarm allows this share to be past a feature's limit.
_UNUSUAL_VIEWS = 0.25
_EVENTS = (*FEATURES, "empty", "missed")


class _Made(NamedTuple):
    """What a late label needs to know of the moment when a set was made."""

    labelled: int
    growth: float
    alarm: DriftAlarm | None  # that took this as a distinct view


class PendingFrame(NamedTuple):
    """A frame whose predictions are known, and whose sets are still being made."""

    observation: Observation
    predictions: list[Prediction]
    estimates: Iterator[Estimate]
    growth: dict[str, float]
    alarm: DriftAlarm | None  # as it was when the frame began


class Monitor:
    """`false_alarms` is the drift alarm's rate an hour; zero turns it off.

    While one thread gives it frames, another may call `learn` or `reset`, or set `estimator`.
    """

    def __init__(self, estimator: Estimator, false_alarms: float = 1e-4) -> None:
        self.estimator, self.false_alarms = estimator, false_alarms
        # The factor on each object's threshold, which labels have taught.
        self.growth = {model.name: 1.0 for model in estimator.bundle.objects}
        self.labelled: Counter[str] = Counter()
        self.missed = dict.fromkeys(self.growth, 0.0)
        self._made: WeakKeyDictionary[Estimate, _Made] = WeakKeyDictionary()
        self.reset()

    def reset(self) -> None:
        """Put the promise back in force, and forget every view since calibration. What labels taught stays."""
        events = [f"{name}/{event}" for name in self.growth for event in _EVENTS]
        self.alarm = DriftAlarm(events, self.false_alarms) if self.false_alarms else None
        self._novelty, self.views = Novelty(), 0

    @property
    def void_reason(self) -> str:
        cause = self.alarm.cause if self.alarm else ""
        return cause and f"the drift alarm rang on {cause}: the frames are not like the calibration's"

    def __call__(
        self,
        rgb: np.ndarray | None,
        camera: Camera,
        depth: np.ndarray | None = None,
        poses: Mapping[str, Any] | None = None,
    ) -> list[Estimate]:
        observation = self.estimator.observe(rgb, camera, depth, poses)
        return self.finish(self.begin(observation, self.estimator.pipeline(observation)))

    def begin(self, observation: Observation, predictions: Iterable[Prediction]) -> PendingFrame:
        """Wait for the predictions, and start on their sets. Several frames may be begun at once."""
        (coming, kept), alarm, growth = tee(predictions), self.alarm, dict(self.growth)
        estimates = self.estimator.estimates(coming, observation.camera, growth)
        return PendingFrame(observation, list(kept), estimates, growth, alarm)

    def finish(self, frame: PendingFrame, ids: Sequence[int] = ()) -> list[Estimate]:
        """Show the frame to the alarm, and wait for its sets, which get the `ids`. Finish frames in their order."""
        alarm, new = frame.alarm, set[str]()
        if (
            alarm
            and any(each.features for each in frame.predictions)
            and not (alarm.cause or self.estimator.void_reason(frame.observation.camera))
        ):
            new = self._watch(alarm, frame.observation.rgb, frame.predictions)
        estimates = list(frame.estimates)
        for name in sorted(new):
            assert alarm
            own = [each for each in estimates if each.name == name]
            alarm.see(f"{name}/empty", all(each.empty for each in own), self._most_misses(own[0].guarantee))
        estimates = [
            replace(each, guarantee=each.guarantee.voided(self.void_reason), id=instance)
            for each, instance in zip(estimates, ids or [0] * len(estimates), strict=True)
        ]
        for each in estimates:
            self._made[each] = _Made(
                self.labelled[each.name], frame.growth[each.name], alarm if each.name in new else None
            )
        return estimates

    def _watch(self, alarm: DriftAlarm, rgb: np.ndarray, predictions: list[Prediction]) -> set[str]:
        """Show the alarm which features are past their limits. Returns the objects that are seen anew."""
        new = self._novelty.new_objects(rgb, predictions)
        self.views += bool(new)
        for name, prediction in surest(predictions).items():
            # A small calibration's largest value is often passed by chance.
            promise = self.estimator.promise(prediction)
            chance = max(
                _UNUSUAL_VIEWS, 1 - coverage_quantile(promise.guarantee.frames, 1, _UNLUCKY_CALIBRATIONS)
            )
            for feature, is_unusual in promise.limits.exceeded(prediction.features).items():
                # Only a new view adds evidence. Any usual frame takes some away, as when a wrist comes to rest.
                if name in new or not is_unusual:
                    alarm.see(f"{name}/{feature}", is_unusual, chance)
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
                made.alarm.see(f"{name}/missed", outside, self._most_misses(estimates[0].guarantee))
            self.growth[name] = next_growth(self.growth[name], missed, 1 - coverage, lateness)
            self.labelled[name] += 1
            self.missed[name] += missed

    @staticmethod
    def _most_misses(guarantee: Guarantee) -> float:
        """The highest miss rate that the calibration may have by bad luck. An empty set is a miss too."""
        if guarantee.coverage is None:
            return 1.0
        parts = round((1 - guarantee.coverage) / guarantee.epsilon)  # thresholds, when each keypoint has one
        order = rank(guarantee.frames, guarantee.epsilon, guarantee.delta)
        return min(
            1.0, parts * (1 - coverage_quantile(guarantee.frames, order, _UNLUCKY_CALIBRATIONS / parts))
        )
