"""What runs the networks: the choice of device and precision, and what each engine offers."""

import ctypes
from typing import Any, Protocol

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.networks.crops import Pyramid
from purse_ros.support.threads import thread_count

_FASTEST_FIRST = {"cuda": ("float16", "float32"), "cpu": ("int8", "float32")}


class Engine(Protocol):
    device: str
    batched: bool  # It is faster on all objects at once than on each in a thread of its own.
    batch_threads: int  # among which the samples of one batch are shared

    def frame(self, rgb: np.ndarray) -> Pyramid:
        """The frame, where this engine can crop it."""

    def run(self, name: str, *inputs: Any, outputs: int = 1) -> list[np.ndarray]:
        """The first outputs of one of the graphs, for a batch. An input has an entry for each sample."""

    def warm_up(self, name: str, *inputs: Any) -> None:
        """Do now whatever the first run would, for samples like this one."""


def choose_device(name: str | None) -> str:
    """`None` or "auto" is CUDA where there is one, and the CPU otherwise."""
    if name == "cpu":
        return name
    known = ["cpu", *(f"cuda:{index}" for index in range(_cuda_devices()))]
    if name is None or name == "auto":
        return known[min(1, len(known) - 1)]
    if name not in known and f"{name}:0" not in known:
        raise ValueError(f"device {name!r} is not available here. Use auto or {' or '.join(known)}.")
    return name if name in known else f"{name}:0"


def _cuda_devices() -> int:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:  # With no driver, the seconds that PyTorch takes to import are saved.
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def precisions(device: str | None, asked: str | None = None) -> list[str]:
    """The precisions that the device can run, the fastest first; or only the one that is asked for."""
    free = device in (None, "auto")  # A named device may be a cluster's, so it is not looked for here.
    kind = "cuda" if (choose_device(device) if free else str(device)).startswith("cuda") else "cpu"
    possible = list(dict.fromkeys([*_FASTEST_FIRST[kind], *(_FASTEST_FIRST["cpu"] if free else ())]))
    if asked in (None, "auto"):
        return possible
    if asked not in possible:
        causes = {"float16": "float16 needs a CUDA device", "int8": "int8 runs on the CPU"}
        cause = causes.get(str(asked), f"there is no precision {asked!r}")
        raise ValueError(f"{cause}. Use auto or {' or '.join(possible)}.")
    return [str(asked)]


def open_engine(bundle: Bundle, device: str | None, precision: str, threads: int) -> Engine:
    """Each engine's library is imported only if it is used."""
    device = choose_device(device)
    if precision == "int8":
        from purse_ros.networks.engines.int8_engine import Int8Engine

        return Int8Engine(bundle, thread_count(threads))
    from purse_ros.networks.engines.torch_engine import TorchEngine

    return TorchEngine(bundle.networks, device, precision, threads)
