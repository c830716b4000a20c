"""Sets with depth: smaller where it agrees with the picture, and never trusted where it does not."""

import json
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from hard_scenes import hidden, silhouette, smeared, stage, with_holes

from purse_ros.cli import main
from purse_ros.conformal.calibration_files import calibration_file
from purse_ros.datasets.bop import BopFolder, write_scene
from purse_ros.estimator import Estimator
from purse_ros.geometry import Camera, Verdict
from purse_ros.monitor import Monitor
from purse_ros.training.simulator import simulate

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def rgbd():
    return Estimator.load("demo", simulated=True, device="cpu", depth=True)


def only(estimator, frame, depth):
    (estimate,) = estimator(frame.rgb, frame.camera, depth=depth)
    return estimate


def holds(estimate, frame):
    return estimate.contains(*frame.poses_of(1))[0]


@pytest.mark.slow
def test_depth_covers_the_truth_with_sets_that_a_gripper_can_use(rgbd, estimator, depth_frames):
    pairs = [
        (each, frame) for frame in depth_frames for each in rgbd(frame.rgb, frame.camera, depth=frame.depth)
    ]
    assert len(pairs) >= 25
    assert np.mean([holds(*pair) for pair in pairs]) >= 0.78
    answers = [each.within(*each.pose, np.radians(10), 0.01, point=each.center) for each, _ in pairs]
    assert np.mean([answer.verdict is Verdict.HOLDS for answer in answers]) >= 0.85
    by_colour = [each for frame in depth_frames[:10] for each in estimator(frame.rgb, frame.camera)]
    sizes = [
        np.median([each.bounds.center_translation for each in sets]) for sets in (by_colour, dict(pairs))
    ]
    assert sizes[1] < sizes[0] / 2


def test_colour_sets_are_narrow_across_the_line_of_sight(estimator, easy_frame):
    (estimate,) = estimator(easy_frame.rgb, easy_frame.camera)
    place = estimate.pose.apply(estimate.center)
    across = np.linalg.svd(place[None])[2][1:]
    assert (
        estimate.purse.reach([estimate.center], across, 1e-5).upper.max()
        < 0.6 * estimate.bounds.center_translation
    )
    assert (
        np.sqrt(np.linalg.eigvalsh(estimate.purse.shapes)).max()
        < 0.1 * np.ptp(estimate.purse.centers, axis=0).max()
    )


def test_without_a_depth_image_it_goes_by_colour_and_says_so(rgbd, estimator, easy_depth_frame):
    found, (wanted,) = (
        only(rgbd, easy_depth_frame, None),
        estimator(easy_depth_frame.rgb, easy_depth_frame.camera),
    )
    assert (found.guarantee.in_force, found.guarantee.used_depth) == (True, False)
    assert "no depth image" in found.guarantee.depth_fault
    assert found.contains(*wanted.samples).all()
    np.testing.assert_allclose(found.translation, wanted.translation)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda depth: 1000 * depth, "wrong unit"),
        (lambda depth: 10 * depth, "wrong unit"),
        (lambda depth: depth / 1000, "wrong unit"),
        (lambda depth: np.full_like(depth, np.nan), "holes"),
    ],
)
def test_faulty_depth_is_named_and_not_trusted(rgbd, easy_depth_frame, spoil, cause):
    estimate = only(rgbd, easy_depth_frame, spoil(easy_depth_frame.depth))
    assert (estimate.guarantee.in_force, estimate.guarantee.used_depth) == (True, False)
    assert cause in estimate.guarantee.depth_fault
    assert holds(estimate, easy_depth_frame)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda depth: np.full_like(depth, np.median(depth)), "only looks like"),
        (lambda depth: np.roll(depth, 90, axis=1), "out of register"),
        (lambda depth: 1.1 * depth, "depth's scale"),
    ],
)
def test_depth_that_contradicts_the_picture_voids_the_promise(rgbd, easy_depth_frame, spoil, cause):
    guarantee = only(rgbd, easy_depth_frame, spoil(easy_depth_frame.depth)).guarantee
    assert not guarantee.used_depth
    assert cause in guarantee.void_reason


