import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from purse_ros.conformal import threshold
from purse_ros.conformal.thresholds import coverage_quantile, rank


def coverages(count, epsilon, delta=None, draws=3000):
    """The exact coverage of many calibrations, on scores whose law is known."""
    scores = np.random.default_rng(count).exponential(size=(draws, count))
    return stats.expon.cdf([threshold(row, epsilon, delta) for row in scores])


@pytest.mark.parametrize(("count", "epsilon", "order"), [(9, 0.1, 1), (60, 0.1, 6), (200, 0.05, 10)])
def test_coverage_follows_its_beta_law(count, epsilon, order):
    measured = coverages(count, epsilon)
    assert stats.kstest(measured, stats.beta(count + 1 - order, order).cdf).pvalue > 0.01
    assert stats.kstest(measured, stats.beta(count - order, order + 1).cdf).pvalue < 1e-6
    assert 1 - epsilon - 0.005 < measured.mean() < 1 - epsilon + 1 / (count + 1) + 0.005
    assert np.mean(measured < coverage_quantile(count, order, 0.05)) == pytest.approx(0.05, abs=0.015)


def test_delta_bounds_the_share_of_calibrations_that_fall_short():
    assert np.mean(coverages(100, 0.1, delta=0.1) < 0.9) <= 0.1


@pytest.mark.parametrize(
    ("count", "epsilon", "delta"), [(29, 0.1, 0.05), (100, 0.1, 0.1), (1000, 0.02, 0.01)]
)
def test_delta_takes_the_largest_rank_that_qualifies(count, epsilon, delta):
    order = rank(count, epsilon, delta)
    assert stats.binom.cdf(order - 1, count, epsilon) <= delta < stats.binom.cdf(order, count, epsilon)


@pytest.mark.parametrize(
    ("count", "epsilon", "order"),
    [(99, 0.29, 29), (99, np.float32(0.29), 29), (2, 1 / 3, 1), (19, 0.05, 1), (99, 0.2899999999, 28)],
)
def test_the_floor_is_exact(count, epsilon, order):
    assert threshold(np.arange(count), epsilon) == count - order


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 300), st.floats(1e-3, 0.9), st.none() | st.floats(1e-3, 0.5))
def test_a_refusal_names_a_count_and_an_epsilon_that_work(count, epsilon, delta):
    if rank(count, epsilon, delta):
        assert threshold(np.arange(count), epsilon, delta) >= threshold(
            np.arange(count), epsilon + 0.05, delta
        )
        return
    with pytest.raises(ValueError, match="needs") as refusal:
        threshold(np.arange(count), epsilon, delta)
    needed = int(re.search(r"needs (\d+)", str(refusal.value))[1])
    assert (rank(needed - 1, epsilon, delta), rank(needed, epsilon, delta)) == (0, 1)
    if allowed := re.search(r"epsilon to ([\d.]+)\.$", str(refusal.value)):
        assert rank(count, float(allowed[1]), delta) >= 1


@pytest.mark.parametrize(
    ("scores", "epsilon", "delta", "cause"),
    [
        ([1, np.nan] * 20, 0.1, None, "NaN"),
        ([], 0.1, None, "needs 9"),
        ([[1] * 20], 0.1, None, "flat"),
        ([1] * 20, 0, None, "epsilon"),
        ([1] * 20, 1, None, "epsilon"),
        ([1] * 20, np.nan, None, "epsilon"),
        ([1] * 20, 0.5, 0, "delta"),
    ],
)
def test_bad_input_is_refused(scores, epsilon, delta, cause):
    with pytest.raises(ValueError, match=cause):
        threshold(scores, epsilon, delta)
