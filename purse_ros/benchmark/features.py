"""Timing depth, given poses, fusion, bags, calibrating and training. The demo bundle is calibrated for them all."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.benchmark.commands import command_row
from purse_ros.benchmark.scenes import given_poses, wrist_frames
from purse_ros.benchmark.timing import Row, timed, yardstick_row, yardsticks
from purse_ros.bundle import DEMO_BUNDLE, Bundle
from purse_ros.calibrating.records import Recorder
from purse_ros.calibrating.runs import record_frames
from purse_ros.conformal.calibration_files import calibrated
from purse_ros.datasets.bags.writer import write_bag
from purse_ros.datasets.bop import BopFolder
from purse_ros.datasets.bop_results import write_results
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.estimator import Estimator
from purse_ros.fusion import Fusion
from purse_ros.geometry import Pose
from purse_ros.objects.model import ObjectModel
from purse_ros.training.demo_object import BOP_ID, write_tugboat

_MOST_PARTS = 4  # among clutter, in one scene
_LEAST_CALIBRATING = 14  # frames, of which nine must give a set
_EXTERNAL = "external"
_STILL_LAPS = 10  # A still camera's bag has this many times the frames.
_STEPS_PER_FRAME = 4


def feature_sections(
    asked: dict[str, Any], objects: Iterable[int], frames: int, skip: Collection[str], scratch: Path
) -> Iterator[tuple[str, Iterable[Row]]]:
    """Titles with their rows. Each must be read to its end before the next."""
    precision = asked["precision"] if asked["precision"] in calibrated(DEMO_BUNDLE) else "float32"
    options = asked | {"bundle": str(DEMO_BUNDLE), "precision": precision, "simulated": True, "epsilon": 0.1}
    external, (model,) = str(scratch / _EXTERNAL), Bundle.load(DEMO_BUNDLE).objects
    yield (
        "Making bundles of the demo object",
        _making_rows(options, model, frames, "train" not in skip, scratch),
    )
    views_of = cache(partial(wrist_frames, model, count=frames))
    for parts in sorted({min(each, _MOST_PARTS) for each in objects}):
        title = f"{parts} demo object{'s' * (parts > 1)} among clutter, from a wrist: {frames} renders"
        yield title, _running_rows(options, external, views_of(parts), "ros" not in skip)
    yield "A bag of the demo object", _bag_rows(options, views_of(1), scratch / "still")


def _making_rows(
    options: dict[str, Any], model: ObjectModel, frames: int, train: bool, scratch: Path
) -> Iterator[Row]:
    """They leave the `_EXTERNAL` bundle, calibrated."""
    mesh, data, external = scratch / "tugboat.ply", scratch / "calibrating", scratch / _EXTERNAL
    count, steps = max(frames, _LEAST_CALIBRATING), _STEPS_PER_FRAME * frames
    device, note = f"--device={options['device']}", f"for {count} frames"
    calibrating = [data, "--every-frame", device, f"--precision={options['precision']}"]
    write_tugboat(mesh)
    yield yardstick_row(yardsticks())
    if train:
        words = ["train", mesh, "--units=m", "--out", scratch / "trained", f"--steps={steps}", device]
        yield command_row(words, f"for {steps} steps")
    yield command_row(["simulate", DEMO_BUNDLE, "--out", data, f"--frames={count}", "--seed=20"], note)
    copy = shutil.copytree(DEMO_BUNDLE, scratch / "copy", copy_function=shutil.copyfile)
    yield command_row(["calibrate", copy, *calibrating], note)
    yield command_row(["adopt", mesh, "--units=m", "--out", external, "--external"], "for one mesh")
    rng = np.random.default_rng(0)
    poses = write_results(scratch / "poses.csv", (given_poses(each, model, rng) for each in BopFolder(data)))
    yield command_row(["calibrate", external, *calibrating, "--poses", poses], note, " --poses")


def _running_rows(options: dict[str, Any], external: str, frames: list[Frame], ros: bool) -> Iterator[Row]:
    yield from _library_rows(options, external, frames)
    if ros:
        from purse_ros.benchmark.graph import feature_rows  # It imports ROS.

        yield from feature_rows(options, external, frames)


def _library_rows(options: dict[str, Any], external: str, frames: list[Frame]) -> Iterator[Row]:
    """The features take turns on each frame."""
    changes: list[dict[str, Any]] = [{}, {"depth": True}, {"bundle": external}]
    estimators = colour, rgbd, checker = [Estimator.load(**options | each) for each in changes]
    for each in estimators:
        each.warm_up()
    fusion, units, seconds = Fusion(colour), list[float](), defaultdict[str, list[float]](list)

    def fuse(predictions: list, frame: Frame) -> list:
        pose = Pose.from_matrix(np.asarray(frame.camera_pose))
        sets = fusion.fuse(predictions, fusion.tracker(predictions, pose), frame.camera, pose)
        return [each for each in sets if each.envelope and each.views == 3]

    for frame in frames:
        shot, units = (frame.rgb, frame.camera), units + yardsticks()
        spent, estimates = timed(colour, *shot)
        seconds["by colour"].append(spent)
        seconds["with depth"].append(timed(rgbd, *shot, frame.depth)[0])
        seconds["given poses, checked and certified"].append(timed(checker, *shot, None, frame.given)[0])
        seconds["a set's envelope"] += [timed(getattr, each, "envelope")[0] for each in estimates]
        predictions = list(colour.pipeline(colour.observe(*shot, None, None)))
        spent, fused = timed(fuse, predictions, frame)
        seconds["a fused set of 3 views, with envelope"] += [spent / len(predictions) for _ in fused]
    yield yardstick_row(units)
    yield from (Row(f"library: {name}", values) for name, values in seconds.items())


def _bag_rows(options: dict[str, Any], frames: list[Frame], path: Path) -> Iterator[Row]:
    """Of a still camera at 30 Hz, whose view has been counted already."""
    count, estimator = _STILL_LAPS * len(frames), Estimator.load(**options)
    still = replace(frames[0], depth=None, given=None)
    write_bag(path, [still] * count, [BOP_ID], rate=30)
    estimator.warm_up()
    reading = DatasetOptions({model.name: model.bop_id for model in estimator.bundle.objects})
    estimated = [timed(estimator, frame.rgb, frame.camera)[0] for frame in frames]
    yield yardstick_row(yardsticks())
    yield Row("library: a frame that is estimated", estimated)
    whole = timed(lambda: sum(1 for _ in open_data(path, reading)))[0]
    yield Row("  a frame, indexed and read", [whole / count])
    recorder = Recorder(estimator.bundle, thin=True)
    recorder.predict(still, estimator.pipeline)
    thinned = timed(lambda: record_frames(open_data(path, reading), recorder, estimator.pipeline))[0] / count
    note = f"{thinned / np.median(estimated):.1%} of one that is estimated"
    yield Row("  a frame, indexed and thinned", [thinned], note=note)
