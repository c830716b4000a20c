"""Where a bundle's calibrations lie, and replacing them all at once.

New calibrations are written to a hidden folder, which one rename makes the pending one. From then on readers use it,
so the files beside the manifest can be changed one by one. If that is cut short, the next writer finishes it.
"""

import fcntl
import itertools
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from purse_ros.support.files import write_whole

PRECISIONS = ("int8", "float32", "float16")
_PENDING, _SCRATCH = "calibration.pending", ".calibration.partial"


def calibration_file(folder: Path, precision: str, depth: bool = False) -> Path:
    return (folder / _PENDING if (folder / _PENDING).is_dir() else folder) / _name(precision, depth)


def calibrated(folder: Path, precisions: Sequence[str] = PRECISIONS, depth: bool = False) -> list[str]:
    """Those of the precisions that have a calibration by colour alone, or one with depth."""
    return [each for each in precisions if calibration_file(folder, each, depth).exists()]


def replace_calibrations(
    folder: Path, writers: Sequence[Callable[[Path], None]], depth: Collection[bool] = (False,)
) -> list[Path]:
    """Put those that the `writers` save, into a folder that they are given, in place of all earlier ones of their kind.

    `depth` has False for those by colour alone, and True for those with depth. Returns where the earlier ones are
    kept. No precision stays behind, or another device would run by other frames.
    """
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
        _finish(folder)
        kept = []
        for kind in (False, True):
            for path in (calibration_file(folder, each, kind) for each in calibrated(folder, depth=kind)):
                if kind in depth:
                    kept.append(_keep(path))
                else:
                    write_whole(folder / _SCRATCH / path.name, path.read_bytes())
        for write in writers:
            write(folder / _SCRATCH)
        (folder / _SCRATCH).rename(folder / _PENDING)
        _finish(folder)
        return kept
    finally:
        os.close(lock)


def _name(precision: str, depth: bool) -> str:
    return f"calibration.{'depth.' * depth}{precision}.json"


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
        for name in itertools.starmap(_name, itertools.product(PRECISIONS, (False, True))):
            if (pending / name).exists():
                write_whole(folder / name, (pending / name).read_bytes())
            else:
                (folder / name).unlink(missing_ok=True)
        shutil.rmtree(pending.rename(folder / _SCRATCH))
