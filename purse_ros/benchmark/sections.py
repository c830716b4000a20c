"""The benchmark's sections: each workload, through each interface."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from purse_ros.benchmark.commands import evaluate_row, start_up_rows
from purse_ros.benchmark.library import Workload, library_rows
from purse_ros.benchmark.scenes import grid_frames
from purse_ros.benchmark.timing import Row
from purse_ros.datasets.bop import BopFolder, write_scene
from purse_ros.datasets.sources import Source
from purse_ros.estimator import Estimator


def sections(
    options: dict[str, Any],
    estimator: Estimator,
    given: Source | None,
    grids: list[tuple[int, int, int]],
    frames: int,
    skip: Collection[str],
    scratch: Path,
) -> Iterator[tuple[str, Iterable[Row]]]:
    """Titles with their rows. Each of the `grids` is a width, a height and a number of objects to render."""

    def rows(workload: Workload, command: bool, queries: bool) -> Iterator[Row]:
        yield from library_rows(options, workload)
        if command and "cli" not in skip:
            yield evaluate_row(options, workload)
        if "ros" not in skip:
            from purse_ros.benchmark.graph import graph_rows  # It imports ROS.

            yield from graph_rows(options, estimator, workload, queries)

    if "cli" not in skip:
        yield "Start-up", start_up_rows()
    if given:
        count = min(frames, len(given))
        yield f"{given.path}: {count} frame(s)", rows(Workload(given, count), False, True)
    for number, (width, height, objects) in enumerate(dict.fromkeys(grids)):
        folder = scratch / str(number)
        write_scene(
            folder / "test_synt" / "000001",
            islice(grid_frames(estimator.bundle.objects, objects, width, height), frames),
        )
        title = f"{objects} object{'s' * (objects > 1)} at {width}×{height}: {frames} renders"
        yield title, rows(Workload(BopFolder(folder, "test_synt"), frames), True, number == 0)
    if grids and "features" not in skip:
        from purse_ros.benchmark.features import feature_sections

        yield from feature_sections(options, [count for *_, count in grids], frames, skip, scratch)
