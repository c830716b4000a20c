"""Where a bundle's calibrations lie, and replacing them all at once.

New calibrations are written to a hidden folder, which one rename makes the pending one. From then on readers use it,
so the files beside the manifest can be changed one by one. If that is cut short, the next writer finishes it.
"""

import fcntl
import itertools
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from purse_ros.support.files import write_whole

PRECISIONS = ("int8", "float32", "float16")
_PENDING, _SCRATCH = "calibration.pending", ".calibration.partial"


def calibration_file(folder: Path, precision: str) -> Path:
    return (folder / _PENDING if (folder / _PENDING).is_dir() else folder) / _name(precision)


def calibrated(folder: Path, precisions: Sequence[str] = PRECISIONS) -> list[str]:
    """Those of the precisions that have a calibration."""
    return [each for each in precisions if calibration_file(folder, each).exists()]


def replace_calibrations(folder: Path, writers: Sequence[Callable[[Path], None]]) -> list[Path]:
    """Put those that the `writers` save, into a folder that they are given, in place of all earlier ones.

    Returns where those are kept. No precision stays behind, or another device would run by other frames.
    """
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
        _finish(folder)
        kept = [_keep(calibration_file(folder, each)) for each in calibrated(folder)]
        for write in writers:
            write(folder / _SCRATCH)
        (folder / _SCRATCH).rename(folder / _PENDING)
        _finish(folder)
        return kept
    finally:
        os.close(lock)


def _name(precision: str) -> str:
    return f"calibration.{precision}.json"


def _keep(path: Path) -> Path:
    """Copy it to `*.previous.json`. The file of that name moves on to the first free `*.N.previous.json`."""
    previous, data = path.with_suffix(".previous.json"), path.read_bytes()
    if previous.exists() and previous.read_bytes() != data:
        numbered = (path.with_suffix(f".{number}.previous.json") for number in itertools.count(1))
        previous.rename(next(each for each in numbered if not each.exists()))
    write_whole(previous, data)
    return previous


def _finish(folder: Path) -> None:
    if (pending := folder / _PENDING).is_dir():
        for name in map(_name, PRECISIONS):
            if (pending / name).exists():
                write_whole(folder / name, (pending / name).read_bytes())
            else:
                (folder / name).unlink(missing_ok=True)
        shutil.rmtree(pending.rename(folder / _SCRATCH))
