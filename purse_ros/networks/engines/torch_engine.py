"""The GPU's engine, which also runs on a CPU: the graphs in PyTorch, on batches of crops of one uploaded frame."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from purse_ros.bundle import DETECT
from purse_ros.networks.engines.cuda_graphs import Replayed
from purse_ros.networks.engines.device_pyramid import DevicePyramid
from purse_ros.networks.graphs import load_graphs
from purse_ros.support.threads import thread_count

_BATCHES = (1, 2, 4, 8, 16, 32)  # A CUDA graph has one batch size, so a batch is padded to the next of these.
_TURN = threading.Lock()  # PyTorch's flags are the whole process's, and a graph's buffers serve one caller.


class TorchEngine:
    batched = True

    def __init__(self, networks: dict[str, bytes], device: str, precision: str, threads: int = 0) -> None:
        if threads:  # It is the whole process's setting, so by default it is left alone.
            torch.set_num_threads(threads)
        self.device, self.replays = device, device != "cpu"  # whether they are replayed as CUDA graphs
        self.batch_threads = thread_count(threads)
        self._graphs = {
            name: module.to(device, getattr(torch, precision))
            for name, module in load_graphs(networks).items()
        }
        self._replayed = {name: Replayed(module) for name, module in self._graphs.items()}

    def frame(self, rgb: np.ndarray) -> DevicePyramid:
        return DevicePyramid(rgb, self.device)

    def run(self, name: str, *inputs: Any, outputs: int = 1) -> list[np.ndarray]:
        rows = []
        with self._exclusively():
            for part in zip(*(self._tensor(each).split(_BATCHES[-1]) for each in inputs), strict=True):
                batch = next(size for size in _BATCHES if size >= len(part[0]))
                results = self._replayed[name](batch, *part) if self.replays else self._graphs[name](*part)
                rows.append([each.cpu().numpy() for each in results[:outputs]])
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    def warm_up(self, name: str, *inputs: Any) -> None:
        for batch in _BATCHES if self.replays and name != DETECT else (1,):
            self.run(name, *(self._tensor(each).repeat_interleave(batch, 0) for each in inputs))

    def _tensor(self, samples: Any) -> Tensor:
        batch = samples if isinstance(samples, Tensor) else torch.from_numpy(np.array(samples))
        return batch.to(self.device)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        """And without TF32, to which cuDNN would round: it is not the arithmetic that was calibrated."""
        current = torch.cuda.device(self.device) if self.device != "cpu" else nullcontext()
        with (
            _TURN,
            current,
            torch.inference_mode(),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            yield
