import json
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from purse_ros.benchmark.scenes import grid_frames
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.scores import SCORES, Terms
from purse_ros.estimator import Estimator, conformalize
from purse_ros.geometry import Camera, Pose, angle_between
from purse_ros.networks.crops import Pyramid
from purse_ros.objects.symmetry import turns_about
from purse_ros.perception.exposure import brightened
from purse_ros.perception.observation import Observation
from purse_ros.settings import ExposureSettings

CALIBRATION = "calibration.int8.json"
ANY_GUARANTEE = Rule().guarantee(Terms(keypoints=np.ones((20, 4))))


def holds_truth(estimate, frame):
    return estimate.contains(*frame.poses_of(1))[0]


@pytest.mark.slow
def test_sets_hold_the_truth_on_new_frames_and_bounds_hold_every_sample(estimator, frames):
    found = [(estimate, frame) for frame in frames for estimate in estimator(frame.rgb, frame.camera)]
    assert len(found) >= 25
    assert np.mean([holds_truth(*pair) for pair in found]) >= 0.75
    for estimate in (estimate for estimate, _ in found if estimate.pose):
        rotations, translations = estimate.samples
        assert len(rotations) == 100
        assert estimate.contains(rotations, translations).all()
        assert estimate.contains([estimate.rotation], [estimate.translation]).all()
        assert angle_between(estimate.rotation, rotations).max() <= estimate.bounds.rotation
        assert (
            np.linalg.norm(translations - estimate.translation, axis=1).max() <= estimate.bounds.translation
        )


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_pose_is_a_member_exactly_when_its_score_is_under_the_threshold(
    pipeline, easy_frame, score, symmetric
):
    (prediction,) = pipeline(Observation(easy_frame.rgb, easy_frame.camera))
    rng = np.random.default_rng(0)
    poses = np.tile(easy_frame.labels[0].pose, (200, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.08, (200, 3))).as_matrix() @ poses[:, :3, :3]
    poses[:, :3, 3] += rng.normal(0, (0.003, 0.003, 0.02), (200, 3))
    if symmetric:  # Not a group, and about an axis that misses the origin.
        turns = turns_about(np.array([0, 0, 1.0]), np.array([0.02, 0, 0]), np.array([0, 2.0]))
        prediction = replace(
            prediction, unit_sets={score: replace(prediction.unit_sets[score], symmetries=turns)}
        )
        poses[::2] = poses[::2] @ np.linalg.inv(turns[1])
    poses = Pose.from_matrix(poses)
    distances = Terms.stack([prediction.unit_sets[score].distances(pose) for pose in poses.unstack()])
    level = np.median(distances.worst)
    thresholds = Terms({name: np.full(values.shape[1], level) for name, values in distances.items()})
    margins = conformalize(prediction, score, thresholds, ANY_GUARANTEE, 10).purse.margins(*poses)
    np.testing.assert_allclose(margins, 1 - distances.worst / level, atol=1e-6)
    assert (margins[::2] >= 0).any()


def test_the_matcher_brings_a_rough_pose_to_the_truth(pipeline, easy_frame):
    (model,), truth, matrix = pipeline.bundle.objects, easy_frame.poses_of(1).at(0), easy_frame.camera.matrix
    turn, image = Rotation.from_rotvec([0.12, -0.1, 0.1]).as_matrix(), Pyramid(easy_frame.rgb)
    pose = Pose(turn @ truth.rotation, truth.translation * 1.05 + 0.004)
    for _ in range(4):
        pose = pipeline.refiner(image, [(model, pose)], matrix)[0].fit.pose
    assert angle_between(pose.rotation, truth.rotation) < 0.05
    assert np.linalg.norm(pose.translation - truth.translation) < 0.015 * truth.translation[2]
    behind = pose._replace(translation=-pose.translation)
    assert pipeline.refiner(image, [(model, behind)], matrix) == [None]


def test_sets_nest_as_epsilon_falls(easy_frame):
    (small,), (large,) = (
        Estimator.load("demo", epsilon)(easy_frame.rgb, easy_frame.camera) for epsilon in (0.3, 0.05)
    )
    assert large.contains(*small.samples).all()
    assert not small.contains(*large.samples).all()


def test_one_frame_gives_one_answer(estimator, easy_frame):
    first, second = (estimator(easy_frame.rgb, easy_frame.camera)[0] for _ in range(2))
    np.testing.assert_array_equal(first.samples[1], second.samples[1])


@pytest.mark.slow
def test_a_frame_full_of_instances_has_a_set_for_most(estimator):
    frames = list(islice(grid_frames(estimator.bundle.objects, 20, 640, 480), 3))
    found = [(estimate, frame) for frame in frames for estimate in estimator(frame.rgb, frame.camera)]
    truths = [(estimate, np.array([label.pose for label in frame.labels])) for estimate, frame in found]
    assert 36 <= len(found) <= 60
    assert np.mean([each.contains(poses[:, :3, :3], poses[:, :3, 3]).any() for each, poses in truths]) > 0.6


def test_an_empty_set_has_no_estimate(pipeline, easy_frame):
    (prediction,) = pipeline(Observation(easy_frame.rgb, easy_frame.camera))
    estimate = conformalize(prediction, "ellipse", Terms(keypoints=np.full(16, 0.01)), ANY_GUARANTEE, 10)
    assert (estimate.empty, estimate.rotation, estimate.translation, estimate.bounds) == (
        True,
        None,
        None,
        None,
    )


@pytest.mark.parametrize("size", [(480, 640), (1, 1), (3, 5000)])
def test_a_blank_frame_has_no_sets(estimator, easy_frame, size):
    assert estimator(np.full((*size, 3), 90, np.uint8), Camera(easy_frame.camera.matrix, *size[::-1])) == []


