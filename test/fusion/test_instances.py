"""Ids over time."""

import numpy as np
import pytest
from synthetic_views import camera_at, random_pose, seen

from purse_ros.fusion import Tracker
from purse_ros.geometry import Pose


@pytest.mark.parametrize("has_poses", [True, False])
@pytest.mark.parametrize("is_tray", [True, False])
def test_six_identical_parts_keep_their_ids_under_a_moving_wrist(estimator, has_poses, is_tray):
    (model,), rng, tracker, ids = estimator.bundle.objects, np.random.default_rng(0), Tracker(), {}
    places = 0.7 * model.diameter * np.array([(x, y, 0) for x in (-1, 0, 1) for y in (-0.5, 0.5)])
    parts = [Pose(np.eye(3) if is_tray else random_pose(rng).rotation, place) for place in places]
    for camera in map(camera_at, range(0, 360, 10)):
        visible = rng.permutation(6)[: rng.integers(4, 7)].tolist()
        found = tracker(
            [seen(model, parts[each], camera, 0.6, rng) for each in visible], camera if has_poses else None
        )
        assert [ids.setdefault(*pair) for pair in zip(visible, found, strict=True)] == found
    assert len(set(ids.values())) == 6


def test_a_full_tray_keeps_its_ids_under_a_camera_with_no_pose(estimator):
    """There are too many pairs of parts for each to propose a motion."""
    (model,), rng, tracker, ids = estimator.bundle.objects, np.random.default_rng(0), Tracker(), {}
    places = 0.7 * model.diameter * np.array([(x - 2.5, y - 2, 0) for x in range(6) for y in range(5)])
    for step, camera in enumerate(map(camera_at, range(0, 120, 6))):
        visible = rng.permutation(30)[: 27 if step else 30].tolist()
        found = tracker([seen(model, Pose(np.eye(3), places[each]), camera, 0.6, rng) for each in visible])
        assert [ids.setdefault(*pair) for pair in zip(visible, found, strict=True)] == found


def test_an_id_outlasts_a_brief_absence_and_is_never_used_again(estimator):
    (model,), camera, tracker = estimator.bundle.objects, camera_at(0), Tracker()
    part = [seen(model, Pose.identity(), camera, 0, np.random.default_rng(0))]
    stamps = iter(np.arange(1000) / 30)

    def after(frames):
        assert not any(tracker([], camera, next(stamps)) for _ in range(frames))
        return tracker(part, camera, next(stamps))

    assert [after(0), after(120), after(180)] == [[1], [1], [2]]


def test_a_lone_part_keeps_its_id_as_it_is_carried_but_a_part_elsewhere_is_new(estimator):
    (model,), camera, tracker = estimator.bundle.objects, camera_at(0), Tracker()
    rng = np.random.default_rng(0)
    here, there = ([seen(model, Pose(np.eye(3), np.array([0, y, 0])), camera, 0, rng)] for y in (0, 0.3))
    assert [tracker(each, camera) for each in (here, there, [], here)] == [[1], [1], [], [2]]
