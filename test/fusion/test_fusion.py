"""The library and the commands, on a simulated arm."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from purse_ros.cli import main
from purse_ros.datasets.bags.writer import write_bag
from purse_ros.estimator import Estimator
from purse_ros.fusion import Fusion
from purse_ros.geometry import Pose
from purse_ros.training.simulator import Simulator
from purse_ros.training.workcell import Workcell


@pytest.fixture(scope="module")
def simulator(estimator):
    return Simulator({1: estimator.bundle.objects[0].mesh})


@pytest.mark.slow
def test_an_arms_recording_calibrates_groups_that_shrink_the_set_until_the_part_is_pushed(
    simulator, bundle_copy, tmp_path, capsys
):
    cell, bundle = Workcell(simulator, 3, 3.5), str(bundle_copy)
    frames = [cell.look(*np.radians([30 * number, 30 + 25 * (number // 12)])) for number in range(22)]
    write_bag(tmp_path / "arm", frames, [1], simulated=True)
    assert main(["calibrate", bundle, str(tmp_path / "arm"), "--every-frame", "--precision", "int8"]) == 0
    assert "of 2 views of tugboat" in capsys.readouterr().out

    cell, fusion = (
        Workcell(simulator, 4, 3.5),
        Fusion(Estimator.load(bundle, simulated=True, device="cpu"), views=2),
    )
    frames = [cell.look(*np.radians([azimuth, 35])) for azimuth in (0, 100)]
    (first,), (second,) = (fusion(each.rgb, each.camera, each.camera_pose) for each in frames)
    assert (first.id, second.id, second.views, second.guarantee.in_force) == (1, 1, 2, True)
    assert second.bounds.center_translation < first.bounds.center_translation
    assert second.contains(*Pose.from_matrix(frames[1].camera_pose) @ frames[1].poses_of(1))[0]

    write_bag(tmp_path / "other", frames, [1], simulated=True)
    result = tmp_path / "figures.json"
    assert main(["evaluate", bundle, str(tmp_path / "other"), "--views", "2", "--json", str(result)]) == 0
    figures = json.loads(result.read_text())["all"]
    assert (figures["covered"], figures["frames"]) == (1, 1)
    assert figures["center_bound"] == pytest.approx(second.bounds.center_translation, rel=0.02)

    cell.push(2 * second.bounds.center_translation * frames[1].camera_pose[:3, 2])
    frame = cell.look(*np.radians([100, 35]))
    (pushed,) = fusion(frame.rgb, frame.camera, frame.camera_pose)
    assert (pushed.id, pushed.views, pushed.moved, pushed.guarantee.in_force) == (1, 1, True, False)


@pytest.mark.slow
def test_separate_scenes_calibrate_no_groups(estimator, depth_frames):
    from purse_ros.calibrating.groups import calibrate_groups
    from purse_ros.calibrating.records import Recorder

    recorder = Recorder(estimator.bundle)
    for frame in depth_frames:
        recorder.predict(replace(frame, depth=None), estimator.pipeline)
    records, rng = list(recorder.records.values()), np.random.default_rng(0)
    assert not calibrate_groups(estimator.bundle.objects, records, "pose", {}, rng).groups


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": 0}, "whole number"),
        ({"camera_error": (0.5, 2)}, "implausible"),
        ({"camera_error": (np.nan, 0)}, "implausible"),
        ({"max_view_age": 0}, "positive"),
        ({"least_elevation": 30}, "radians"),
    ],
)
def test_a_bad_option_is_refused(estimator, options, message):
    with pytest.raises(ValueError, match=message):
        Fusion(estimator, **options)


def test_an_epsilon_too_small_to_share_is_refused(estimator):
    with pytest.raises(ValueError, match="views would share epsilon"):
        Fusion(estimator.at(1.5 / estimator.guarantees["tugboat"].frames))


@pytest.mark.parametrize("views", [3, 8])
def test_each_cure_for_an_epsilon_too_small_to_share_works(estimator, views):
    strict = estimator.at(2.5 / estimator.guarantees["tugboat"].frames)
    with pytest.raises(ValueError, match=f"{views} views would share") as refusal:
        Fusion(strict, views)
    fewer, epsilon = re.search(r"views to (\d), or raise epsilon to (.*)\.$", str(refusal.value)).groups()
    Fusion(strict, int(fewer))
    Fusion(estimator.at(float(epsilon)), views)


@pytest.mark.parametrize(
    ("pose", "message"),
    [
        (np.eye(3), "shape"),
        (np.full((4, 4), np.nan), "finite"),
        (np.diag([2, 2, 2, 1]), "orthonormal"),
        (Pose(np.eye(3), np.ones(3)).as_matrix().T, "transposed"),
    ],
)
def test_a_bad_camera_pose_is_refused(estimator, frames, pose, message):
    with pytest.raises(ValueError, match=f"camera_pose.*{message}"):
        Fusion(estimator)(frames[0].rgb, frames[0].camera, pose)
