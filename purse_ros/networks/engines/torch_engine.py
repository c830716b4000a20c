"""The GPU's engine, which also runs on a CPU: the graphs in PyTorch, on batches of crops of one uploaded frame."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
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
                rows.append([each.cpu().numpy() for each in self._forward(name, part)[:outputs]])
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    def warm_up(self, name: str, *inputs: Any) -> None:
        for batch in _BATCHES if self.replays and not name.startswith(DETECT) else (1,):
            self.run(name, *(self._tensor(each).repeat_interleave(batch, 0) for each in inputs))

    def _forward(self, name: str, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        batch = next(size for size in _BATCHES if size >= len(inputs[0]))
        if self.replays and (results := self._replayed[name](batch, *inputs)):
            return results
        self.replays = False
        return self._graphs[name](*inputs)

    def _tensor(self, samples: Any) -> Tensor:
        batch = samples if isinstance(samples, Tensor) else torch.from_numpy(np.array(samples))
        return batch.to(self.device)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        current = torch.cuda.device(self.device) if self.device != "cpu" else nullcontext()
        with _TURN, current, torch.inference_mode(), full_float32(self.device):
            yield


@contextmanager
def full_float32(device: str) -> Iterator[None]:
    """Without rounding to TF32 or bfloat16, whatever the program has allowed: that is not what was calibrated.

    Each operation's own setting beats the general ones. The older `allow_tf32` raises once any of these is set.
    """
    backends: Any = torch.backends
    on_cpu, on_cuda = (
        (backends.mkldnn.conv, backends.mkldnn.matmul),
        (backends.cudnn.conv, backends.cuda.matmul),
    )
    with ExitStack() as restore:
        for operation in on_cpu if device == "cpu" else on_cuda:
            restore.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
            operation.fp32_precision = "ieee"
        yield
