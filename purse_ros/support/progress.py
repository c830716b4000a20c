"""Progress on standard error: a bar at a terminal, and a line every half minute in a log."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
_LOG_SECONDS = 30.0


def progress(items: Iterable[Item], title: str, unit: str, total: int | None = None) -> Iterable[Item]:
    if sys.stderr.isatty():
        return tqdm(items, title, total, leave=False, unit=unit, delay=0.5)
    pace = {"delay": _LOG_SECONDS, "mininterval": _LOG_SECONDS, "maxinterval": 2 * _LOG_SECONDS}
    return tqdm(
        items, title, total, unit=unit, bar_format="{desc}: {n_fmt}/{total_fmt} in {elapsed}\n", **pace
    )
