"""The threads that a frame's objects are shared among."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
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
def _pool(name: str, threads: int) -> ThreadPoolExecutor:
    """One for the whole process. A task may wait only for a pool of another name."""
    return ThreadPoolExecutor(threads, name)


def background_map(threads: int, function: Callable[[Any], Any], items: Iterable) -> Iterator:
    """`map`, begun at once on the threads that a frame's objects share. Its results keep their order."""

    def task(item: Any) -> Any:
        give_way()
        return function(item)

    return _pool("objects", threads).map(task, items)


def parallel_map(threads: int, function: Callable[..., Any], *columns: Any) -> Iterator:
    """`map` over one batch, from within such a task. A batch of one stays on the caller's thread."""
    give_way()
    return (_pool("batches", threads).map if min(threads, len(columns[0])) > 1 else map)(function, *columns)


@contextmanager
def right_of_way() -> Iterator[None]:
    """Pause the frames' threads for a short query, whose NumPy calls would each wait for the interpreter's lock."""
    _clear.clear()
    try:
        yield
    finally:
        _clear.set()


def give_way() -> None:
    """Wait briefly while a query has the right of way."""
    _clear.wait(_PAUSE_SECONDS)


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its parent's threads.