def test_two_instances_get_a_set_each(estimator, easy_frame):
    (alone,) = estimator(easy_frame.rgb, easy_frame.camera)
    x, y = np.rint(alone.purse.centers.mean(axis=0)).astype(int)
    patch = cv2.getRectSubPix(easy_frame.rgb, (320, 480), (float(x), float(y)))
    left, right = sorted(
        estimator(np.hstack([patch, patch]), easy_frame.camera), key=lambda each: each.translation[0]
    )
    np.testing.assert_allclose(right.purse.centers - left.purse.centers, np.tile([320, 0], (16, 1)), atol=10)


def test_a_larger_frame_gives_the_same_pose(estimator, easy_frame):
    matrix = np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]]) @ easy_frame.camera.matrix
    (small,) = estimator(easy_frame.rgb, easy_frame.camera)
    (large,) = estimator(
        cv2.resize(easy_frame.rgb, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC),
        Camera(matrix, 1920, 1440),
    )
    assert angle_between(small.rotation, large.rotation) < small.bounds.rotation / 3
    np.testing.assert_allclose(small.translation, large.translation, atol=small.bounds.translation / 3)


def test_the_promise_is_in_force_only_on_the_calibrated_kind_of_camera(estimator, easy_frame):
    rgb, camera = easy_frame.rgb, easy_frame.camera
    assert estimator(rgb, camera)[0].guarantee.in_force
    assert "renders" in Estimator.load("demo")(rgb, camera)[0].guarantee.void_reason
    for other in (
        Camera(camera.matrix * [[1.02], [1.02], [1]], 640, 480),
        Camera(camera.matrix, 640, 480, [0.01, 0, 0, 0]),
    ):
        assert "calibrated camera" in estimator(rgb, other)[0].guarantee.void_reason


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((480, 640, 3)), "uint8"),
        (np.zeros((480, 640), np.uint8), "uint8"),
        (np.zeros((48, 64, 3), np.uint8), "64×48"),
    ],
)
def test_a_wrong_image_is_refused(estimator, easy_frame, image, cause):
    with pytest.raises(ValueError, match=cause):
        estimator(image, easy_frame.camera)


def truncate(path):
    path.write_bytes(path.read_bytes()[:500])


def edit(**changes):
    return lambda path: path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def setting(section, **changes):
    """None removes one."""

    def change(path):
        values = {**json.loads(path.read_text())[section], **changes}
        edit(**{section: {name: value for name, value in values.items() if value is not None}})(path)

    return change


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("manifest.json", lambda path: path.unlink(), "manifest.json is missing"),
        ("manifest.json", truncate, "truncated"),
        ("manifest.json", edit(format_version=99), "newer"),
        ("manifest.json", setting("network", crop_padding=2.0), "other weights or settings"),
        ("manifest.json", setting("pose_score", angle_scale=1.8), "other weights or settings"),
        ("manifest.json", setting("refinement", rounds=None), "refinement.rounds is missing"),
        ("manifest.json", setting("refinement", rounds=2.5), "whole number"),
        ("manifest.json", setting("search", shure=0.5), "no setting search.shure"),
        ("manifest.json", edit(format_version=2), "never released"),
        ("manifest.json", setting("network", min_confidence="0.5"), "must be a number"),
        ("manifest.json", setting("network", min_confidence=50), "from 0.01 to 0.9"),
        ("manifest.json", lambda path: path.write_text("[]"), "manifest.json"),
        ("weights.safetensors", lambda path: path.unlink(), "weights.safetensors is missing"),
        ("weights.safetensors", truncate, "truncated"),
        ("matcher.safetensors", truncate, "matcher.safetensors beside it is truncated"),
        ("meshes.safetensors", lambda path: path.unlink(), "meshes.safetensors is missing"),
        (
            CALIBRATION,
            lambda path: [each.unlink() for each in path.parent.glob("calibration*")],
            "purse calibrate",
        ),
        (CALIBRATION, edit(format_version=1), "never released.*purse calibrate"),
        ("read.int8.onnx", truncate, "read.int8.onnx beside it is truncated"),
        (CALIBRATION, truncate, "truncated"),
        (CALIBRATION, edit(precision="float32"), "precision"),
        (CALIBRATION, edit(distances={"tugboat": {"pose": [[1.0]] * 50}}), "changed after"),
        (CALIBRATION, edit(simulated=False), "changed after"),
    ],
)
def test_a_damaged_bundle_is_refused_in_one_line(bundle_copy, name, damage, cause):
    damage(bundle_copy / name)
    with pytest.raises(ValueError, match=cause) as refusal:
        Estimator.load(bundle_copy, device="cpu")
    assert "\n" not in str(refusal.value)


def test_a_bundle_that_an_editor_saved_again_still_loads(bundle_copy, estimator):
    for path in bundle_copy.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Estimator.load(bundle_copy).bundle.fingerprint == estimator.bundle.fingerprint


@pytest.mark.slow
def test_the_library_runs_without_ros():
    blocked = "sys.modules.update(dict.fromkeys(['rclpy', 'purse_ros.msg', 'std_msgs', 'trimesh']))"
    code = f"import sys; {blocked}; import purse_ros.training.loop, purse_ros.evaluation.metrics, purse_ros.frames"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_dim_frame_is_brightened_and_a_lit_object_on_black_is_not(estimator, easy_frame):
    (lit,), (dim,) = (estimator(rgb, easy_frame.camera) for rgb in (easy_frame.rgb, easy_frame.rgb // 12))
    assert lit.contains(dim.rotation[None], dim.translation[None])[0]
    on_black = np.full_like(easy_frame.rgb, 10)
    on_black[200:240, 300:340] = (200, 40, 40)
    np.testing.assert_array_equal(brightened(on_black, ExposureSettings()), on_black)
