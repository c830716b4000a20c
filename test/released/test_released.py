"""Files that a released version wrote still open, and still mean the same."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from purse_ros.bundle import DEMO_BUNDLE, Bundle
from purse_ros.cli import main
from purse_ros.conformal.calibration import Calibration
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.estimator import Estimator

COMMIT = "c7379f1"
FILES = Path(__file__).parent / COMMIT
SETS = json.loads((FILES / "sets.json").read_text())


def network_file(name, sha256):
    if (DEMO_BUNDLE / name).exists() and hashlib.sha256(
        data := (DEMO_BUNDLE / name).read_bytes()
    ).hexdigest() == sha256:
        return data
    shown = subprocess.run(
        ["git", "show", f"{COMMIT}:purse_ros/demo_bundle/{name}"], cwd=FILES, capture_output=True, check=False
    )
    return shown.stdout or pytest.skip(f"{name} of {COMMIT} needs the repository's history")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = shutil.copytree(FILES, tmp_path_factory.mktemp("released") / COMMIT)
    for manifest in folder.glob("*/manifest.json"):
        for name, sha256 in json.loads(manifest.read_text())["sha256"].items():
            if not manifest.with_name(name).exists():
                manifest.with_name(name).write_bytes(network_file(name, sha256))
    return folder


def frames_of(bag):
    return list(open_data(bag, DatasetOptions({"tugboat": 1})))


@pytest.mark.parametrize("case", SETS)
def test_a_bundle_and_its_calibration_give_the_same_sets(released, case):
    (bundle, precision, score), frames = case.split(), frames_of(released / "mocap")
    estimator = Estimator.load(
        released / bundle, precision=precision, score=score, simulated=True, device="cpu"
    )
    images = [frame.rgb for frame in frames] if bundle == "trained" else [frames[0].rgb, frames[0].rgb // 2]
    for rgb, (expected,) in zip(images, SETS[case], strict=True):
        (found,) = estimator(rgb, frames[0].camera)
        cut = found.purse.cut
        assert found.guarantee.in_force == expected["in_force"]
        assert 1 - found.confidence == pytest.approx(1 - expected["confidence"], rel=1e-3)
        assert (cut and [cut.angle, cut.distance]) == pytest.approx(expected["cut"], rel=1e-3)
        np.testing.assert_allclose(found.purse.centers, expected["centers"], atol=1e-2)
        np.testing.assert_allclose(found.purse.shapes, expected["shapes"], rtol=1e-3, atol=1e-2)
        np.testing.assert_allclose(
            [found.bounds.rotation, found.bounds.translation], expected["bounds"], rtol=0.05
        )


def test_a_calibration_keeps_all_that_it_held(released, tmp_path):
    stored = json.loads((released / "trained" / "calibration.int8.json").read_text())
    Calibration.load(released / "trained", stored["bundle"]).save(tmp_path)
    found = Calibration.load(tmp_path, stored["bundle"])
    kept = [found.cameras, found.frames, found.drift_features, found.appearances, found.origins]
    assert kept == [stored[key] for key in ("cameras", "frames", "signs", "looks", "origins")]
    for score, rows in stored["distances"]["tugboat"].items():
        terms = [values for name, values in found.of("tugboat", score).items() if name != "across"]
        np.testing.assert_array_equal(np.hstack(terms), rows)


@pytest.mark.parametrize("name", ["trained", "adopted"])
def test_a_bundle_saved_in_todays_format_keeps_its_settings(released, tmp_path, name):
    (bundle := Bundle.load(released / name)).save(tmp_path)
    saved = Bundle.load(tmp_path)
    assert (saved.settings, saved.onnx, saved.networks) == (bundle.settings, bundle.onnx, bundle.networks)


def test_labels_give_the_same_poses(released):
    poses = [frame.labels[0].pose for frame in frames_of(released / "arm")]
    np.testing.assert_allclose(poses, json.loads((released / "labelled_poses.json").read_text()), atol=1e-12)


@pytest.mark.parametrize(
    ("result", "arguments"), [("evaluated", ["mocap"]), ("recorded", ["recorded", "--recorded"])]
)
def test_bags_and_recorded_sets_give_the_same_figures(released, monkeypatch, result, arguments):
    monkeypatch.chdir(released)
    assert main(["evaluate", "trained", *arguments, "--device", "cpu", "--json", "now.json"]) == 0
    found, expected = (json.loads(Path(f"{name}.json").read_text()) for name in ("now", result))
    assert found.keys() >= expected.keys()
    assert [found[key] for key in ("format_version", "bundle", "tested")] == [
        1,
        expected["bundle"],
        expected["tested"],
    ]
    assert {key: found["all"][key] for key in expected["all"]} == pytest.approx(expected["all"], rel=0.05)


def test_a_calibrations_own_frames_are_still_known(released, capsys):
    assert main(["evaluate", str(released / "trained"), str(released / "arm"), "--epsilon", "0.3"]) == 0
    assert "These frames made the calibration" in capsys.readouterr().out
    assert main(["calibrate", str(released / "trained")]) == 1
    assert "Give DATA (arm)" in capsys.readouterr().err
