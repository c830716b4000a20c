"""Online conformal prediction: a threshold that follows late labels, by tracking its quantile in logarithms."""

import math

_STEP = 0.2
MAX_GROWTH = 1e4  # By then a set says nothing.


def next_growth(growth: float, missed: float, epsilon: float) -> float:
    """The factor on the calibrated threshold, after a labelled frame in which the share `missed` of sets missed.

    The steps add up, so on any T frames the miss rate is at most epsilon + log(growth) / (0.2 T), for as long as
    the factor stays under its limit. It never falls under 1, so labels cannot weaken the calibration's promise.
    """
    return min(max(growth * math.exp(_STEP * (missed - epsilon)), 1.0), MAX_GROWTH)
