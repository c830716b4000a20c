import json
import re
from dataclasses import replace

import numpy as np
import pytest
from recordings import (
    BOARD,
    BOARD_OPTIONS,
    CORNERS,
    arm_messages,
    camera_messages,
    orbit,
    recorded_pixel,
    rigid,
    truth_messages,
    write,
)

from purse_ros.cli import main
from purse_ros.datasets.bags.writer import FRAME_ID
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.labels_file import labels_path
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.geometry import Camera, Pose
from purse_ros.labelling.fitting import ViewEstimate, fit_views
from purse_ros.labelling.multi_view import projection


@pytest.fixture(scope="module")
def recording():
    return orbit(24, seed=0)


@pytest.fixture
def bag(recording, tmp_path):
    frames, scenes = recording
    return write(tmp_path / "run", camera_messages(frames) + arm_messages(scenes))


@pytest.fixture
def marks(recording):
    """Clicks in three frames as they were recorded, rounded to whole pixels."""
    return [
        {
            "point": p.tolist(),
            "pixels": {n: recorded_pixel(recording[0][n], p).round().tolist() for n in (0, 5, 11)},
        }
        for p in CORNERS
    ]


def label(bag, *options):
    return main(["label", "demo", str(bag), *map(str, options)])


def labels_of(bag):
    return [frame.labels[0] for frame in open_data(bag, DatasetOptions({"tugboat": 1}))]


def assert_close(bag, frames):
    for found, frame in zip(labels_of(bag), frames, strict=True):
        angle, distance = Pose.from_matrix(found.pose).gap_to(frame.poses_of(1).at(0), np.zeros(3))
        assert angle < np.radians(1) <= found.error.angle
        assert distance < 0.002 <= found.error.distance


@pytest.mark.slow
def test_a_confirmed_fit_is_accurate_and_calibrates_for_another_recording(
    bag, recording, bundle_copy, capsys
):
    assert label(bag, *BOARD_OPTIONS) == 0
    assert main(["calibrate", str(bundle_copy), str(bag)]) == 1
    assert "not confirmed" in capsys.readouterr().err
    assert main(["label", "--confirm", str(labels_path(bag))]) == 0
    assert_close(bag, recording[0])
    assert main(["calibrate", str(bundle_copy), str(bag)]) == 0
    frames = orbit(16, seed=1)[0]
    other = write(bag.with_name("other"), camera_messages(frames) + truth_messages(frames))
    assert main(["evaluate", str(bundle_copy), str(other), "--min-coverage", "0.8"]) == 0

    labels_path(bag).rename(labels_path(other))
    with pytest.raises(ValueError, match="made for other images"):
        labels_of(other)


@pytest.mark.slow
def test_marks_with_the_arms_motion_read_the_same_however_they_were_saved(bag, recording, marks, tmp_path):
    typed = "# my marks\ntugboat:\n" + "".join(
        f"- point: {m['point']}\n  pixels: {m['pixels']}\n" for m in marks
    )
    saved, written = json.dumps({"tugboat": marks}, indent="\t"), set()
    for text, encoding in ((typed, "utf-8"), (typed, "utf-16"), (saved, "utf-8-sig")):
        (tmp_path / "marks").write_text(text, encoding, newline="\r\n")
        assert label(bag, "--fixed-frame", "base", "--marks", tmp_path / "marks", "--replace") == 0
        written.add(labels_path(bag).read_text())
    assert_close(bag, recording[0])
    (text,) = written
    assert 0.1 < json.loads(text)["objects"]["tugboat"]["origin"]["residual_pixels"] < 0.6
    labels_path(bag).write_text(
        re.sub(r'(?<="error_metres": )[\d.]+', "5e-3", text), "utf-16", newline="\r\n"
    )
    assert labels_of(bag)[0].error.distance == 0.005


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda marks: marks[2]["pixels"].update({5: [10, 10]}), "point 3 in frame 5"),
        (lambda marks: marks[0].update(point=[-72, 35, -10]), "Give metres"),
        (lambda marks: marks[0].update(point=[0, 1, 0, 2]), "3 numbers"),
        (lambda marks: marks[0].update(point=[0, "n/a", 0]), "point 1 of tugboat must be 3 numbers"),
        (lambda marks: marks[1].update(pixels={0: [1, 2]}), "at least two frames"),
        (lambda marks: marks[1]["pixels"].update({99: [1, 2]}), "not known in frame 99"),
        (lambda marks: [marks.pop(), marks.pop()], "at least 4 points"),
    ],
)
def test_bad_marks_write_no_labels(bag, marks, tmp_path, capsys, change, cause):
    change(marks)
    (tmp_path / "marks.json").write_text(json.dumps({"tugboat": marks}))
    assert label(bag, "--fixed-frame", "base", "--marks", tmp_path / "marks.json") == 1
    assert cause in capsys.readouterr().err
    assert not labels_path(bag).exists()


