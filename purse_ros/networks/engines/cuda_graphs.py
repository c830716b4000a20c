"""Replaying a module as a CUDA graph, which launches its hundred small kernels at the cost of one."""

import logging
from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

_KEPT = 16  # graphs of one module; each size of frame needs two

_Layout = tuple[tuple[tuple[int, ...], torch.dtype], ...]


class Replayed:
    """The module must treat each sample alone, and neither copy from the host nor wait for the device."""

    def __init__(self, module: Callable[..., tuple[Tensor, ...]]) -> None:
        # Nothing in the cache refers to `self`. In a cycle, the graphs would be freed by a garbage collection,
        # which spoils any capture that is under way.
        self._graph = lru_cache(_KEPT)(partial(_capture, module))
        self.has_failed = False

    def __call__(self, batch: int, *inputs: Tensor) -> list[Tensor] | None:
        """Run on the current device, padded to `batch` samples. The next call overwrites the results.

        `None` once that has failed, and the caller then runs the module itself.
        """
        if not self.has_failed:
            try:
                return self._replay(batch, inputs)
            except RuntimeError as error:
                self.has_failed, cause = True, str(error).partition("\n")[0]
                logging.getLogger(__name__).warning(
                    "CUDA graphs failed (%s). Running without them, which is slower.", cause
                )
        return None

    def _replay(self, batch: int, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        count = len(inputs[0])
        graph, slots, results = self._graph(tuple(((batch, *each.shape[1:]), each.dtype) for each in inputs))
        for slot, each in zip(slots, inputs, strict=True):
            slot[:count].copy_(each)
        graph.replay()
        return [each[:count] for each in results]


def _capture(
    module: Callable[..., tuple[Tensor, ...]], layout: _Layout
) -> tuple[torch.cuda.CUDAGraph, list[Tensor], tuple[Tensor, ...]]:
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    slots = [torch.zeros(shape, dtype=dtype, device="cuda") for shape, dtype in layout]
    side.wait_stream(torch.cuda.current_stream())
    # This block also puts the caller's stream back, which `torch.cuda.graph` does not if the capture fails.
    with torch.cuda.stream(side):
        for _ in range(3):  # cuDNN and cuBLAS set themselves up in the first runs.
            module(*slots)
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            results = module(*slots)
    return graph, slots, results
