"""Rendering training batches ahead, in worker processes."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader, Dataset, default_convert


def load_batches(batches: Dataset, steps: range, workers: int) -> Iterator[Any]:
    """The batches of those steps, in order, as tensors.

    Workers send arrays, which go through a pipe. Tensors would go through /dev/shm, which Docker limits to 64 MB.
    """
    batches[0]  # Compiles the renderer once, before the workers fork.
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        collate_fn=lambda arrays: arrays,
        multiprocessing_context="fork",  # From Python 3.14 on, it is not the default.
    )
    return map(default_convert, loader)
