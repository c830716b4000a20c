"""One object's thresholds, with what they promise and of which frames."""

from dataclasses import dataclass, replace

import numpy as np

from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.drift import FeatureLimits
from purse_ros.conformal.rule import Guarantee, Rule
from purse_ros.conformal.scores import Terms


@dataclass(frozen=True, eq=False)
class Promise:
    calibration: Calibration
    thresholds: Terms
    guarantee: Guarantee
    limits: FeatureLimits
    fallback: "Promise | None" = None  # of a promise with depth, for the instances that go by colour

    @classmethod
    def of(
        cls, name: str, rule: Rule, calibration: Calibration, colour: Calibration | None = None
    ) -> "Promise":
        """Each threshold is a quantile of the object's scores. `colour` stands beside a calibration with depth."""
        if colour and name not in calibration.distances:
            return cls.of(name, rule, colour)
        scores = calibration.of(name, rule.score)
        limits = FeatureLimits(name, calibration.drift_features)
        own = cls(calibration, rule.thresholds(name, scores), rule.guarantee(scores), limits)
        if not colour:
            return own

        # An instance may go by colour by chance, as some did in the calibration with depth, or because the depth
        # has failed for good. The larger of the two thresholds keeps the promise either way.
        fallback = cls.of(name, rule, colour)
        larger = Terms(
            {term: np.maximum(each, own.thresholds[term]) for term, each in fallback.thresholds.items()}
        )
        return replace(own, fallback=replace(fallback, thresholds=larger))

    def by(self, used_depth: bool) -> "Promise":
        return self if used_depth or not self.fallback else self.fallback
