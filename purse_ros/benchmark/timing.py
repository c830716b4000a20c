"""One row of the benchmark, and how rows are shown."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np

YARDSTICK = "yardstick"  # the row that is the unit of those after it
HEADING = f"{'':50}{'median ms':>10}{'p99 ms':>10}{'yardsticks':>11}{'peak MB':>9}"


@dataclass(frozen=True)
class Row:
    name: str
    seconds: Sequence[float] = ()
    megabytes: float | None = None  # the most that its process held
    note: str = ""

    def figures(self, yardstick: float | None) -> dict[str, Any]:
        """One measurement has no 99th percentile."""
        median = 1e3 * float(np.median(self.seconds)) if len(self.seconds) else None
        return {
            "name": self.name.strip(),
            "median_ms": median,
            "p99_ms": 1e3 * float(np.percentile(self.seconds, 99)) if len(self.seconds) > 1 else None,
            "yardsticks": median / yardstick / 1e3 if yardstick and median is not None else None,
            "peak_mb": self.megabytes,
            "count": len(self.seconds),
            "note": self.note,
        }

    def line(self, yardstick: float | None) -> str:
        figures = self.figures(yardstick)
        formats = {"median_ms": (10, 1), "p99_ms": (10, 1), "yardsticks": (11, 2), "peak_mb": (9, 0)}
        cells = [
            ("" if figures[key] is None else f"{figures[key]:.{decimals}f}").rjust(width)
            for key, (width, decimals) in formats.items()
        ]
        note = self.note or ("" if len(self.seconds) else "not measured; give more --frames")
        return f"  {self.name:48}{''.join(cells)}  {note}".rstrip()


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def yardsticks() -> list[float]:
    """The seconds of a few, to take in turn with what is timed."""
    if not find_spec("poselib"):
        return []
    from purse_ros.benchmark.yardstick import yardstick_seconds

    return yardstick_seconds(3)


def yardstick_row(seconds: list[float]) -> Row:
    return Row(YARDSTICK, seconds, note="" if seconds else "needs `pip install poselib`")


def last_line(log: IO[str]) -> str:
    """Of a process that failed, which is where it says why."""
    log.seek(0)
    return log.read().strip().rpartition("\n")[2]


def peak_megabytes(pid: int) -> float:
    """Of a running process. `getrusage` would count what its parent held before it started."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0
