import numpy as np
import pytest

from purse_ros.conformal.drift import VIEWS_AN_HOUR, DriftAlarm, Levels
from purse_ros.conformal.online import MAX_GROWTH, next_growth


def alarm_after(rng, count=90, rate=1e-4):
    return DriftAlarm([{"feature": value} for value in rng.normal(size=count)], ["empty"], rate)


@pytest.mark.parametrize("spread", [0, 0.7, 100])
def test_every_bet_is_fair_even_with_ties_and_a_small_calibration(spread):
    rng, payoffs = np.random.default_rng(0), []
    for _ in range(4000):
        values = rng.normal(0, spread, 14).round()
        above, chances = Levels(values[:8], rng).compare(values[8:])
        payoffs.append(above / chances)
    np.testing.assert_allclose(np.mean(payoffs, axis=(0, 2)), 1, atol=0.05)
    # The first view's being above makes the second's likelier, and the stated chance allows for that.
    np.testing.assert_allclose(np.prod(np.array(payoffs)[..., :2], axis=2).mean(axis=0), 1, atol=0.25)


def test_views_count_the_same_one_by_one_as_together():
    one, other = (alarm_after(np.random.default_rng(0)) for _ in range(2))
    values = np.random.default_rng(1).normal(1.5, 1, 20)
    for value in values:
        one.see({"feature": value, "unknown": 9.0})
    other.see({"feature": values})
    assert 0 < one.evidence == pytest.approx(other.evidence)


def test_false_alarms_keep_to_their_stated_rate():
    """At a rate that is high enough to measure: at most one run in five may ring within 200 views."""
    rng, rung = np.random.default_rng(0), 0
    for _ in range(100):
        alarm = alarm_after(rng, 20, rate=1.0)
        for values in rng.normal(size=(200, 1)):
            alarm.see({"feature": values})
            if alarm.evidence * np.log(2 * VIEWS_AN_HOUR) >= np.log(5 * 200):
                rung += 1
                break
    assert 0 < rung <= 20


def test_three_quiet_hours_do_not_dull_the_alarm():
    rng = np.random.default_rng(0)
    alarm = alarm_after(rng)
    for values in rng.normal(size=(3 * VIEWS_AN_HOUR // 100, 100)):
        alarm.see({"feature": values})
        alarm.see_event("empty", rng.random(100) < 0.2, 0.2)
    assert not alarm.cause
    alarm.see({"feature": rng.normal(2.5, 1, 20)})
    assert alarm.cause == "feature"


def test_a_shift_rings_within_30_views_and_easier_frames_do_not():
    rng = np.random.default_rng(0)
    for count, shift, cause in [(90, 3, "feature"), (30, 5, "feature"), (90, -3, "")] * 20:
        alarm = alarm_after(rng, count)
        alarm.see({"feature": rng.normal(shift, 1, 30)})
        assert alarm.cause == cause


def test_a_run_of_empty_sets_rings_with_no_features_at_all():
    alarm = DriftAlarm([], ["empty"], 1e-4)
    alarm.see_event("empty", np.ones(40, bool), 0.2)
    assert alarm.cause == "empty"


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
