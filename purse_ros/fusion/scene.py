"""Frame by frame, from the instances' predictions to their fused sets."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace

import numpy as np

from purse_ros.conformal.rule import Guarantee
from purse_ros.estimate import Estimate
from purse_ros.fusion.memory import Look, Memory
from purse_ros.fusion.promise import FusedPromise
from purse_ros.fusion.selection import LEAST_ELEVATION, next_view
from purse_ros.fusion.views import CameraError
from purse_ros.geometry import Pose
from purse_ros.geometry.ball import PoseBall
from purse_ros.perception.prediction import Prediction

MOVED = "the new view disagrees with the earlier ones, so the object has moved or a view is wrong"


@dataclass(frozen=True, eq=False)
class Fused:
    """One instance's set, before any work is spent on samples and bounds."""

    prediction: Prediction
    id: int
    purse: PoseBall
    guarantee: Guarantee
    views: int  # that made it
    looks: list[Look]  # that were at hand
    most_views: int

    def estimate(self, samples: int, least_elevation: float = LEAST_ELEVATION) -> Estimate:
        purse, prediction = self.purse, self.prediction
        return Estimate(
            prediction.model,
            purse,
            self.guarantee,
            prediction.confidence,
            purse.sample(samples, np.random.default_rng(0)),
            prediction.unresolved,
            purse.cut.pose,
            purse.bounds(*purse.cut.pose),
            hidden_share=prediction.depth.hidden_share,
            id=self.id,
            moved=self.guarantee.void_reason == MOVED,
            views=self.views,
            next_view=next_view([each.own for each in self.looks], self.most_views, least_elevation),
        )


class Scene:
    """The views of every instance. `promise_for` gives a prediction's promise."""

    def __init__(
        self, promise_for: Callable[[Prediction], FusedPromise], error: CameraError, max_age: float = math.inf
    ) -> None:
        self._promise_for, self._error, self._max_age = promise_for, error, max_age
        self._memories: dict[int, Memory] = {}

    def keep_only(self, ids: Container[int]) -> None:
        self._memories = {key: each for key, each in self._memories.items() if key in ids}

    def add(
        self,
        prediction: Prediction,
        instance: int,
        camera: Pose,
        stamp: float | None = None,
        growth: Mapping[str, float] | None = None,
    ) -> Fused:
        promise, model, error = self._promise_for(prediction), prediction.model, self._error
        look = promise.look(prediction, camera, stamp, max(1.0, growth[model.name]) if growth else 1.0)
        memory = self._memories.setdefault(instance, Memory(error, self._max_age))

        # The newest view is always one of the group, so that no set outlives a move of the object.
        agrees, reason = memory.agrees_with(look), look.void_reason
        looks = memory.group(look, promise.views) if agrees and not reason else [look]
        if not (fused := promise.fuse(looks, error)):
            agrees, looks, fused = False, [look], promise.fuse([look], error)
        assert fused
        if not agrees:  # It is not known which view is wrong, so none of them is kept.
            memory.clear()
        elif not reason:
            memory.keep(look, fused.cut)
        cut, guarantee, count = fused
        guarantee = replace(guarantee, void_reason=reason if agrees else MOVED)
        purse = PoseBall(model.center, cut, model.symmetry.transforms)
        return Fused(prediction, instance, purse, guarantee, count, looks, promise.views)
