"""Timing `Estimator`. Each measurement has a process of its own, so that its peak memory is its own."""

import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from purse_ros.benchmark.timing import Row, peak_megabytes
from purse_ros.bundle import DETECT, MATCH, READ
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.sources import Source
from purse_ros.estimator import Estimator
from purse_ros.network.predictor import Predictor

_BASELINE_FRAMES = 15
_PASSES = {DETECT: "detector", READ: "keypoint network", MATCH: "matcher"}


@dataclass(frozen=True)
class Workload:
    data: Source
    count: int

    def __iter__(self) -> Iterator[Frame]:
        return islice(self.data, self.count)


def library_rows(options: dict[str, Any], workload: Workload) -> list[Row]:
    """The whole, its stages and its baseline. `options` are those of `Estimator.load`."""
    whole, *stages = _apart(_measure, options, workload)
    eager = _apart(_baseline, options, workload)
    ratio = np.median(np.divide(eager.seconds, whole.seconds[: len(eager.seconds)]))
    return [whole, *stages, Row(eager.name, eager.seconds, eager.megabytes, f"{ratio:.1f} times as long")]


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _whole(name: str, estimator: Estimator, frames: Iterator[Frame]) -> Row:
    estimator.warm_up()
    seconds, sets = [], []
    for frame in frames:
        start = time.perf_counter()
        sets.append(len(estimator(frame.rgb, frame.camera)))
        seconds.append(time.perf_counter() - start)
    return Row(name, seconds, peak_megabytes(os.getpid()), f"{np.mean(sets):.1f} sets a frame")


def _measure(options: dict[str, Any], workload: Workload) -> list[Row]:
    whole = _whole("library: image to bounds and 100 samples", Estimator.load(**options), iter(workload))
    return [whole, *_stages(Estimator.load(**{**options, "threads": 1}), workload)]


def _baseline(options: dict[str, Any], workload: Workload) -> Row:
    """Only the engine differs, and its sets grow by the same thresholds."""
    estimator = Estimator.load(**options)
    device, threads = options["device"], options["threads"]
    estimator.predictor = Predictor(estimator.bundle, device, "float32", threads, votes=False)
    estimator.predictor.engine.replays = False  # type: ignore[attr-defined]
    return _whole(
        "baseline: the same in eager float32 PyTorch", estimator, islice(workload, _BASELINE_FRAMES)
    )


def _stages(estimator: Estimator, workload: Workload) -> list[Row]:
    """On one thread, where they follow one another."""
    estimator.warm_up()
    engine, run, samples = estimator.predictor.engine, estimator.predictor.engine.run, Counter[str]()
    spent: list[dict[str, float]] = []

    def timed(name: str, *inputs: Any, outputs: int = 1) -> list[np.ndarray]:
        start = time.perf_counter()
        results = run(name, *inputs, outputs=outputs)
        spent[-1][name] += time.perf_counter() - start
        samples[name] += len(inputs[0])
        return results

    engine.run = timed  # type: ignore[method-assign]
    between, sets = [], []
    for frame in workload:
        spent.append(dict.fromkeys(_PASSES, 0.0))
        start = time.perf_counter()
        predictions = list(estimator.predict(frame.rgb, frame.camera))
        between.append(time.perf_counter() - start - sum(spent[-1].values()))
        start = time.perf_counter()
        list(estimator.estimates(predictions, frame.camera))
        sets.append(time.perf_counter() - start)
    passes = [
        Row(
            f"  one thread: {label}",
            [each[name] for each in spent],
            note=f"{samples[name] / len(spent):.1f} passes",
        )
        for name, label in _PASSES.items()
    ]
    return [
        *passes,
        Row("  one thread: crops, sketches and pose fits", between),
        Row("  one thread: samples and bounds", sets),
    ]
