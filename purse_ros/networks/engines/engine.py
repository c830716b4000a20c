"""What runs the networks: the choice of device and precision, and what each engine offers."""

import ctypes
import logging
from functools import cache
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
    """`None` or "auto" is the first CUDA device if PyTorch can run on it, and the CPU otherwise."""
    if name is None or name == "auto":
        return _default_device()
    if name == "cpu":
        return name
    known = ["cpu", *(f"cuda:{index}" for index in range(_cuda_devices()))]
    device = "cuda:0" if name == "cuda" else name
    if device not in known:
        raise ValueError(f"device {name!r} is not available here. Use auto or {' or '.join(known)}.")
    if fault := _cuda_fault(device):
        raise ValueError(f"{fault} Until then, use the device cpu.")
    return device


@cache  # The warning is given once.
def _default_device() -> str:
    if not _cuda_devices():
        return "cpu"
    if fault := _cuda_fault("cuda:0"):
        logging.getLogger(__name__).warning("%s Running on the CPU instead.", fault)
    return "cpu" if fault else "cuda:0"


def _cuda_fault(device: str) -> str:
    """Why PyTorch cannot run there; empty if it can. It also lists cards for which its build has no kernels."""
    import torch

    try:
        ones = torch.ones(1, 8, 8, 8, device=device)
        torch.conv2d(ones, ones).sum().item()
    except Exception as error:  # Its type depends on the build, and on how far CUDA's start got.
        cause = str(error).strip().partition("\n")[0]
        return (
            f"PyTorch {torch.__version__} cannot run on {device} ({cause}). "
            "Check that the card has free memory, or install a build of PyTorch that supports it."
        )
    return ""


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
