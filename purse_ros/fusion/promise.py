"""From a group of one object's views to a cut that holds its true pose with probability 1 − ε.

There are two ways: by the scores of whole groups, and by sharing ε among the views. Which is taken, and with how many
views, depends on the calibration and on where the cameras stood. To take the smaller set would flatter it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.promise import Promise
from purse_ros.conformal.rule import Guarantee, Rule
from purse_ros.conformal.thresholds import frames_needed, least_epsilon
from purse_ros.fusion.group_calibration import GroupCalibration, GroupPromise
from purse_ros.fusion.group_score import group_cut
from purse_ros.fusion.intersection import enclosing_cut
from purse_ros.fusion.memory import Look
from purse_ros.fusion.motion import watchable
from purse_ros.fusion.selection import spread
from purse_ros.fusion.views import CameraError, View
from purse_ros.geometry import Pose, PoseCut
from purse_ros.perception.prediction import Prediction

MOST_VIEWS = 8
_USUAL_WIDTH = 0.35  # of a set by colour, over its length


class FusedCut(NamedTuple):
    cut: PoseCut
    guarantee: Guarantee
    views: int


@dataclass(frozen=True, eq=False)
class FusedPromise:
    rule: Rule
    views: int
    shared: dict[int, Promise]  # at ε over each number of views that the calibration is large enough for
    groups: dict[int, GroupPromise]  # by the number of views

    @classmethod
    def of(
        cls,
        name: str,
        rule: Rule,
        views: int,
        calibration: Calibration,
        colour: Calibration | None,
        groups: GroupCalibration,
    ) -> "FusedPromise":
        if rule.score not in ("pose", "radius"):
            raise ValueError(f"sets by the {rule.score} score cannot be fused. Use the score pose.")
        sizes = range(2, views + 1) if rule.score == calibration.default_score else ()
        by_group = {size: found for size in sizes if (found := groups.promise(name, size, rule))}
        shared = {1: Promise.of(name, rule, calibration, colour)}
        for size in range(2, views + 1):
            try:
                shared[size] = Promise.of(
                    name, replace(rule, epsilon=rule.epsilon / size), calibration, colour
                )
            except ValueError as error:
                if views not in by_group:
                    raise ValueError(_too_few_frames(name, rule, views, shared)) from error
        return cls(rule, views, shared, by_group)

    def look(self, prediction: Prediction, camera: Pose, stamp: float | None, growth: float = 1.0) -> Look:
        """`growth` is a factor on the thresholds."""
        score, promise = self.rule.score, self.shared[1].by(prediction.depth.used)
        unit, thresholds = (
            View.of(prediction, score, camera),
            prediction.thresholds(score, promise).times(growth),
        )
        growth, reason = (
            float(thresholds.ratio_to(promise.thresholds)),
            prediction.void_reason(promise.limits),
        )
        return Look(unit, unit.grown(thresholds), growth, prediction.depth, reason, stamp)

    def fuse(self, looks: Sequence[Look], error: CameraError) -> FusedCut | None:
        """The newest look comes first, and the most useful ones next. None where they have no pose in common."""
        by_group = (self._by_group(looks[:size], error) for size in range(len(looks), 1, -1))
        if not (fused := next(filter(None, by_group), None) or self._by_sharing(looks, error)):
            return None
        (cut, guarantee, count), depths = fused, [each.depth for each in looks[: fused.views]]
        used, fault = all(each.used for each in depths), max(each.fault for each in depths)
        return FusedCut(
            watchable(cut, looks[0].own),
            replace(guarantee, used_depth=used, depth_fault=fault),
            count,
        )

    def _by_group(self, looks: Sequence[Look], error: CameraError) -> FusedCut | None:
        """None unless groups like this one were calibrated."""
        group, units = self.groups.get(len(looks)), [each.unit for each in looks]
        is_alike = all(each.depth.used == self.shared[1].calibration.depth for each in looks)
        if not (group and is_alike and spread(units) >= group.least_spread):
            return None
        cut = group_cut(units, group.threshold * max(each.growth for each in looks), error)
        return FusedCut(cut, group.guarantee, len(looks)) if cut else None

    def _by_sharing(self, looks: Sequence[Look], error: CameraError) -> FusedCut | None:
        """The intersection misses only if one of its views does, so their chances add up at worst."""
        count = min(
            (size for size in self.shared if size <= len(looks)),
            key=lambda size: self._usual_radius(looks[:size]),
        )
        pairs = [(each, self.shared[count].by(each.depth.used)) for each in looks[:count]]
        cut = enclosing_cut(
            [each.unit.grown(own.thresholds.times(each.growth)).allowing(error) for each, own in pairs]
        )
        weakest = min((own.guarantee for _, own in pairs), key=lambda each: each.coverage_lower_limit or 0.0)
        limit, epsilon = max(0.0, 1 - count * (1 - (weakest.coverage_lower_limit or 0.0))), self.rule.epsilon
        guarantee = Guarantee(epsilon, self.rule.delta, weakest.frames, 1 - epsilon, limit)
        return FusedCut(cut, guarantee, count) if cut else None

    def _usual_radius(self, looks: Sequence[Look]) -> float:
        """Of the positions that sets of the usual shape leave, from these directions. More views enlarge each set."""
        directions = np.array([each.unit.direction for each in looks])
        crossing = 1 - np.linalg.eigvalsh(directions.T @ directions / len(looks))[-1]
        is_long = self.rule.score == "pose" and not self.shared[1].calibration.depth
        width = _USUAL_WIDTH if is_long else 1.0
        return self.shared[len(looks)].thresholds["across"].item() * width / max(crossing, width**2) ** 0.5


def _too_few_frames(name: str, rule: Rule, views: int, shared: dict[int, Promise]) -> str:
    """In terms of the epsilon that the user sets, and not of one view's share."""
    count = min(shared[1].by(depth).guarantee.frames for depth in (False, True))
    needed, least = frames_needed(rule.epsilon / views, rule.delta), views * least_epsilon(count, rule.delta)
    return (
        f"{views} views would share epsilon {rule.epsilon:g}, which needs {needed} calibration frames; "
        f"{name} has {count}. Add {needed - count} more, or lower views to {max(shared)}"
    ) + (f", or raise epsilon to {least:g}." if least < 1 else ".")
