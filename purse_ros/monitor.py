"""An estimator for a stream of frames, which notices when they stop being like the calibration's."""

from collections import Counter
from dataclasses import replace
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
from purse_ros.network.predictor import Prediction
from purse_ros.novelty import Novelty
from purse_ros.signs import frame_signs

_UNLUCKY_CALIBRATIONS = 1e-5  # the share whose miss rate is above what the alarm allows empty sets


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
        self._labelled_before: WeakKeyDictionary[Estimate, int] = WeakKeyDictionary()
        self.reset()

    def reset(self) -> None:
        """Put the promise back in force, and forget every view since calibration. What labels taught stays."""
        events, signs = [f"{name}/empty" for name in self.growth], self.estimator.calibration.signs
        self.alarm = DriftAlarm(signs, events, self.false_alarms) if self.false_alarms else None
        self._novelty, self.views = Novelty(), 0

    @property
    def void_reason(self) -> str:
        cause = self.alarm.cause if self.alarm else ""
        return cause and f"the drift alarm rang on {cause}: the frames are not like the calibration's"

    @property
    def blind_spot(self) -> str:
        """What the alarm cannot watch; empty if nothing."""
        if not self.alarm or any(self.estimator.calibration.signs):
            return ""
        return "the calibration holds no signs, so the drift alarm watches only empty sets. Calibrate again"

    def __call__(self, rgb: np.ndarray, camera: Camera) -> list[Estimate]:
        return self.estimates(rgb, camera, self.estimator.predict(rgb, camera))

    def estimates(self, rgb: np.ndarray, camera: Camera, predictions: list[Prediction]) -> list[Estimate]:
        estimator = self.estimator
        estimates = estimator.estimates(predictions, camera, self.growth)
        if not (self.void_reason or estimator.void_reason(camera)):
            self._watch(rgb, predictions, estimates)
        estimates = [replace(each, guarantee=self.qualified(each.guarantee)) for each in estimates]
        self._labelled_before.update({each: self.labelled[each.name] for each in estimates})
        return estimates

    def qualified(self, guarantee: Guarantee) -> Guarantee:
        return replace(guarantee, void_reason=guarantee.void_reason or self.void_reason)

    def _watch(self, rgb: np.ndarray, predictions: list[Prediction], estimates: list[Estimate]) -> None:
        """Show the alarm those objects that are seen anew, and the frame as a whole if half of them are."""
        alarm = self.alarm
        if not (alarm and predictions and (new := self._novelty.new_objects(rgb, predictions))):
            return
        self.views += 1
        owners = new | {""} if 2 * len(new) >= len({each.name for each in estimates}) else new
        signs = frame_signs(rgb, predictions)
        alarm.see({name: value for name, value in signs.items() if name.rpartition("/")[0] in owners})
        for name in sorted(new):
            own = [each for each in estimates if each.name == name]
            chance = self._most_misses(own[0].guarantee)
            alarm.see_event(f"{name}/empty", all(each.empty for each in own), chance)

    def learn(self, estimates: list[Estimate], truths: Pose) -> None:
        """Take the sets that one frame gave for one object, and all of that object's true poses in it."""
        if estimates and len(truths[0]) and (coverage := estimates[0].guarantee.coverage):
            name = estimates[0].name
            missed = float(np.mean([not each.contains(*truths).any() for each in estimates]))
            lateness = self.labelled[name] - self._labelled_before.get(estimates[0], self.labelled[name])
            self.growth[name] = next_growth(self.growth[name], missed, 1 - coverage, lateness)
            self.labelled[name] += 1
            self.missed[name] += missed

    @staticmethod
    def _most_misses(guarantee: Guarantee) -> float:
        """An empty set is a miss, so it is no likelier than this."""
        if guarantee.coverage is None:
            return 1.0
        parts = round((1 - guarantee.coverage) / guarantee.epsilon)  # thresholds, when each keypoint has one
        order = rank(guarantee.frames, guarantee.epsilon, guarantee.delta)
        return min(
            1.0, parts * (1 - coverage_quantile(guarantee.frames, order, _UNLUCKY_CALIBRATIONS / parts))
        )
