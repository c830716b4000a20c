"""Timing whole commands, with their start-up."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from purse_ros.benchmark.library import Workload
from purse_ros.benchmark.timing import Row, last_line, peak_megabytes

_PURSE = ["-m", "purse_ros.cli"]


def start_up_rows() -> list[Row]:
    commands = {"purse --help": [*_PURSE, "--help"]}
    if find_spec("rclpy"):
        commands["import purse_ros.msg"] = ["-c", "import purse_ros.msg"]
    return [_timed(name, words, 10) for name, words in commands.items()]


def evaluate_row(options: dict[str, Any], workload: Workload) -> Row:
    words = ["evaluate", options["bundle"], workload.data.path, "--split=test_synt"]
    words += [f"--{name}={options[name]}" for name in ("epsilon", "device", "precision")]
    return command_row(words, f"for {workload.count} frames")


def command_row(words: list[Any], note: str, variant: str = "") -> Row:
    """One run of `purse` with these words."""
    row = _timed(f"command line: purse {words[0]}{variant}", [*_PURSE, *map(str, words)], 1)
    return replace(row, note=f"{note}, with start-up")


def _timed(name: str, words: list[str], repeats: int) -> Row:
    seconds, megabytes = [], 0.0
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            # Away from the working folder, where a source tree could hide the installed package.
            process = subprocess.Popen(
                [sys.executable, *words], stdout=log, stderr=log, cwd=Path(__file__).parents[2]
            )
            try:
                while process.poll() is None:
                    with suppress(ProcessLookupError):
                        megabytes = max(megabytes, peak_megabytes(process.pid))
                    time.sleep(0.002 + 0.005 * (time.perf_counter() - start))
            finally:
                process.kill()
                process.wait()
            seconds.append(time.perf_counter() - start)
            if process.returncode:
                raise ValueError(f"`{name}` failed: {last_line(log)}")
    return Row(name, seconds, megabytes)