@pytest.mark.parametrize("axis", [0, 1])
def test_depth_that_slips_aside_is_borne_and_then_named(rgbd, easy_depth_frame, axis):
    frame = easy_depth_frame
    sets = [only(rgbd, frame, np.roll(frame.depth, pixels, axis)) for pixels in (2, 4, 6, 8, 12, 20)]
    assert all(holds(each, frame) for each in sets)
    assert sets[0].guarantee.used_depth
    assert all("out of register" in each.guarantee.depth_fault for each in sets[-2:])


@pytest.mark.parametrize("length", [5, 8])
@pytest.mark.slow
def test_a_smear_too_slight_to_void_the_promise_widens_the_sets(rgbd, depth_frames, length):
    outcomes = [
        (each.guarantee.in_force, holds(each, frame))
        for frame in depth_frames[:16]
        for depth in (None, frame.depth)
        for each in rgbd(smeared(frame.rgb, length, RNG.uniform(0, 7)), frame.camera, depth=depth)
    ]
    assert outcomes.count((True, True)) >= 18
    assert outcomes.count((True, False)) <= 4


@pytest.mark.slow
def test_sets_grow_beyond_the_range_that_was_calibrated(rgbd):
    simulator, outcomes = stage(1, depth=True), []
    for _ in range(20):
        frame = simulator.shoot(simulator.stage.arrange(0, [], 8.5, 1, RNG), 8.5, RNG, RNG)
        outcomes += [holds(each, frame) for each in rgbd(frame.rgb, frame.camera, depth=frame.depth)]
    assert outcomes.count(True) >= 17


def test_a_gate_with_depth_fails_where_depth_never_served(depth_frames, tmp_path, capsys):
    write_scene(
        tmp_path, [replace(frame, depth=0 * frame.depth) for frame in depth_frames[:3]], simulated=True
    )
    assert main(["evaluate", "demo", str(tmp_path), "--depth", "--min-coverage", "0.1"]) == 3
    assert "depth served only 0.0%" in capsys.readouterr().err


def test_holes_and_what_hides_the_object_widen_its_set(rgbd, easy_depth_frame):
    (model,), frame = rgbd.bundle.objects, easy_depth_frame
    whole = only(rgbd, frame, frame.depth)
    for spoil, share in ((with_holes, 0.0), (hidden, 0.4)):
        spoilt = spoil(frame, model, 0.4, RNG)
        estimate = only(rgbd, spoilt, spoilt.depth)
        assert estimate.guarantee.used_depth
        assert estimate.bounds.center_translation > 1.05 * whole.bounds.center_translation
        assert estimate.hidden_share == pytest.approx(share + whole.hidden_share, abs=0.12)


def test_depth_of_any_resolution_gives_nearly_the_same_pose(rgbd, easy_depth_frame):
    frame = easy_depth_frame
    wanted = only(rgbd, frame, frame.depth)
    for scale in (0.5, 2):
        depth = cv2.resize(frame.depth, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST_EXACT)
        estimate = only(rgbd, frame, np.where(depth > 0, depth, np.nan).astype(float))
        assert estimate.guarantee.used_depth
        assert wanted.contains(*estimate.pose.at(None))[0]


def test_a_stereo_rectified_camera_sees_the_same_pose(rgbd, easy_depth_frame):
    frame, turn = easy_depth_frame, cv2.Rodrigues(np.array([0.03, -0.05, 0.01]))[0]
    rectified = only(
        rgbd, replace(frame, camera=Camera(frame.camera.matrix, 640, 480, rectification=turn)), frame.depth
    )
    assert rectified.guarantee.used_depth
    wanted = only(rgbd, frame, frame.depth).pose.apply(rectified.center)
    assert np.linalg.norm(turn @ rectified.pose.apply(rectified.center) - wanted) < 0.001


@pytest.mark.slow
def test_a_depth_scale_that_has_drifted_rings_the_alarm(rgbd):
    monitor = Monitor(rgbd)
    for frame in islice(simulate({1: rgbd.bundle.objects[0].mesh}, 12, depth=True), 80):
        monitor(frame.rgb, frame.camera, 1.035 * frame.depth)
        if monitor.void_reason:
            break
    assert "depth_farther" in monitor.void_reason


