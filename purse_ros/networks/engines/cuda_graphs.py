"""Replaying a module as a CUDA graph, which launches its hundred small kernels at the cost of one."""

from functools import lru_cache

import torch
from torch import Tensor, nn

_KEPT = 16  # graphs of one module; each size of frame needs two

_Layout = tuple[tuple[tuple[int, ...], torch.dtype], ...]


class Replayed:
    """The module must treat each sample alone, and neither copy from the host nor wait for the device."""

    def __init__(self, module: nn.Module) -> None:
        self._module, self._graph = module, lru_cache(_KEPT)(self._capture)

    def __call__(self, batch: int, *inputs: Tensor) -> list[Tensor]:
        """Run on the current device, padded to `batch` samples. The next call overwrites the results."""
        count = len(inputs[0])
        graph, slots, results = self._graph(tuple(((batch, *each.shape[1:]), each.dtype) for each in inputs))
        for slot, each in zip(slots, inputs, strict=True):
            slot[:count].copy_(each)
        graph.replay()
        return [each[:count] for each in results]

    def _capture(self, layout: _Layout) -> tuple[torch.cuda.CUDAGraph, list[Tensor], tuple[Tensor, ...]]:
        slots = [torch.zeros(shape, dtype=dtype, device="cuda") for shape, dtype in layout]
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # cuDNN and cuBLAS set themselves up in the first runs.
            for _ in range(3):
                self._module(*slots)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            results = self._module(*slots)
        return graph, slots, results
