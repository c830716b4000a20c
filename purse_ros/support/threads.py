"""The threads that a frame's objects are shared among."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

_MOST_BY_DEFAULT = 8  # More would wait for the interpreter's lock.
_PAUSE_SECONDS = 0.005  # The most at one step, so that a flood of queries cannot stop the frames.

_clear = threading.Event()
_clear.set()


def thread_count(asked: int) -> int:
    """Zero is one for each core that this process may use."""
    if not isinstance(asked, int) or not 0 <= asked <= 256:
        raise ValueError(f"threads is {asked!r}, and must be a whole number from 0 to 256.")
    return asked or min(len(os.sched_getaffinity(0)), _MOST_BY_DEFAULT)


@cache
def pool(name: str, threads: int) -> ThreadPoolExecutor:
    """One for the whole process. A task may wait only for a pool of another name."""
    return ThreadPoolExecutor(threads, name)


def parallel_map(threads: int, function: Callable[..., Any], *columns: Any) -> Iterator:
    """`map`, for the guesses of one object, or of one batch. A single one is not worth another thread."""
    give_way()
    return (pool("guesses", threads).map if min(threads, len(columns[0])) > 1 else map)(function, *columns)


@contextmanager
def right_of_way() -> Iterator[None]:
    """Frames pause for a short task, each of whose NumPy calls would else wait for the lock and for a core."""
    _clear.clear()
    try:
        yield
    finally:
        _clear.set()


def give_way() -> None:
    _clear.wait(_PAUSE_SECONDS)


os.register_at_fork(after_in_child=pool.cache_clear)  # A child has none of its parent's threads.
