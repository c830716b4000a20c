"""Recording several data sets, in this process or on a Dask cluster, and joining their distinct frames."""

import logging
import math
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from purse_ros.bundle import Bundle
from purse_ros.calibrating.duplicates import DuplicateIndex
from purse_ros.calibrating.records import REPEATED, Record, Recorder, largest_error, unseen
from purse_ros.conformal.scores import LabelError
from purse_ros.conformal.source import PoseSource
from purse_ros.datasets.bags.bag import Bag
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import Source, describe_truth, open_data
from purse_ros.perception.pipeline import Pipeline
from purse_ros.perception.probe import check_probe, make_probe
from purse_ros.support.progress import progress

_MOST_LOCAL_WORKERS = 8  # Each loads the networks.


@dataclass(frozen=True)
class RunOptions:
    bundle: Bundle
    dataset: DatasetOptions
    scores: tuple[str, ...]
    device: str | None = None
    thin: bool = True
    precision: str | None = None
    threads: int = 0
    probe: list[dict[str, Any]] = field(default_factory=list)  # of a calibration that the frames are to test
    depth: tuple[str, ...] = ()  # the objects for which depth is used
    source: PoseSource = field(default_factory=PoseSource)
    only: tuple[str, ...] = ()  # With any, the other objects are not looked for.


@dataclass(frozen=True)
class Run:
    """What became of one data set's frames."""

    data: Source
    records: list[Record]
    left_out: Counter[str]  # frames, by cause
    out_of_view: Counter[str]  # labels, by object
    errors: dict[str, LabelError]
    probe: list[dict[str, Any]]  # of the machine that ran the pipeline

    def summary(self) -> dict[str, Any]:
        errors = {name: {"degrees": math.degrees(a), "metres": d} for name, (a, d) in self.errors.items()}
        return {
            "path": str(self.data.path),
            "frames": len(self.records) + self.left_out.total(),
            "distinct": len(self.records),
            "left_out": dict(+self.left_out),
            "out_of_view": dict(+self.out_of_view),
            "truth": self.data.origins,
            "label_errors": errors,
            "remarks": self.data.remarks,
        }

    def describe(self) -> str:
        facts = self.summary()
        counts = [f"{count} {cause}" for cause, count in facts["left_out"].items()]
        lines = [
            f"{facts['path']}: {facts['distinct']} distinct frames of {facts['frames']}"
            f"{''.join(f'; {each}' for each in counts)}.",
            describe_truth(self.data),
            *(
                f"{name} is out of view in {count}, which count as absent."
                for name, count in facts["out_of_view"].items()
            ),
            *(
                f"{name}'s labels may be off by {error['degrees']:.3g}° and {error['metres']:.3g} m, "
                "which widens the sets that they calibrate."
                for name, error in facts["label_errors"].items()
            ),
            *facts["remarks"],
        ]
        return "\n  ".join(lines)


def run_all(
    options: RunOptions, paths: list[Path], workers: int | None = None, scheduler: str | None = None
) -> list[Run]:
    """The result is the same wherever the work is done."""
    count = min(len(paths), workers or min(len(os.sched_getaffinity(0)), _MOST_LOCAL_WORKERS))
    if scheduler or count > 1:
        shared = replace(options, threads=1 if scheduler else max(1, len(os.sched_getaffinity(0)) // count))
        runs = list(_on_cluster(shared, [path.absolute() for path in paths], count, scheduler))
    else:
        runs = [run_one(options, path) for path in paths]
    _check_labelled(options.bundle, runs)
    duplicates, digests = DuplicateIndex(len(options.bundle.objects)), set[str]()
    for number, run in enumerate(runs):
        kept = unseen(run.records, digests, duplicates)
        runs[number] = replace(
            run, records=kept, left_out=run.left_out + Counter({REPEATED: len(run.records) - len(kept)})
        )
        for entry in kept:
            digests.add(entry.digest)
            if options.thin:
                duplicates.add(entry.appearance)
    return runs


def label_errors(runs: list[Run]) -> dict[str, LabelError]:
    """The largest, by object."""
    names = {name for run in runs for name in run.errors}
    return {name: largest_error([run.errors[name] for run in runs if name in run.errors]) for name in names}


def run_one(options: RunOptions, path: Path) -> Run:
    data = open_data(path, options.dataset)
    recorder = Recorder(
        options.bundle, options.thin, options.dataset.label_error, data.simulated, options.source
    )
    probe = options.probe
    if isinstance(data, Bag) and options.dataset.answers is not None:
        for frame, message in progress(data.answered(), path.name, "frame", len(data)):
            recorder.score(frame, message)
        for reason, count in recorder.failures.items():
            data.remarks.append(
                f"The node failed on {count} distinct frames, which count as unanswered: {reason}."
            )
    else:
        pipeline = Pipeline(
            options.bundle, options.device, options.precision, options.threads, options.scores, options.depth
        )
        check_probe(pipeline, probe)
        probe = probe or make_probe(pipeline)
        pipeline.sought = tuple(
            each for each in pipeline.sought if not options.only or each.name in options.only
        )
        record_frames(data, recorder, pipeline)
    left_out = data.left_out + recorder.left_out
    return Run(data, list(recorder.records.values()), left_out, recorder.out_of_view, recorder.errors, probe)


def record_frames(data: Source, recorder: Recorder, pipeline: Pipeline) -> None:
    """A frame for each thread is under way at once. A bag's repeated views are not read."""
    ticks = iter(progress(range(len(data)), data.path.name, "frame", len(data)))
    begun = deque[Callable[[], None]]()

    def is_wanted(frame: Frame) -> bool:
        next(ticks)
        return recorder.may_count(frame)

    for frame in data.frames_if(is_wanted) if isinstance(data, Bag) else filter(is_wanted, data):
        begun.append(recorder.begin(frame, pipeline))
        if len(begun) >= pipeline.threads:
            begun.popleft()()
    for finish in begun:
        finish()
    next(ticks, None)


def _check_labelled(bundle: Bundle, runs: list[Run]) -> None:
    """Only a declaration makes data with no object in it a test for ghosts. Otherwise it is a mistake."""
    for run in runs:
        shown = any(each.truths.size for entry in run.records for each in entry.sightings.values())
        if not shown and run.out_of_view.total():
            raise ValueError(
                f"{run.data.path}: the truth never puts an object in view. Check it with `purse calibrate --preview`; "
                "the camera's frame must be its optical one, with z forward."
            )
        if not shown and run.data.bop_ids and {m.bop_id for m in bundle.objects}.isdisjoint(run.data.bop_ids):
            ids = ", ".join(f"{model.bop_id} ({model.name})" for model in bundle.objects)
            raise ValueError(
                f"{run.data.path}: no frame has a label for the bundle's objects, whose ids are {ids}. "
                "Check each obj_id."
            )


def _on_cluster(options: RunOptions, paths: list[Path], workers: int, scheduler: str | None) -> Iterator[Run]:
    from distributed import Client, KilledWorker, LocalCluster, as_completed

    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        shared = client.scatter(options, hash=False)
        futures = [client.submit(run_one, shared, path, pure=False) for path in paths]
        try:
            for future in progress(as_completed(futures, loop=client.loop), "data sets", "set", len(paths)):
                future.result()  # The first fault ends the whole run.
        except KilledWorker as error:
            raise ValueError("a worker kept dying, perhaps out of memory. Try fewer --workers.") from error
        yield from client.gather(futures)
