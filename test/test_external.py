"""Sets around another estimator's poses."""

import re
import shutil

import numpy as np
import pytest
from external_source import TAG, given_poses
from scipy.spatial.transform import Rotation

from purse_ros.cli import main
from purse_ros.datasets.bop_results import read_results, write_results
from purse_ros.estimator import Estimator
from purse_ros.geometry import Pose
from purse_ros.monitor import Monitor


@pytest.fixture(scope="module")
def external(external_bundle):
    return Estimator.load(external_bundle, simulated=True, device="cpu")


def sets_of(estimator, frame, poses, rgb=True):
    return estimator(frame.rgb if rgb else None, frame.camera, poses={"tugboat": poses})


def test_the_picture_gives_smaller_sets_than_one_radius(external, frames):
    external, sizes = external.at(0.2), {}  # At 0.1, the one worst of its 18 frames would decide.
    for rgb in (True, False):
        pairs = [
            (each, frame)
            for frame, poses in zip(frames[18:], given_poses(frames[18:], 1), strict=True)
            for each in sets_of(external, frame, poses, rgb)
        ]
        assert len(pairs) >= 10
        assert all(each.guarantee.in_force for each, _ in pairs)
        assert np.mean([each.contains(*frame.poses_of(1))[0] for each, frame in pairs]) >= 0.6
        sizes[rgb] = np.median([each.bounds.rotation for each, _ in pairs])
    assert sizes[True] < 0.8 * sizes[False]


def test_a_pose_in_the_wrong_place_is_rejected_and_one_the_wrong_way_round_is_mended(external, easy_frame):
    truth, (model,) = easy_frame.poses_of(1).at(0), external.bundle.objects
    aside = truth.shifted(np.array([0.17, 0.1, 0]) * -np.sign(truth.translation))
    assert sets_of(external, easy_frame, aside) == []
    (kept,) = sets_of(external, easy_frame, Pose.stack([aside, truth]))
    assert kept.unresolved == 1

    turn = Rotation.from_rotvec([0, 0, np.pi]).as_matrix()
    (mended,) = sets_of(external, easy_frame, truth @ Pose(turn, model.center - turn @ model.center))
    assert mended.pose.gap_to(truth, model.center)[0] < np.radians(6)


def test_a_monitor_takes_poses_with_or_without_a_picture(external, easy_frame):
    monitor, poses = Monitor(external), {"tugboat": easy_frame.poses_of(1)}
    found = [monitor(rgb, easy_frame.camera, poses=poses)[0] for rgb in (easy_frame.rgb, None)]
    assert [np.isnan(each.confidence) for each in found] == [False, True]
    assert monitor.views == 1


def test_another_source_gets_no_promise(external_bundle, easy_frame):
    for name, in_force in (("mine", True), ("theirs", False)):
        estimator = Estimator.load(external_bundle, simulated=True, source=name)
        guarantee = sets_of(estimator, easy_frame, easy_frame.poses_of(1))[0].guarantee
        assert guarantee.in_force == in_force
    assert "from theirs, and the calibration is of those from mine" in guarantee.void_reason


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pose: {"tugboat": pose._replace(translation=1000 * pose.translation)}, "millimetres"),
        (lambda pose: {"tugboat": pose._replace(rotation=2 * pose.rotation)}, "orthonormal"),
        (lambda pose: {"tugboat": pose.at([0] * 300)}, "the limit is"),
        (lambda pose: {"duck": pose}, "no object 'duck'"),
        (lambda pose: None, "finds nothing by itself"),
    ],
)
def test_malformed_poses_are_refused(external, easy_frame, spoil, message):
    with pytest.raises(ValueError, match=message):
        external(easy_frame.rgb, easy_frame.camera, poses=spoil(easy_frame.poses_of(1)))


def test_poses_are_never_ignored_in_silence(estimator, easy_frame, bop_folder, capsys):
    with pytest.raises(ValueError, match="adopt --external"):
        sets_of(estimator, easy_frame, easy_frame.poses_of(1))
    assert main(["evaluate", "demo", str(bop_folder), "--poses", "mine.csv"]) == 1
    assert "adopt --external" in capsys.readouterr().err


@pytest.mark.slow
def test_a_tags_offset_is_found_and_then_applied(
    external_bundle, frames, bop_folder, easy_frame, tmp_path, capsys
):
    bundle = shutil.copytree(external_bundle, tmp_path / "bundle")
    write_results(tmp_path / "tag.csv", [each @ TAG for each in given_poses(frames, 2)])
    command = [
        "calibrate",
        str(bundle),
        str(bop_folder),
        "--poses",
        str(tmp_path / "tag.csv"),
        "--precision",
        "int8",
    ]
    assert main(command) == 1
    (offset,) = re.findall(r"--offset (\S+)", capsys.readouterr().err)
    assert main([*command, "--offset", offset, "--simulated"]) == 0
    estimator, truth = Estimator.load(bundle, simulated=True), easy_frame.poses_of(1)
    (estimate,) = sets_of(estimator, easy_frame, truth @ TAG)
    assert estimate.contains(*truth)[0]
    assert estimate.bounds.center_translation < 0.03


@pytest.mark.parametrize(
    "change",
    [lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n", lambda text: text.replace(",", ", ")],
)
def test_a_results_file_may_be_saved_by_a_spreadsheet(frames, tmp_path, change):
    path = write_results(tmp_path / "mine.csv", [frames[0].poses_of(1)])
    path.write_bytes(change(path.read_text()).encode())
    np.testing.assert_allclose(
        read_results(path, {"tugboat": 1})[1, 0]["tugboat"].as_matrix()[0],
        frames[0].labels[0].pose,
        atol=1e-9,
    )


def test_a_results_file_in_metres_is_refused(frames, tmp_path):
    pose = frames[0].poses_of(1)
    path = write_results(tmp_path / "mine.csv", [pose._replace(translation=pose.translation / 1000)])
    with pytest.raises(ValueError, match=r"line 2.*millimetres"):
        read_results(path, {"tugboat": 1})
