"""The laws of fused sets."""

import numpy as np
import pytest
from hard_scenes import camera_offset
from synthetic_views import camera_at, random_pose, seen, with_turns

from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.scores import Terms
from purse_ros.fusion.group_calibration import GroupCalibration, Groups, group_file
from purse_ros.fusion.group_score import group_cut, group_score
from purse_ros.fusion.intersection import enclosing_cut
from purse_ros.fusion.promise import FusedPromise
from purse_ros.fusion.scene import Scene
from purse_ros.fusion.selection import next_view, spread
from purse_ros.fusion.views import EXACT_CAMERA, CameraError, View
from purse_ros.geometry import Pose, PoseCut, Verdict
from purse_ros.geometry.ball import PoseBall
from purse_ros.geometry.symmetry import copies

ERROR = CameraError(np.radians(0.5), 0.002)


@pytest.fixture(scope="module")
def model(estimator):
    return estimator.bundle.objects[0]


@pytest.fixture(scope="module")
def calibration(model):
    """Of predictions whose `size` is uniform up to 1."""
    rng, camera, truth = np.random.default_rng(0), camera_at(0), Pose.identity()
    rows = [
        seen(model, truth, camera, size, rng).unit_sets["pose"].distances(camera.inverse().at(None))
        for size in np.linspace(0.01, 1, 119)
    ]
    return Calibration("", "int8", False, [], [], {model.name: {"pose": Terms.stack(rows)}})


def scene_of(model, calibration, groups=(), error=EXACT_CAMERA, **options):
    promise = FusedPromise.of(model.name, Rule(), 3, calibration, None, GroupCalibration(list(groups)))
    return Scene(lambda _: promise, error, **options)


def look(scene, model, degrees, truth=None, size=0.1, stamp=None):
    camera, rng = camera_at(degrees), np.random.default_rng(0)
    return scene.add(seen(model, truth or Pose.identity(), camera, size, rng), 1, camera, stamp)


def ball(model, cut):
    return PoseBall(model.center, cut, model.symmetry.transforms)


def test_a_ball_answers_in_its_own_frame_wherever_it_lies(model):
    rng = np.random.default_rng(0)
    for radius in (0.004, 0.8):
        pose = random_pose(rng, spread=3)
        purse = ball(model, PoseCut(*pose, 0.1, radius))
        samples, bounds = purse.sample(100, rng), purse.bounds(*pose)
        assert purse.contains(
            *Pose.stack([samples, bounds.rotation_witness, bounds.translation_witness])
        ).all()
        assert (bounds.rotation, bounds.center_translation) == pytest.approx((0.1, radius), rel=0.01)
        assert ((bounds.box_min <= samples.translation) & (samples.translation <= bounds.box_max)).all()
        assert purse.within(*pose, 0.11, 1.1 * radius, point=model.center).verdict is Verdict.HOLDS
        assert purse.contains(*purse.within(*pose, 0.11, 0.9 * radius, point=model.center).witness.at(None))[
            0
        ]

        reach = purse.reach(model.hull, [[0, 0, 1]])
        top = reach.upper[0]
        assert samples.apply(model.hull)[..., 2].max() <= top
        assert reach.witnesses[0].apply(model.hull)[:, 2].max() == pytest.approx(
            top, abs=0.002 + 0.01 * radius
        )
        assert purse.clear_of(model.hull, [[0, 0, -1]], [-top - 0.01]).verdict is Verdict.HOLDS
        assert purse.contains(*purse.clear_of(model.hull, [[0, 0, -1]], [radius - top]).witness.at(None))[0]


@pytest.mark.parametrize("order", [1, 2, 40])
def test_a_pose_that_every_view_holds_is_in_the_fused_set_whatever_the_cameras_error(model, order):
    rng, model, tested = np.random.default_rng(order), with_turns(model, order), 0
    for _ in range(40):
        truth, views, scores = random_pose(rng, 0.01), [], []
        for camera in map(camera_at, rng.uniform(0, 360, 3)):
            copy = copies(truth, model.symmetry.transforms).at(rng.integers(order))
            found = seen(model, copy, camera, 0.97, rng)
            scores.append(found.unit_sets["pose"].distances((camera.inverse() @ truth).at(None)).worst)
            given = camera @ Pose.from_matrix(camera_offset(ERROR, rng))
            views.append(View.of(found, "pose", given).allowing(ERROR))
        if max(scores) <= 1:
            tested += 1
            assert ball(model, enclosing_cut(views)).contains(*truth.at(None))[0]
    assert tested > 20


