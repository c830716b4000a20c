import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from purse_ros.calibrating.records import record
from purse_ros.cli import main
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop import write_scene
from purse_ros.datasets.frame import Label
from purse_ros.estimator import Estimator
from purse_ros.evaluation.metrics import Grasp, Trial, evaluate
from purse_ros.support import progress

CALIBRATION = "calibration.int8.json"


def figure(output, label):
    return float(re.search(rf"^{label}.* ([\d.]+)%?$", output, re.MULTILINE)[1])


@pytest.mark.slow
def test_evaluation_never_reports_on_frames_that_calibrated(
    bundle_copy, bop_folder, frames, tmp_path, capsys
):
    before = (bundle_copy / CALIBRATION).read_bytes()
    write_scene(tmp_path / "part" / "test" / "000001", frames[:20] + frames[:3])
    assert main(["calibrate", str(bundle_copy), str(tmp_path / "part"), "--simulated", "--every-frame"]) == 0
    assert "20 distinct rendered frames" in capsys.readouterr().out
    assert (bundle_copy / "calibration.int8.previous.json").read_bytes() == before
    assert Estimator.load(bundle_copy, simulated=True).void_reason(frames[0].camera) == ""

    assert main(["evaluate", str(bundle_copy), str(bop_folder), "--every-frame"]) == 0
    assert "on 10 frames; 20 that made it are left out" in capsys.readouterr().out

    assert main(["evaluate", str(bundle_copy), str(tmp_path / "part"), "--epsilon", "0.3"]) == 0
    output = capsys.readouterr().out
    assert "random splits" in output
    assert 67 <= figure(output, "measured coverage") <= 80


@pytest.mark.slow
def test_calibrating_leaves_no_precision_with_the_old_frames(bundle_copy, frames, tmp_path, capsys):
    before = (bundle_copy / "calibration.float32.json").read_bytes()
    write_scene(tmp_path / "part" / "test" / "000001", frames[:12])
    command = [
        "calibrate",
        str(bundle_copy),
        str(tmp_path / "part"),
        "--simulated",
        "--every-frame",
        "--device",
        "cpu",
    ]
    assert main([*command, "--precision", "int8"]) == 0
    assert "no longer runs in float32" in capsys.readouterr().out
    assert (bundle_copy / "calibration.float32.previous.json").read_bytes() == before
    with pytest.raises(ValueError, match="but not in float32"):
        Estimator.load(bundle_copy, precision="float32")

    assert main(command) == 0
    coarse, fine = (Estimator.load(bundle_copy, precision=each).calibration for each in ("int8", "float32"))
    assert coarse.frames == fine.frames == [frame.digest for frame in frames[:12]]
    assert not np.array_equal(coarse.of("tugboat", "pose").worst, fine.of("tugboat", "pose").worst)


def test_labels_for_other_objects_write_no_calibration(bundle_copy, frames, tmp_path, capsys):
    before = (bundle_copy / CALIBRATION).read_bytes()
    write_scene(tmp_path / "scene", [replace(frames[0], labels=(Label(5, frames[0].labels[0].pose),))])
    assert main(["calibrate", str(bundle_copy), str(tmp_path / "scene")]) == 1
    assert "1 (tugboat)" in capsys.readouterr().err
    assert (bundle_copy / CALIBRATION).read_bytes() == before


def test_each_kind_of_outcome_is_counted_where_it_belongs(estimator, easy_frame, bundle_copy):
    pose = easy_frame.labels[0].pose
    elsewhere = pose + np.eye(4, k=3) * 0.2
    cases = [
        easy_frame,  # a hit
        replace(
            easy_frame, rgb=easy_frame.rgb ^ 1, labels=(Label(1, elsewhere),)
        ),  # a set in the wrong place
        replace(easy_frame, rgb=easy_frame.rgb | 1, labels=()),  # a ghost
        replace(easy_frame, rgb=easy_frame.rgb * 0),  # no answer
    ]
    bundle = estimator.bundle
    trial = (Calibration.load(bundle_copy, bundle.fingerprint), record(bundle, cases, "cpu"))
    tally = evaluate(bundle.objects[0], [Trial(*trial)], Rule(), Grasp(1.0, 0.15), measured=1)
    assert (tally.covered, tally.answered, tally.ghost) == ([1, 0], [True, True, False], [True])
    assert tally.recalled == [True, False, False]
    assert tally.rotation_bound[2] == np.inf
    assert (tally.graspable, tally.selected_miss, tally.failed_grasp) == (
        [True, True],
        [False, True],
        [False, True],
    )


@pytest.mark.parametrize("verb", ["calibrate", "evaluate"])
def test_a_missing_folder_is_one_line(verb, tmp_path, capsys):
    assert main([verb, "demo", str(tmp_path / "nowhere")]) == 1
    assert re.fullmatch(rf"purse {verb}: .*nowhere is not a BOP folder.*\n", capsys.readouterr().err)


def test_a_long_run_shows_progress_in_a_log_and_a_short_one_does_not(monkeypatch, capsys):
    assert list(progress.progress(range(3), "reading", "frame")) == [0, 1, 2]
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    list(progress.progress(range(3), "reading", "frame"))
    assert "reading: 2/3" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "purse_ros.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "calibrate" in result.stdout
    assert not re.search(r"\b(numpy|torch|rclpy)\b", result.stderr)


@pytest.mark.parametrize(
    ("verb", "option", "name"), [("evaluate", "--json", "a.json"), ("calibrate", "--preview", "a.png")]
)
def test_an_output_that_cannot_be_written_is_named_before_any_data_is_read(
    verb, option, name, tmp_path, capsys
):
    (tmp_path / "file").touch()
    assert main([verb, "demo", str(tmp_path / "nowhere"), option, str(tmp_path / "file" / name)]) == 1
    assert f"{name} cannot be written" in capsys.readouterr().err
