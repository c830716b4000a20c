"""Timing `Estimator`. What is compared takes turns on each frame, since a shared machine's speed drifts."""

import multiprocessing
import os
import signal
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from purse_ros.benchmark.timing import Row, peak_megabytes, timed, yardstick_row, yardsticks
from purse_ros.bundle import DETECT, MATCH, READ
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.sources import Source
from purse_ros.estimator import Estimator
from purse_ros.geometry import Camera
from purse_ros.networks.crops import Pyramid
from purse_ros.perception.observation import Observation
from purse_ros.perception.pipeline import Pipeline

_PASSES = {DETECT: "detector", READ: "keypoint network", MATCH: "matcher"}
_BETWEEN, _SETS = "crops, templates and pose fits", "samples and bounds"


@dataclass(frozen=True)
class Workload:
    data: Source
    count: int

    def __iter__(self) -> Iterator[Frame]:
        return islice(self.data, self.count)


def library_rows(options: dict[str, Any], workload: Workload) -> list[Row]:
    """The yardstick, the whole, its stages and its baseline. `options` are those of `Estimator.load`.

    The whole, the stages and the baseline each have a process, as peak memory and PyTorch's threads are per process.
    """
    ignored = signal.SIGINT, signal.SIG_IGN  # Ctrl-C is left to this process, which then stops them.
    process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), signal.signal, ignored)
    settings, one_thread = tuple(options.items()), tuple({**options, "threads": 1}.items())
    with process() as ours, process() as staged, process() as eager, process() as rgbd:
        units, stages, results, with_depth = [], [], [], []
        for frame in workload:
            shot = frame.rgb, frame.camera
            baseline = eager.submit(_estimate, settings, True, *shot).result()
            stages.append(staged.submit(_stages, one_thread, *shot).result())
            units += yardsticks()
            results.append([ours.submit(_estimate, settings, False, *shot).result(), baseline])
            if frame.depth is not None:
                own = rgbd.submit(_estimate, (*settings, ("depth", True)), False, *shot, frame.depth).result()
                with_depth.append((own[0], own[0] / results[-1][0][0]))
    (seconds, sets, megabytes), (slow, _, large) = np.transpose(results, (1, 2, 0)).tolist()
    ratio = np.median(np.divide(slow, seconds))
    return [
        yardstick_row(units),
        Row(
            "library: image to bounds and 100 samples",
            seconds,
            megabytes[-1],
            f"{np.mean(sets):.1f} sets a frame",
        ),
        *_depth_rows(with_depth),
        *_stage_rows(stages),
        Row("baseline: the same in eager float32 PyTorch", slow, large[-1], f"{ratio:.1f} times as long"),
    ]


def _depth_rows(times: list[tuple[float, float]]) -> Iterator[Row]:
    """From each frame's seconds with depth, and those over its seconds by colour."""
    if times:
        seconds, ratios = np.transpose(times).tolist()
        yield Row("library: the same with depth", seconds, note=f"{np.median(ratios):.2f} times as long")


def _estimate(
    settings: tuple, eager: bool, rgb: np.ndarray, camera: Camera, depth: np.ndarray | None = None
) -> tuple[float, int, float]:
    """Its seconds, its number of sets, and this process's peak megabytes."""
    seconds, estimates = timed(_loaded(settings, eager), rgb, _same(camera), depth)
    return seconds, len(estimates), peak_megabytes(os.getpid())


@cache
def _loaded(settings: tuple, eager: bool) -> Estimator:
    """In the baseline only the engine differs, and its sets grow by the same thresholds."""
    estimator = Estimator.load(**(options := dict(settings)))
    if eager:
        device, threads = options["device"], options["threads"]
        estimator.pipeline = Pipeline(estimator.bundle, device, "float32", threads)
        engine: Any = estimator.pipeline.engine
        engine.replays = False
        if device == "cpu":  # PyTorch's cropping is slow there, and would flatter the comparison.
            engine.frame = Pyramid
    estimator.warm_up()
    return estimator


_CAMERAS: dict[str, Camera] = {}


def _same(camera: Camera) -> Camera:
    """One object for each camera, since it keeps its undistortion maps."""
    return _CAMERAS.setdefault(str(camera.to_json()), camera)


def _stages(settings: tuple, rgb: np.ndarray, camera: Camera) -> tuple[dict[str, float], Counter[str]]:
    """Each stage's seconds, and each network's passes. `settings` give one thread, so they follow one another."""
    estimator, camera = _loaded(settings, False), _same(camera)
    engine: Any = estimator.pipeline.engine
    spent, passes = dict.fromkeys(_PASSES.values(), 0.0), Counter[str]()

    def run(name: str, *inputs: Any, outputs: int = 1) -> list[np.ndarray]:
        seconds, results = timed(lambda: type(engine).run(engine, name, *inputs, outputs=outputs))
        kind = _PASSES[name.partition(".")[0]]
        spent[kind] += seconds
        passes[kind] += len(inputs[0])
        return results

    engine.run = run
    seconds, predictions = timed(lambda: list(estimator.pipeline(Observation(rgb, camera))))
    spent[_BETWEEN] = seconds - sum(spent.values())
    spent[_SETS] = timed(lambda: list(estimator.estimates(predictions, camera)))[0]
    return spent, passes


def _stage_rows(frames: list[tuple[dict[str, float], Counter[str]]]) -> Iterator[Row]:
    passes = sum((counts for _, counts in frames), Counter[str]())
    for name in frames[0][0]:
        note = f"{passes[name] / len(frames):.1f} passes" if name in passes else ""
        yield Row(f"  one thread: {name}", [spent[name] for spent, _ in frames], note=note)
