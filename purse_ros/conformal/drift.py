"""A drift alarm that needs no labels: conformal test martingales, under the Shiryaev-Roberts rule.

While views are exchangeable with the calibration's, a feature's rank among all earlier ones is uniform and
independent of the ranks before, so no bet on it gains on average. A sum of bets, one begun at each view, then
has mean T after T views, and by Doob's inequality it passes C by then with probability at most T / C.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

VIEWS_AN_HOUR = 30 * 3600
_SHARES = np.array([0, 0.05, 0.15, 0.35])  # of the calibration's values that lie above each level
_STAKES = np.array([0.5, 0.9])[:, None, None]  # of its wealth, that a bet puts on the next view's being above
_DITHER = 1e-6  # breaks ties


class Levels:
    """A few of the calibration's values, and their ranks among all values so far. Memory stays flat."""

    def __init__(self, values: ArrayLike, rng: np.random.Generator) -> None:
        self._rng = rng
        falling = np.sort(self._dithered(values))[::-1]
        self._count, self._ranks = len(falling), 1 + (len(falling) * _SHARES[:, None]).astype(int)
        self._levels = falling[self._ranks - 1]

    def compare(self, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Whether each value (N,) is above each level, and the chance that it had of that: both (levels, N)."""
        above = self._dithered(values) > self._levels
        ranks = self._ranks + above.cumsum(axis=1)
        chances = (ranks - above) / (self._count + 1 + np.arange(above.shape[1]))
        self._count, self._ranks = self._count + above.shape[1], ranks[:, -1:]
        return above, chances

    def _dithered(self, values: ArrayLike) -> np.ndarray:
        return np.ravel(values) + _DITHER * self._rng.random(np.size(values))


class DriftAlarm:
    """`features` are the calibration frames', each larger where a view is harder. `events` name what should be rare.

    In its first H hours of 30 distinct views a second, it rings falsely with probability at most H * `rate`.
    """

    def __init__(self, features: list[dict[str, float]], events: Iterable[str], rate: float) -> None:
        if not 0 < rate <= 1:
            raise ValueError(f"the false-alarm rate is {rate} an hour. It must be above 0 and at most 1.")
        names, rng = sorted({name for frame in features for name in frame}), np.random.default_rng(0)
        self._levels = {
            name: Levels([frame[name] for frame in features if name in frame], rng) for name in names
        }
        self._log_sums = {name: np.full((1, 1, 1), -np.inf) for name in (*names, *events)}
        self._log_limit = math.log(len(self._log_sums) * VIEWS_AN_HOUR / rate)
        self.cause = ""  # the feature or event that rang it; it stays

    @property
    def evidence(self) -> float:
        """The largest sum's logarithm, as a share of that at which the alarm rings."""
        return max(0.0, *(float(_log_mean(sums)[0]) for sums in self._log_sums.values())) / self._log_limit

    def see(self, features: Mapping[str, ArrayLike]) -> None:
        """Take one distinct view's features, or an array for each. Those that the calibration lacks are ignored."""
        for name, values in features.items():
            if name in self._levels and np.size(values):
                self.see_event(name, *self._levels[name].compare(values))

    def see_event(self, name: str, happened: ArrayLike, chance: ArrayLike) -> None:
        """Take whether something happened in a distinct view, which should have at most this chance."""
        payoffs = np.log(1 - _STAKES + _STAKES * np.divide(happened, chance))
        # sum[t] = (sum[t - 1] + 1) * payoff[t], unrolled in logarithms
        wealth = payoffs.cumsum(axis=-1)
        sums = wealth + np.logaddexp(self._log_sums[name], np.logaddexp.accumulate(payoffs - wealth, axis=-1))
        self._log_sums[name] = sums[..., -1:]
        if not self.cause and sums.max() >= self._log_limit and _log_mean(sums).max() >= self._log_limit:
            self.cause = name


def _log_mean(logs: np.ndarray) -> np.ndarray:
    """Over stakes and levels, for each view."""
    return np.logaddexp.reduce(logs.reshape(-1, logs.shape[-1])) - math.log(logs[..., 0].size)
