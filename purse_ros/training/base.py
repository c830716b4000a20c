"""The weights from which a new bundle starts: a network of many objects, stored as one of their average.

Its kernels are rounded coarsely, which makes the file a third as large. The first steps of training move them by more.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from purse_ros.bundle import BASE
from purse_ros.networks.keypoints import PoseNetwork, Widths

FILE = BASE / "weights.npz"
_STEP, _FROZEN_STEP = 0.17, 0.04  # between levels, as shares of an output channel's root mean square
_SCALE = ".scale"


def write_base(state: Mapping[str, Tensor], path: Path) -> None:
    network = PoseNetwork(1, PoseNetwork.from_state(state).keypoints, Widths.of(state, "detector."))
    network.inherit(state, [None])
    arrays = {name: value.numpy() for name, value in network.state_dict().items()}
    for name, kernel in network.named_parameters():
        if kernel.ndim == 4 and name != "task" and "head" not in name:
            values, axes = arrays[name], (1, 2, 3)
            step = (_STEP if kernel.requires_grad else _FROZEN_STEP) * (values**2).mean(
                axes, keepdims=True
            ) ** 0.5
            scale = np.maximum(step, abs(values).max(axes, keepdims=True) / 127) + 1e-20
            arrays |= {name: np.rint(values / scale).astype(np.int8), name + _SCALE: scale}
    np.savez_compressed(path, **arrays)  # type: ignore[arg-type]


def read_base(path: Path = FILE) -> dict[str, Tensor]:
    with np.load(path) as arrays:
        names = [name for name in arrays if not name.endswith(_SCALE)]
        return {name: torch.as_tensor(arrays[name] * arrays.get(name + _SCALE, 1)) for name in names}