def test_a_wrong_board_or_motion_is_refused(bag, capsys):
    assert label(bag, *BOARD_OPTIONS, "--dictionary", "4X4_50", "--span", 0, 0.3) == 1
    assert "not seen well" in capsys.readouterr().err
    assert label(bag, "--fixed-frame", FRAME_ID, "--views", 6) == 1
    assert "agree on one pose" in capsys.readouterr().err


def test_labels_are_never_replaced_unasked(bag, capsys):
    assert label(bag, "--absent") == 0
    before = labels_path(bag).read_bytes()
    assert label(bag, "--fixed-frame", "base") == 1
    assert "--replace" in capsys.readouterr().err
    assert labels_path(bag).read_bytes() == before


def test_a_board_is_located_without_a_shift_of_half_a_pixel():
    """Seen squarely, at 2 pixels a millimetre."""
    grey = np.pad(BOARD.picture(70), 50, constant_values=255)
    camera = Camera([[600, 0, 49.5], [0, 600, 49.5], [0, 0, 1]], *grey.shape[::-1])
    fit = BOARD.locate(Frame(np.dstack([grey] * 3), camera, ()))
    np.testing.assert_allclose(fit.pose.translation, [0, 0, 0.3], atol=2e-5)


def test_the_board_prints_at_its_true_size_and_the_page_shows_the_frames(bag, tmp_path):
    assert main(["label", *BOARD_OPTIONS, "--print-board", str(tmp_path / "board.pdf")]) == 0
    points = re.search(rb"MediaBox \[ 0 0 ([\d.]+)", (tmp_path / "board.pdf").read_bytes())[1]
    assert float(points) / 72 * 0.0254 == pytest.approx(7.4 * 0.035)
    assert label(bag, "--fixed-frame", "base", "--page", tmp_path / "page.html") == 0
    assert (tmp_path / "page.html").read_text("utf-8").count("data-frame=") == 12


def test_absence_is_declared_for_no_more_than_was_named(bag, estimator, tmp_path, capsys):
    assert label(bag, "--absent", "--span", 0, 1) == 1
    assert "whole bag" in capsys.readouterr().err
    (model,) = estimator.bundle.objects
    replace(estimator.bundle, objects=(model, replace(model, name="other", bop_id=2))).save(tmp_path / "two")
    assert main(["label", str(tmp_path / "two"), str(bag), "--only", "other", "--absent"]) == 0
    assert list(json.loads(labels_path(bag).read_text())["objects"]) == ["other"]


@pytest.mark.parametrize("move", [rigid(translation=(0.03, 0, 0)), rigid((0, 0, 90), (0.2, 0, 0))])
def test_a_fit_refuses_an_object_that_moved_but_not_scattered_mistakes(recording, estimator, move):
    (model,), (frames, scenes) = estimator.bundle.objects, recording
    pose = np.linalg.inv(scenes[0]) @ frames[0].labels[0].pose

    def fit(off):
        views = enumerate(map(projection, frames, map(Pose.from_matrix, scenes)))
        return fit_views(
            model,
            [ViewEstimate(Pose.from_matrix(pose @ move if n in off else pose), view) for n, view in views],
        )

    assert fit(range(0, 24, 4)).pose.gap_to(Pose.from_matrix(pose), model.center)[1] < 0.002
    for end, off in (("first", range(7)), ("last", range(17, 24))):
        with pytest.raises(ValueError, match=f"the {end} 7 of 24 views .* moved"):
            fit(off)
