"""Telling, without labels, that frames are not like the calibration's: one frame at once, or a stream over time."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

VIEWS_AN_HOUR = 30 * 3600
FEATURES = ("doubt", "misfit", "smear", "darkness", "grey", "depth_farther", "depth_nearer")
_PICTURE_FEATURES = ("darkness", "grey")  # The others belong to one object.

# Features that cost coverage, with what is said of a frame that is past their limit.
_FAULTS = {
    "smear": "the object is far more blurred than in the calibration. Hold the camera still, or focus it",
    "darkness": "the frame is far darker than any in the calibration. Add light",
    "grey": "the frame has no colour, unlike the calibration's. Give colour images, or calibrate on these",
}
_SLIP_FAULT = (
    "the depth and the picture differ about the object's distance far more than in the calibration. "
    "If that lasts, check the depth's scale and the focal length"
)
_USUAL_SLIPS, _SLIP_MARGIN = 0.05, 1.25  # a share at either end; a factor on the 98th percentile
_SHARP_SMEAR = 0.95  # a sharp camera's median, for a calibration that did not measure it
_SMEAR_MARGIN = (
    0.6  # over the median. That is about 10 pixels of motion, up to which wider sets make up for it.
)
_USUAL = 0.9  # the quantile of smears and of ranges beyond which sets are widened
_PIXELS_OF_SMEAR = 3.0  # half the motion, with a margin, for each unit of the blur's width
_DARKNESS_MARGIN = math.log(4)  # over the darkest frame. Down to there, brightening makes up for it.

_STAKES = (0.5, 0.9)  # the shares of their wealth that bets put on the next view's being unusual


def feature_key(name: str, feature: str) -> str:
    return feature if feature in _PICTURE_FEATURES else f"{name}/{feature}"


class FeatureLimits:
    """For one object, the value of each feature past which a frame is unlike all of the calibration's."""

    def __init__(self, name: str, frames: list[dict[str, float]]) -> None:
        def values(feature: str) -> list[float]:
            """A part that was calibrated on frames of its own has the pictures' features under its name too."""
            own, shared = (
                [frame[key] for frame in frames if key in frame]
                for key in (f"{name}/{feature}", feature_key(name, feature))
            )
            return own or shared

        margins = dict.fromkeys(FEATURES, 0.0) | {"darkness": _DARKNESS_MARGIN, "grey": 0.5}
        self._limits = {
            feature: max(values(feature), default=math.inf) + margin for feature, margin in margins.items()
        }
        median, high = np.quantile(values("smear") or [_SHARP_SMEAR], [0.5, 0.97])
        self._limits["smear"] = max(median + _SMEAR_MARGIN, high)
        self._usual_smear, self._usual_range = (
            float(np.quantile(values(feature), _USUAL)) if values(feature) else math.inf
            for feature in ("smear", "depth_range")
        )

        # A wrong depth scale costs all coverage long before it passes the picture's own rare errors.
        self._largest_slip = math.inf
        if slips := values("depth_farther"):
            low, high = np.quantile(slips, [_USUAL_SLIPS, 1 - _USUAL_SLIPS])
            self._limits |= {"depth_farther": high, "depth_nearer": -low}
            self._largest_slip = _SLIP_MARGIN * float(np.quantile(np.abs(slips), 0.98))

    def range_growth(self, distance: float) -> float:
        """A depth sensor's errors grow with the square of the distance, which no nearer frame can show."""
        return max(1.0, distance / self._usual_range) ** 2

    def blur_pixels(self, smear: float) -> float:
        """How much farther than in the calibration's frames a moving camera may have displaced the object."""
        return _PIXELS_OF_SMEAR * max(0.0, math.exp(smear) - math.exp(self._usual_smear))

    def exceeded(self, features: Mapping[str, float]) -> dict[str, bool]:
        return {
            feature: bool(features[feature] > self._limits[feature])
            for feature in FEATURES
            if feature in features
        }

    def void_reason(self, features: Mapping[str, float]) -> str:
        """Why this one frame gets no promise; empty if it does. A doubtful frame keeps it, since its set widens."""
        if abs(features.get("depth_farther", 0.0)) > self._largest_slip:
            return _SLIP_FAULT
        return next(
            (
                fault
                for feature, fault in _FAULTS.items()
                if features.get(feature, -math.inf) > self._limits[feature]
            ),
            "",
        )


class DriftAlarm:
    """It rings when one of some `events` keeps happening, by test martingales under the Shiryaev-Roberts rule.

    While an event has at most its stated chance, whatever came before, no bet on it gains on average. A sum of bets,
    one begun at each view, then has mean at most T after T views, and by Doob's inequality it passes C by then with
    probability at most T / C. So in H hours of 30 views a second, it rings falsely with probability at most H * `rate`.
    """

    def __init__(self, events: Iterable[str], rate: float) -> None:
        if not 0 < rate <= 1:
            raise ValueError(f"the false-alarm rate is {rate} an hour. It must be above 0 and at most 1.")
        self._sums = {name: [0.0] * len(_STAKES) for name in events}
        self._limit = len(self._sums) * VIEWS_AN_HOUR / rate
        self.cause = ""  # the event that rang it; it stays

    @property
    def evidence(self) -> float:
        """The largest sum's logarithm, as a share of that at which the alarm rings."""
        return math.log(max(1.0, *(sum(sums) / len(sums) for sums in self._sums.values()))) / math.log(
            self._limit
        )

    def see(self, name: str, happened: bool, chance: float) -> None:
        if not self.cause:
            pairs = zip(self._sums[name], _STAKES, strict=True)
            self._sums[name] = sums = [
                (total + 1) * (1 - stake + stake * happened / chance) for total, stake in pairs
            ]
            if sum(sums) / len(sums) >= self._limit:
                self.cause = name