@pytest.mark.parametrize(
    ("depth", "message"),
    [
        (np.ones((480, 640), np.uint16), "Divide millimetres"),
        (np.ones((480, 640, 1)), r"\(H,W\) floats"),
        (np.ones((480, 848)), "registered"),
    ],
)
def test_malformed_depth_is_refused(rgbd, easy_frame, depth, message):
    with pytest.raises(ValueError, match=message):
        rgbd(easy_frame.rgb, easy_frame.camera, depth=depth)


def test_depth_is_never_ignored_in_silence(estimator, easy_depth_frame, lmo_bundle):
    with pytest.raises(ValueError, match="depth=True"):
        only(estimator, easy_depth_frame, easy_depth_frame.depth)
    with pytest.raises(ValueError, match=r"no calibration with depth.*--depth"):
        Estimator.load(lmo_bundle, depth=True)


@pytest.mark.slow
def test_the_two_calibrations_stand_side_by_side(bundle_copy, tmp_path, capsys):
    data, other, figures = (str(tmp_path / name) for name in ("data", "other", "figures.json"))
    assert main(["simulate", str(bundle_copy), "--out", data, "--frames", "14", "--seed", "21"]) == 0
    assert main(["simulate", str(bundle_copy), "--out", other, "--frames", "4", "--seed", "22"]) == 0
    assert main(["simulate", str(bundle_copy), "--out", other]) == 1
    calibrate = ["calibrate", str(bundle_copy), data, "--precision", "int8", "--every-frame"]

    def stored():
        return [calibration_file(bundle_copy, "int8", depth).read_bytes() for depth in (False, True)]

    before = stored()
    assert main([*calibrate, "--depth"]) == 0
    with_depth = stored()
    assert main(calibrate) == 0
    both = stored()
    assert before[0] == with_depth[0] != both[0]
    assert before[1] != with_depth[1] == both[1]

    # With no calibration by colour, one is made as well. Each knows its own data.
    calibration_file(bundle_copy, "int8").unlink()
    assert main([*calibrate, "--depth"]) == main([*calibrate[:2], "--depth"]) == 0
    assert stored() == both

    report = tmp_path / "report.html"
    assert (
        main(["evaluate", str(bundle_copy), other, "--depth", "--json", figures, "--report", str(report)])
        == 0
    )
    found = json.loads((tmp_path / "figures.json").read_text())
    assert (found["tested"], found["all"]["in_force"], found["all"]["used_depth"]) == ("stored", 1, 1)
    assert "of it hidden" in report.read_text()

    frames = [replace(frame, depth=10 * frame.depth) for frame in BopFolder(tmp_path / "data", depth=True)]
    write_scene(tmp_path / "tenths", frames, simulated=True)
    capsys.readouterr()
    assert main(["calibrate", str(bundle_copy), str(tmp_path / "tenths"), "--depth", *calibrate[3:]]) == 1
    assert "wrong unit" in capsys.readouterr().err
    assert stored() == both


@pytest.mark.slow
def test_the_real_cat_is_within_a_grasp(lmo_bundle, shared_data, tmp_path):
    options = [
        "--only",
        "cat",
        "--depth",
        "--every-frame",
        "--grasp",
        "10",
        "0.01",
        "--json",
        str(tmp_path / "cat.json"),
    ]
    assert main(["evaluate", str(lmo_bundle), str(shared_data / "lm_cat"), *options]) == 0
    figures = json.loads((tmp_path / "cat.json").read_text())["all"]
    assert 0.88 < figures["covered"] < 0.93
    assert figures["graspable_instances"] > 0.9
    assert np.degrees(figures["rotation_bound"]) < 4
    assert figures["center_bound"] < 0.007


def test_simulated_depth_lies_on_the_object_and_the_object_on_the_table(estimator, depth_frames):
    (model,) = estimator.bundle.objects
    for frame in depth_frames[:4]:
        points = frame.poses_of(1).apply(model.mesh.vertices)[0]
        seen = frame.depth[silhouette(frame, model) & (frame.depth > 0)]
        assert points[:, 2].min() < np.quantile(seen, 0.8) < points[:, 2].max()
        assert (points @ frame.camera_pose[2, :3]).min() + frame.camera_pose[2, 3] == pytest.approx(
            0, abs=1e-6
        )
