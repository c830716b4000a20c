"""Rounding a folded network's kernels for int8, with less loss than if each weight went to its nearest level."""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn
from torch.nn import functional

# Levels on each side of zero. Larger weights would saturate AVX2's 16-bit sums, and processors would then disagree.
_LEVELS = 64
_DAMPING = 0.01
_PATCHES = 4096  # that are taken from one layer's input, about


def _layers(module: nn.Module) -> list[nn.Conv2d]:
    """The convolutions that will run in 8 bits."""
    return [
        each for name, each in module.named_modules() if isinstance(each, nn.Conv2d) and "head" not in name
    ]


def round_kernels(module: nn.Module, inputs: list[Tensor]) -> None:
    """Put the kernels on 7-bit grids a weight at a time, and make up for each error with the weights that are left.

    The method is GPTQ's (Frantar et al., 2022).
    """
    hooks = [
        conv.register_forward_pre_hook(lambda conv, x: _round_kernel(conv, *x)) for conv in _layers(module)
    ]
    module(*inputs)
    for hook in hooks:
        hook.remove()


def _round_kernel(conv: nn.Conv2d, x: Tensor) -> None:
    patches = functional.unfold(x, conv.kernel_size, 1, conv.kernel_size[0] // 2, conv.stride)
    rows = torch.arange(0, len(x) * patches.shape[2], len(x) * patches.shape[2] // _PATCHES | 1)
    patches = patches[rows // patches.shape[2], :, rows % patches.shape[2]]
    covariance = patches.T.cov().double()
    covariance.diagonal().add_(_DAMPING * covariance.diagonal().mean() + 1e-12)
    order = covariance.diagonal().argsort()
    root = torch.linalg.cholesky(covariance[order][:, order]).flip(0, 1).float()
    order = order.flip(0)  # The liveliest input goes first.
    spread = torch.linalg.solve_triangular(root, torch.eye(len(root)), upper=True)
    kernel = conv.weight.flatten(1)
    steps = kernel.abs().amax(1, keepdim=True).clamp(min=1e-12) / _LEVELS
    levels = _rounded(*(each.float().contiguous().numpy() for each in ((kernel / steps)[:, order], spread)))
    result = torch.from_numpy(levels)[:, order.argsort()] * steps
    assert conv.bias is not None
    conv.bias += (kernel - result) @ patches.mean(0)
    conv.weight.copy_(result.view(conv.weight.shape))


@njit(cache=True, fastmath=True)
def _rounded(kernel: np.ndarray, spread: np.ndarray) -> np.ndarray:
    result = kernel.copy()
    for i in range(len(spread)):
        shares = spread[i, i + 1 :]
        for row in range(len(kernel)):
            # The exporter takes the step from the largest weight, so that one must not move.
            pinned = abs(kernel[row, i]) > _LEVELS - 1e-3
            level = np.rint(kernel[row, i] if pinned else min(max(result[row, i], -_LEVELS), _LEVELS))
            error, result[row, i] = np.float32((level - result[row, i]) / spread[i, i]), level
            left = result[row, i + 1 :]
            for j in range(len(left)):
                left[j] += error * shares[j]
    return result