def test_a_groups_set_holds_each_pose_of_that_score_whatever_the_cameras_error(model):
    rng = np.random.default_rng(0)
    for _ in range(60):
        truth, exact, given = random_pose(rng, 0.01), [], []
        for camera in map(camera_at, rng.uniform(20, 120, 3).cumsum()):
            found = seen(model, truth, camera, rng.random(), rng)
            exact.append(View.of(found, "pose", camera))
            given.append(View.of(found, "pose", camera @ Pose.from_matrix(camera_offset(ERROR, rng))))
        score = group_score(exact, truth.at(None))
        assert ball(model, group_cut(given, score, ERROR)).contains(*truth.at(None))[0]
        assert ball(model, group_cut(exact, score, EXACT_CAMERA)).margins(*truth.at(None)) == pytest.approx(
            0, abs=1e-6
        )


@pytest.mark.parametrize("shared", [True, False])
def test_sharing_epsilon_keeps_the_promise_whether_or_not_the_views_share_their_errors(
    model, calibration, shared
):
    rng, wrong = np.random.default_rng(1), []
    for size in np.linspace(0.01, 1, 50):
        scene, truth = scene_of(model, calibration), random_pose(rng)
        for camera in map(camera_at, (0, 90, 180)):
            fused = scene.add(seen(model, truth, camera, size if shared else rng.random(), rng), 1, camera)
        wrong.append(fused.guarantee.in_force and not fused.purse.contains(*truth.at(None))[0])
    assert np.mean(wrong) <= 0.1


def test_distinct_views_shrink_the_set_and_repeated_ones_do_not(model, calibration):
    scene = scene_of(model, calibration)
    still = [look(scene, model, 0) for _ in range(5)]
    assert {(each.views, each.purse.cut.distance) for each in still} == {(1, still[0].purse.cut.distance)}
    moved = look(scene, model, 100)
    assert (moved.views, moved.guarantee.coverage) == (2, 0.9)
    assert moved.purse.cut.distance < 0.7 * still[0].purse.cut.distance


def test_groups_serve_only_views_as_far_apart_as_those_that_calibrated(model, calibration):
    groups = [Groups(model.name, 3, [0.5] * 19, [np.radians(50)] * 19)]
    for step, frames in ((25, 119), (90, 19)):
        scene = scene_of(model, calibration, groups)
        *_, fused = (look(scene, model, step * number) for number in range(3))
        assert fused.guarantee.frames == frames
        assert (spread([each.unit for each in fused.looks]) > np.radians(50)) == (frames == 19)


def test_a_push_along_a_still_cameras_line_of_sight_drops_every_view(model, calibration):
    scene = scene_of(model, calibration)
    *_, before = (look(scene, model, degrees) for degrees in (0, 90, 180))
    pushed = Pose.identity().shifted(2 * before.purse.cut.distance * camera_at(180).rotation[:, 2])
    first, second = (look(scene, model, 180, pushed) for _ in range(2))
    assert "moved" in first.guarantee.void_reason
    assert (first.views, second.views, second.guarantee.in_force) == (1, 1, True)
    assert second.purse.contains(*pushed.at(None))[0]


def test_old_views_are_forgotten(model, calibration):
    scene = scene_of(model, calibration, max_age=60)
    assert [
        look(scene, model, degrees, stamp=stamp).views for degrees, stamp in ((0, 0), (90, 59), (90, 61))
    ] == [1, 2, 1]


def test_the_next_view_is_square_to_the_last_and_above_the_table(model):
    rng = np.random.default_rng(0)
    view = View.of(seen(model, Pose.identity(), camera_at(40), 0, rng), "pose", camera_at(40))
    direction = next_view([view], 3, np.radians(30))
    assert abs(direction @ view.direction) < 0.25
    assert direction[2] >= 0.5


def test_groups_are_used_only_beside_their_own_calibration(model, calibration, estimator, tmp_path):
    groups = GroupCalibration([Groups(model.name, 3, [0.5] * 9, [1.0] * 9)])
    groups.save(tmp_path, calibration)
    assert GroupCalibration.load(tmp_path, calibration) == groups
    assert groups.promise(model.name, 3, Rule(0.05)) is None
    assert not GroupCalibration.load(tmp_path, estimator.calibration).groups
    path = group_file(tmp_path, calibration)
    path.write_text(path.read_text().replace("0.5", "0.1"))
    with pytest.raises(ValueError, match="changed after it was written"):
        GroupCalibration.load(tmp_path, calibration)
