"""The drift alarm and online thresholds, on the demo bundle's own predictions."""

import cv2
import numpy as np
import pytest
from hard_scenes import orbit, smeared, stage, with_noise

from purse_ros.conformal.online import MAX_GROWTH
from purse_ros.estimator import Estimator
from purse_ros.monitor import Monitor
from purse_ros.perception.observation import Observation


@pytest.fixture(scope="module")
def seen(frames, pipeline):
    observations = [Observation(frame.rgb, frame.camera) for frame in frames]
    return [(each, list(pipeline(each))) for each in observations]


def show(monitor, view):
    return monitor.finish(monitor.begin(*view))


@pytest.fixture
def monitor(estimator):
    return Monitor(estimator)


@pytest.mark.slow
def test_lasting_blur_rings_the_alarm_which_voids_the_promise_until_it_is_reset(monitor, frames, easy_frame):
    for frame in frames:
        monitor(cv2.GaussianBlur(frame.rgb, (0, 0), 4), frame.camera)
    assert (
        "drift alarm rang on tugboat/smear"
        in monitor(easy_frame.rgb, easy_frame.camera)[0].guarantee.void_reason
    )
    monitor.reset()
    assert monitor(easy_frame.rgb, easy_frame.camera)[0].guarantee.in_force


@pytest.mark.slow
def test_a_wrist_that_blurs_while_it_moves_has_the_promise_whenever_it_rests(monitor, frames, easy_frame):
    for start in range(0, 30, 6):
        for frame in frames[start : start + 6]:
            monitor(smeared(frame.rgb, 24), frame.camera)
        assert all(monitor(easy_frame.rgb, easy_frame.camera)[0].guarantee.in_force for _ in range(5))


@pytest.mark.parametrize("angle", [0, 0.6, 1.57])
def test_a_parked_camera_loses_the_promise_on_each_smeared_frame_and_on_no_other(monitor, frames, angle):
    rng = np.random.default_rng(0)
    for frame in frames[:5]:
        images = frame.rgb, smeared(frame.rgb, 24, angle), frame.rgb
        before, during, after = (monitor(with_noise(rgb, rng), frame.camera) for rgb in images)
        assert all("blurred" in each.guarantee.void_reason for each in during)
        assert all(each.guarantee.in_force for each in before + after)
    assert during


def test_a_far_darker_frame_loses_the_promise_without_a_monitor_too(estimator, easy_frame):
    (dim,), (dark,) = (estimator(easy_frame.rgb // divisor, easy_frame.camera) for divisor in (3, 25))
    assert (dim.guarantee.in_force, "darker" in dark.guarantee.void_reason) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("gain", [0.35, 1.5])
def test_orbiting_a_still_scene_that_is_dim_or_bright_keeps_the_promise(monitor, gain):
    frames = orbit(stage(0), 1, 30)
    sets = [
        each for frame in frames for each in monitor(cv2.convertScaleAbs(frame.rgb, alpha=gain), frame.camera)
    ]
    assert monitor.views > 15
    assert all(each.guarantee.in_force for each in sets)


def test_a_looped_recording_counts_once(monitor, seen):
    counts = []
    for _ in range(2):
        for view in seen:
            show(monitor, view)
        counts.append(monitor.views)
    assert 25 <= counts[0] == counts[1]


@pytest.mark.slow
def test_a_camera_parked_on_the_hardest_view_is_one_view_whoever_walks_past(monitor, seen):
    hardest, (found, *_) = min((view for view in seen if view[1]), key=lambda view: view[1][0].confidence)
    rgb, camera = hardest.rgb, hardest.camera
    rng, is_left = np.random.default_rng(0), found.peaks[:, 0].mean() < 320
    for _ in range(25):
        noisy = rng.uniform(0.9, 1.1) * rgb + rng.normal(0, 4, rgb.shape)
        noisy[rng.integers(400) :][:80, slice(-60, None) if is_left else slice(60)] = rng.integers(
            256, size=3
        )
        monitor(np.clip(noisy, 0, 255).astype(np.uint8), camera)
    assert (monitor.views, monitor.void_reason) == (1, "")


def test_a_camera_that_pans_gives_no_new_views(monitor, easy_frame):
    matrix = easy_frame.camera.matrix
    for angle in np.linspace(-0.12, 0.12, 6):
        turn = matrix @ cv2.Rodrigues(np.array([0, angle, 0]))[0] @ np.linalg.inv(matrix)
        assert monitor(cv2.warpPerspective(easy_frame.rgb, turn, (640, 480)), easy_frame.camera)
    assert monitor.views == 1


def test_empty_sets_ring_the_alarm(estimator, seen):
    # The pose score's sets are never empty.
    monitor = Monitor(Estimator.load("demo", score="ellipse", simulated=True))
    monitor.growth["tugboat"] = 1e-3  # Sets this small have no member.
    for view in seen:
        show(monitor, view)
    assert "tugboat/empty" in monitor.void_reason


def test_labels_restore_coverage_under_a_wrong_focal_length(estimator, frames, seen):
    """The objects are truly a third farther than they look."""
    monitor, hits = Monitor(estimator, false_alarms=0), []
    for frame, view in list(zip(frames, seen, strict=True)) * 6:
        pose, estimates = frame.labels[0].pose, show(monitor, view)
        truth = pose[None, :3, :3], pose[None, :3, 3] * (1, 1, 4 / 3)
        hits += [each.contains(*truth)[0] for each in estimates]
        monitor.learn(estimates, truth)
    assert np.mean(hits[:10]) < 0.5
    assert np.mean(hits[60:]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("depth", "cause"), [(1, ""), (1.15, "tugboat/missed")])
def test_labels_that_the_calibrated_sets_miss_ring_the_alarm(estimator, frames, seen, depth, cause):
    """Although sets that labels have grown may hold them."""
    monitor = Monitor(estimator)
    monitor.growth["tugboat"] = 30.0
    for frame, view in zip(frames, seen, strict=True):
        pose = frame.labels[0].pose
        monitor.learn(show(monitor, view), (pose[None, :3, :3], pose[None, :3, 3] * (1, 1, depth)))
    assert monitor.missed["tugboat"] <= 3
    assert monitor.alarm.cause == cause


def test_misses_of_one_view_or_from_before_a_reset_ring_no_alarm(estimator, seen):
    monitor, far = Monitor(estimator), (np.eye(3)[None], np.array([[0, 0, 90.0]]))
    earlier = [show(monitor, view) for view in seen]
    monitor.reset()
    for estimates in earlier + [show(monitor, seen[0]) for _ in range(30)]:
        monitor.learn(estimates, far)
    assert monitor.missed["tugboat"] > 50
    assert not monitor.void_reason


def test_a_frame_without_the_object_teaches_nothing_and_the_largest_sets_can_be_made(estimator, seen):
    monitor, view = Monitor(estimator), next(view for view in seen if view[1])
    monitor.learn(show(monitor, view), (np.zeros((0, 3, 3)), np.zeros((0, 3))))
    assert (monitor.growth, monitor.labelled) == ({"tugboat": 1}, {})
    monitor.growth["tugboat"] = MAX_GROWTH
    assert show(monitor, view)[0].bounds.translation > 1
