import numpy as np
import pytest

from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.scores import Terms


def test_joint_thresholds_cover_all_keypoints_together():
    draws = np.random.default_rng(0).rayleigh(np.arange(1, 9), (20_000, 8))
    covered = (
        draws[10_000:] <= Rule(0.1).thresholds("duck", Terms(keypoints=draws[:10_000]))["keypoints"]
    ).all(axis=1)
    assert covered.mean() == pytest.approx(0.9, abs=0.015)


def test_per_keypoint_thresholds_promise_only_the_union_bound():
    # Misses that never coincide: the case in which (1 - epsilon)^K is false.
    draws = (np.random.default_rng(0).random((20_000, 1)) + np.arange(8) / 8) % 1
    rule = Rule(0.05, per_keypoint=True)
    covered = (draws[10_000:] <= rule.thresholds("duck", Terms(keypoints=draws[:10_000]))["keypoints"]).all(
        axis=1
    )
    guarantee = rule.guarantee(Terms(keypoints=draws[:10_000]))
    assert guarantee.coverage == pytest.approx(0.6)
    assert guarantee.coverage_lower_limit < covered.mean() < 0.95**8 - 0.03


def test_a_union_bound_that_is_not_positive_promises_nothing():
    guarantee = Rule(0.1, per_keypoint=True).guarantee(Terms(keypoints=np.ones((50, 10))))
    assert (guarantee.coverage, guarantee.in_force) == (None, False)


def test_the_lower_limit_of_sixty_frames():
    assert Rule(0.1).guarantee(Terms(keypoints=np.ones((60, 4)))).coverage_lower_limit == pytest.approx(
        0.83, abs=0.005
    )
    assert Rule(0.1, delta=0.05).guarantee(Terms(keypoints=np.ones((60, 4)))).coverage_lower_limit >= 0.9


def test_too_few_frames_name_the_object_and_both_remedies():
    with pytest.raises(ValueError, match="duck") as refusal:
        Rule(0.05).thresholds("duck", Terms(keypoints=np.ones((12, 4))))
    assert str(refusal.value) == (
        "duck has 12 calibration frames; epsilon 0.05 needs 19. Add 7 more, or raise epsilon to 0.077."
    )


def test_an_infinite_score_survives_the_file_and_an_infinite_threshold_is_refused(tmp_path):
    rows = np.random.default_rng(0).random((19, 4))
    rows[3, 1] = np.inf
    Calibration("abc", "int8", False, [], [], {"duck": {"pose": Terms(keypoints=rows)}}).save(tmp_path)
    loaded = Calibration.load(tmp_path, "abc").of("duck", "pose")
    np.testing.assert_array_equal(loaded["keypoints"], rows)
    assert np.isfinite(Rule(0.1).thresholds("duck", loaded)["keypoints"]).all()
    with pytest.raises(ValueError, match="infinite"):
        Rule(0.05).thresholds("duck", loaded)
