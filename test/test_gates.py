"""A gate, or the report's green, needs a promise and enough frames. A set that says nothing is no answer."""

import json
from dataclasses import replace

import pytest

from purse_ros.calibrating.records import record
from purse_ros.cli import main
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop import write_scene
from purse_ros.datasets.frame import Label
from purse_ros.evaluation.metrics import Grasp, Trial, evaluate, frames_needed
from purse_ros.geometry import Camera


def gate(tmp_path, frames, *options):
    write_scene(tmp_path / "data", frames)
    return main(["evaluate", "demo", str(tmp_path / "data"), "--every-frame", *map(str, options)])


@pytest.mark.slow
def test_enough_good_frames_pass(tmp_path, frames):
    assert (
        gate(
            tmp_path,
            frames[:10],
            "--simulated",
            "--min-coverage",
            0.6,
            "--min-answered",
            0.6,
            "--max-bound",
            20,
            0.1,
        )
        == 0
    )


@pytest.mark.parametrize(
    ("zoom", "options", "cause"), [(1, [], "made on renders"), (1.01, ["--simulated"], "not the calibrated")]
)
@pytest.mark.slow
def test_sets_that_promise_nothing_pass_no_gate(tmp_path, frames, capsys, zoom, options, cause):
    camera = Camera(frames[0].camera.matrix * [[zoom], [zoom], [1]], 640, 480)
    shown, output = [replace(frame, camera=camera) for frame in frames[:6]], tmp_path / "out.json"
    assert gate(tmp_path, shown, *options, "--min-coverage", 0.1, "--json", output) == 3
    said = capsys.readouterr()
    assert (cause in said.out, "in force for only 0.0%" in said.err) == (True, True)
    assert json.loads(output.read_text())["all"]["in_force"] == 0


@pytest.mark.parametrize(
    ("limit", "needed"),
    [(["--min-coverage", 0.99], 299), (["--min-answered", 0.9], 29), (["--max-bound", 90, 1], 5)],
)
def test_one_frame_passes_no_gate(tmp_path, easy_frame, capsys, limit, needed):
    assert gate(tmp_path, [easy_frame], "--simulated", *limit) == 3
    assert f"needs {needed}" in capsys.readouterr().err


def test_the_frames_needed_are_those_whose_success_is_no_luck():
    assert all(
        share ** frames_needed(share) <= 0.05 < share ** (frames_needed(share) - 1)
        for share in (0.3, 0.85, 0.99)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "verdict"), [(["--simulated"], "too few distinct frames"), ([], "in force for only 0.0%")]
)
def test_the_report_is_not_green_on_one_miss_or_with_no_promise(tmp_path, easy_frame, options, verdict):
    missed = replace(easy_frame, labels=(Label(1, easy_frame.labels[0].pose * [1, 1, 1, 1.3]),))
    assert gate(tmp_path, [missed], *options, "--report", tmp_path / "report.html") == 0
    page = (tmp_path / "report.html").read_text()
    assert (verdict in page, "consistent with the promise" in page) == (True, False)


def test_a_set_too_wide_to_use_covers_and_is_no_answer(estimator, easy_frame):
    (model,), stored = estimator.bundle.objects, estimator.calibration
    wide = replace(stored, distances={"tugboat": {"pose": stored.of("tugboat", "pose").times(100)}})
    tally = evaluate(
        model, [Trial(wide, record(estimator.bundle, [easy_frame], "cpu"))], Rule(), Grasp(1, 1), 1
    )
    assert (tally.covered, tally.answered, tally.rotation_bound) == ([1], [False], [float("inf")])
