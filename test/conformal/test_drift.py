import numpy as np
import pytest

from purse_ros.conformal.drift import VIEWS_AN_HOUR, DriftAlarm, FeatureLimits
from purse_ros.conformal.online import MAX_GROWTH, next_growth

USUAL = {"doubt": -5.0, "misfit": 0.0, "smear": 1.0, "darkness": -4.5, "grey": 0.0}


def views_to_ring(alarm, events, chance=0.25):
    for count, happened in enumerate(events, 1):
        alarm.see("event", happened, chance)
        if alarm.cause:
            return count
    return np.inf


def test_false_alarms_keep_to_their_stated_rate():
    """At a rate that is high enough to measure: at most one run in five may ring within 200 views."""
    rng, rung = np.random.default_rng(0), 0
    for _ in range(200):
        alarm, highest = DriftAlarm(["event"], 1.0), 0
        for happened in rng.random(200) < 0.25:
            alarm.see("event", happened, 0.25)
            highest = max(highest, alarm.evidence)
        rung += highest * np.log(VIEWS_AN_HOUR) >= np.log(5 * 200)
    assert 0 < rung <= 40


def test_a_quiet_hour_neither_rings_nor_dulls_the_alarm():
    rng, alarm = np.random.default_rng(0), DriftAlarm(["event"], 1e-4)
    assert views_to_ring(alarm, (rng.random(VIEWS_AN_HOUR) < 0.2).tolist()) == np.inf
    assert 10 < views_to_ring(alarm, [True] * 30) <= 20
    assert views_to_ring(alarm, [False] * 100) == 1  # It stays rung.


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, ""),
        ({"smear": 1.4}, ""),
        ({"doubt": 3.0}, ""),
        ({"darkness": -3.5}, ""),
        ({"smear": 1.8}, "blurred"),
        ({"darkness": -2.0}, "darker"),
        ({"grey": 1.0}, "no colour"),
    ],
)
def test_only_a_feature_that_costs_coverage_and_is_far_out_voids_a_frame(change, cause):
    stored = {"duck/doubt": -5.0, "duck/misfit": 0.0, "duck/smear": 1.0, "darkness": -4.5, "grey": 0.0}
    reason = FeatureLimits("duck", [stored] * 20).void_reason(USUAL | change)
    assert (cause in reason, bool(reason)) == (True, bool(cause))


def test_a_camera_that_was_soft_and_grey_when_calibrated_keeps_the_promise():
    limits = FeatureLimits("duck", [{"duck/smear": 1.7, "grey": 1.0}] * 20)
    assert not limits.void_reason(USUAL | {"smear": 1.8, "grey": 1.0})


@pytest.mark.parametrize("scale", [2, 50])
@pytest.mark.parametrize("delay", [0, 10, 100])
def test_labels_bring_the_miss_rate_back_to_epsilon_however_far_scores_grow(scale, delay):
    growth, missed, largest = 1.0, [], 1.0
    for score in scale * np.random.default_rng(0).lognormal(-0.64, 0.5, 6000):  # 90% are under `scale`
        missed.append(score > growth)
        if len(missed) > delay:
            growth = next_growth(growth, missed[-1 - delay], 0.1, delay)
        largest = max(largest, growth)
    assert np.mean(missed[2000:]) == pytest.approx(0.1, abs=0.005)
    assert largest < 4 * scale


def test_growth_stays_between_the_calibrated_threshold_and_its_limit():
    assert (next_growth(1.0, 0, 0.1), next_growth(MAX_GROWTH, 1, 0.1)) == (1, MAX_GROWTH)
