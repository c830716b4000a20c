"""`purse calibrate` loses nothing, and counts no view twice."""

import os
import shutil
from dataclasses import replace
from itertools import count, product
from pathlib import Path

import pytest
from hard_scenes import panned

from purse_ros.calibrating.advice import seldom_found
from purse_ros.calibrating.records import record
from purse_ros.cli import main
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.calibration_files import calibrated, replace_calibrations
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop import write_scene
from purse_ros.training.demo_object import tugboat
from purse_ros.training.real_frames import RealFrames


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_too_few_frames_replace_nothing_and_say_how_many_more_are_needed(
    bundle_copy, easy_frame, tmp_path, capsys
):
    before = contents(bundle_copy)
    write_scene(tmp_path / "one", [easy_frame])
    assert main(["calibrate", str(bundle_copy), str(tmp_path / "one")]) == 1
    assert "tugboat has 1 calibration frames; epsilon 0.1 needs 9. Add 8 more" in capsys.readouterr().err
    assert contents(bundle_copy) == before


def test_the_frames_to_record_allow_for_those_that_get_no_set():
    assert "2 of 90 have one, so that takes about 315 more" in seldom_found(2, 90, Rule(0.1))
    assert not seldom_found(5, 5, Rule(0.1))
    assert not seldom_found(9, 90, Rule(0.1))


@pytest.mark.slow
def test_every_calibration_that_was_replaced_is_kept(bundle_copy, frames, tmp_path):
    earlier = set()
    for number in range(3):
        earlier |= {data for name, data in contents(bundle_copy).items() if name.startswith("calibration")}
        write_scene(tmp_path / str(number), frames[2 * number : 2 * number + 2])
        options = ["--epsilon", "0.5", "--precision", "int8"]
        assert main(["calibrate", str(bundle_copy), str(tmp_path / str(number)), *options]) == 0
    assert len(earlier) == 6
    assert earlier <= set(contents(bundle_copy).values())


class Killed(BaseException):
    pass


@pytest.mark.parametrize("precisions", [["float32", "int8"], ["int8"]])
def test_a_kill_at_any_step_leaves_all_the_old_calibrations_or_all_the_new(tmp_path, monkeypatch, precisions):
    def writers(name, precisions):
        return [Calibration(name, each, False, [], [], {}).save for each in precisions]

    def state(folder):
        return {each: Calibration.load(folder, None, [each]).bundle for each in calibrated(folder)}

    old, new, states = {"int8": "old", "float32": "old"}, dict.fromkeys(precisions, "new"), []
    for last in count():
        folder, steps = tmp_path / str(last), count()
        folder.mkdir()
        replace_calibrations(folder, writers("old", old))

        def mortal(function, steps=steps, last=last):
            def step(*arguments, **options):
                if next(steps) >= last:  # A dead process does not clean up either.
                    raise Killed
                return function(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for owner, name in (
                (Path, "rename"),
                (Path, "replace"),
                (Path, "unlink"),
                (os, "fsync"),
                (shutil, "rmtree"),
            ):
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            try:
                replace_calibrations(folder, writers("new", precisions))
                break
            except Killed:
                pass
        states.append(state(folder))
        replace_calibrations(folder, writers("next", ["int8"]))
        assert state(folder) == {"int8": "next"}
        assert sum(b'"old"' in path.read_bytes() for path in folder.glob("*.previous.json")) == 2
    assert all(each in (old, new) for each in states)
    assert (states[0], states[-1]) == (old, new)


def test_panning_over_one_picture_is_one_view(bundle_copy, easy_frame, tmp_path, capsys):
    turns = product((-0.12, -0.04, 0.04, 0.12), (-0.08, 0, 0.08))
    frames = [panned(easy_frame, *turn) for turn in turns]
    write_scene(tmp_path / "pan", [*frames, replace(frames[0], rgb=255 - frames[0].rgb)])
    assert main(["calibrate", str(bundle_copy), str(tmp_path / "pan"), "--precision", "int8"]) == 1
    assert "1 distinct frames of 13" in capsys.readouterr().out


def test_a_copy_of_a_frame_that_trained_the_network_is_refused_however_it_was_encoded(estimator, easy_frame):
    trained = RealFrames([easy_frame], estimator.bundle.objects, [tugboat()]).digests
    bundle = replace(estimator.bundle, trained_frames=tuple(trained))
    with pytest.raises(ValueError, match="trained the network"):
        record(bundle, [replace(easy_frame, rgb=easy_frame.rgb ^ 1)], "cpu")
