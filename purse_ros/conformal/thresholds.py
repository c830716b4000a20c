"""The split conformal threshold, and what it promises."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def threshold(scores: ArrayLike, epsilon: float, delta: float | None = None) -> float:
    """The value that a new exchangeable score stays at or below with probability at least 1 − epsilon.

    That probability is a mean over calibrations. With `delta`, it holds for all but that share of them.
    """
    values = np.asarray(scores, float)
    if values.ndim != 1:
        raise ValueError(f"scores must be a flat list, not an array of shape {values.shape}.")
    if np.isnan(values).any():
        raise ValueError(f"score {np.isnan(values).argmax()} is NaN. Every score must be a number.")
    order = rank(len(values), epsilon, delta)
    if order < 1:
        raise ValueError(f"there are {len(values)} scores; {shortfall(len(values), epsilon, delta)}")
    return float(np.sort(values)[-order])


def rank(count: int, epsilon: float, delta: float | None = None) -> int:
    """The t for which the t-th largest of `count` scores is the threshold, or 0 if there is none."""
    for name, value in (("epsilon", epsilon), ("delta", delta)):
        if value is not None and not 0 < value < 1:
            raise ValueError(f"{name} is {value}. It must lie strictly between 0 and 1.")
    if delta is None:
        return math.floor((count + 1) * _exact(epsilon))
    orders = np.arange(1, count + 1)
    # The miss rate at rank t is Beta(t, count + 1 − t) distributed, and grows with t.
    return int(np.count_nonzero(special.betainc(count + 1 - orders, orders, 1 - epsilon) <= delta))


def coverage_quantile(count: int, order: int, probability: float) -> float:
    """A quantile of the coverage that one calibration gives at rank `order`."""
    return float(special.betaincinv(count + 1 - order, order, probability))


def least_epsilon(count: int, delta: float | None) -> float:
    """The smallest epsilon that `count` scores allow, rounded up to two figures."""
    least = 1 / (count + 1) if delta is None or not count else 1 - delta ** (1 / count)
    scale = 10 ** (1 - math.floor(math.log10(least)))
    return math.ceil(least * scale) / scale


def frames_needed(epsilon: float, delta: float | None) -> int:
    """The fewest scores that give a threshold."""
    if delta is None:
        return math.ceil(1 / _exact(epsilon)) - 1
    return math.ceil(math.log(delta) / math.log1p(-epsilon))


def shortfall(count: int, epsilon: float, delta: float | None) -> str:
    """Say how many frames `epsilon` needs, and which epsilon `count` frames allow."""
    needed = frames_needed(epsilon, delta)
    need = f"{'' if delta is None else f'with delta {delta:g} '}needs {needed}"
    least = least_epsilon(count, delta)
    return f"epsilon {epsilon:g} {need}. Add {needed - count} more" + (
        f", or raise epsilon to {least:g}." if least < 1 else "."
    )


def _exact(epsilon: float) -> Fraction:
    """The fraction that the user meant: 0.29 is 29/100 and 1/3 is a third, though their floats are less."""
    written = Fraction(str(epsilon))
    simple = written.limit_denominator(10**7)
    return simple if float(simple) == float(written) else written
