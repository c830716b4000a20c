import json
import shutil
from itertools import islice

import numpy as np
import pytest

from purse_ros.bundle import DEMO_BUNDLE, Bundle
from purse_ros.cli import main
from purse_ros.conformal.calibration import Calibration
from purse_ros.datasets.bop import write_scene
from purse_ros.estimator import Estimator
from purse_ros.training.adding import keep_extended
from purse_ros.training.demo_object import tugboat, write_tugboat
from purse_ros.training.simulator import simulate


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    """The second part is the boat again, so that it is found with no training."""
    folder = tmp_path_factory.mktemp("added")
    write_tugboat(folder / "twin.ply")
    options = ["--units", "m", "--upright", "--init", "demo", "--steps", "0", "--add-to", "demo"]
    assert main(["train", str(folder / "twin.ply"), *options, "--out", str(folder / "both")]) == 0
    return folder / "both"


def sets(estimator, frame, name):
    found = [each for each in estimator(frame.rgb, frame.camera) if each.name == name]
    return [(each.pose.as_matrix().tolist(), each.bounds.rotation, each.guarantee) for each in found]


def test_the_first_part_is_served_as_before_while_the_new_one_waits_and_after(
    added, estimator, frames, capsys
):
    both = Estimator.load(added, simulated=True, device="cpu")
    assert (list(both.guarantees), both.waiting) == (["tugboat"], ["twin"])
    before = [sets(estimator, frame, "tugboat") for frame in frames[:3]]
    assert any(before)
    assert [sets(both, frame, "tugboat") for frame in frames[:3]] == before
    assert main(["info", str(added)]) == 0
    assert "twin will be once it is calibrated" in capsys.readouterr().out

    data = added.with_name("data")
    write_scene(data / "000001", islice(simulate({2: tugboat()}, seed=21), 14), simulated=True)
    assert main(["calibrate", str(added), str(data), "--every-frame", "--precision", "int8"]) == 0
    assert "These keep their calibration: tugboat" in capsys.readouterr().out
    both = Estimator.load(added, simulated=True, device="cpu")
    assert [sets(both, frame, "tugboat") for frame in frames[:3]] == before
    assert any(sets(both, frame, "twin") for frame in frames[:3])
    assert Estimator.load(added, simulated=True, device="cpu", depth=True).waiting == []

    # Frames of another camera would lend the first part a promise that it was never calibrated for.
    cameras = data / "000001" / "scene_camera.json"
    stored = json.loads(cameras.read_text())
    cameras.write_text(
        json.dumps({key: {**each, "cam_K": [630, *each["cam_K"][1:]]} for key, each in stored.items()})
    )
    assert main(["calibrate", str(added), str(data), "--every-frame", "--precision", "int8"]) == 1
    assert "another camera" in capsys.readouterr().err


def test_the_first_parts_files_and_scores_are_carried_over(added):
    old, new = Bundle.load(DEMO_BUNDLE), Bundle.load(added)
    assert all(new.networks[name] == data for name, data in old.networks.items())
    assert [(model.bop_id, model.network) for model in new.objects] == [(1, 0), (2, 1)]
    first, second = (
        Calibration.load(each, None, ["int8"], True).of("tugboat", "pose") for each in (DEMO_BUNDLE, added)
    )
    np.testing.assert_array_equal(first["rotation"], second["rotation"])


def test_a_name_that_is_taken_is_refused(added, capsys):
    command = ["train", str(added.with_name("twin.ply")), "--units", "m", "--add-to", str(added)]
    assert main([*command, "--out", str(added.with_name("three"))]) == 1
    assert "has twin already" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--matcher-steps=1", "Drop --matcher-steps"),
        ("--seed=4", "a resumed run keeps"),
        ("--keypoints=8", "a resumed run keeps"),
        ("--units=cm", "a resumed run keeps"),
    ],
)
def test_a_resumed_run_refuses_options_that_would_change_nothing(added, tmp_path, capsys, option, cause):
    shutil.copytree(added.with_name("both.training"), tmp_path / "both.training")
    assert main(["train", "--out", str(tmp_path / "both"), "--resume", option]) == 1
    assert cause in capsys.readouterr().err


def test_a_second_start_keeps_no_calibration_from_the_first(tmp_path):
    other = shutil.copytree(DEMO_BUNDLE, tmp_path / "other", ignore=shutil.ignore_patterns("*.depth.*"))
    for source in (DEMO_BUNDLE, other):
        keep_extended(source, tmp_path / "run")
    assert not list((tmp_path / "run").rglob("*.depth.*"))
