"""Online conformal prediction: a threshold that follows late labels, by tracking its quantile in logarithms."""

import math

_STEP = 0.2
MAX_GROWTH = 1e4  # By then a set says nothing.


def next_growth(growth: float, missed: float, epsilon: float, lateness: int = 0) -> float:
    """The factor on the calibrated threshold, after a labelled frame in which the share `missed` of sets missed.

    `lateness` counts the labels that were used since those sets were made. Late ones take smaller steps, or the
    factor would overshoot before any of them showed its effect.

    The steps add up, so on any T frames with one step the miss rate is at most epsilon + log(growth) / (step T),
    while the factor stays under its limit. It never falls under 1, so labels cannot weaken the promise.
    """
    step = min(_STEP, 1 / max(lateness, 1))
    return min(max(growth * math.exp(step * (missed - epsilon)), 1.0), MAX_GROWTH)
