"""Orthogonalised momentum for the convolutions, and Adam for the rest.

The idea is Muon's (Jordan et al., 2024). PyTorch's own Muon takes only matrices and iterates in bfloat16,
which most CPUs emulate slowly.
"""

import torch
from torch import Tensor, nn

from purse_ros.training.precision import mixed_precision

_KERNEL_RATE = 0.012  # a step's length, as a share of the kernel's
_BACKBONE_SHARE = 0.5
_ADAM_RATE = 5e-3
_MOMENTUM = 0.9
_WHITENER_STEPS = 4  # Momentum turns slowly, so one whitener serves for this many.


class Optimizer:
    def __init__(self, network: nn.Module) -> None:
        self._kernels: list[tuple[Tensor, Tensor, float]] = []
        others = []
        for name, parameter in network.named_parameters():
            if not parameter.requires_grad:
                continue
            if parameter.ndim == 4 and name != "task" and "head" not in name:
                rate = _KERNEL_RATE * (_BACKBONE_SHARE if "backbone" in name else 1)
                self._kernels.append((parameter, torch.zeros_like(parameter), rate))
            else:
                others.append(parameter)
        on_gpu = others[0].is_cuda
        self._adam = torch.optim.Adam(others, _ADAM_RATE, betas=(0.9, 0.99), fused=True, capturable=on_gpu)
        self._whiteners: dict[int, Tensor] = {}
        self._steps = 0

    @torch.no_grad()
    def step(self, pace: float | Tensor) -> None:
        """Apply the gradients, at `pace` times the full learning rates."""
        self._adam.param_groups[0]["lr"] = _ADAM_RATE * pace
        self._adam.step()
        for index, (kernel, momentum, rate) in enumerate(self._kernels):
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            nesterov = kernel.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)
            direction = (
                self._whitened(index, nesterov.flatten(1)).float().view(nesterov.shape).permute(0, 3, 1, 2)
            )
            # Batch normalisation follows each kernel, so its length is free, and is held fixed.
            length = kernel.norm()
            kernel.sub_(direction * (rate * pace * length / direction.norm().clamp(min=1e-12)))
            kernel.mul_(length / kernel.norm())
        self._steps += 1

    def _whitened(self, index: int, matrix: Tensor) -> Tensor:
        if matrix.is_cuda:  # An eigendecomposition is slow there, and no CUDA graph can hold one.
            return orthogonalised(matrix)
        if self._steps % _WHITENER_STEPS == 0:
            self._whiteners[index] = _whitener(matrix)
        with mixed_precision(matrix.device):
            return self._whiteners[index] @ matrix


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values near 1, by Muon's Newton-Schulz iteration."""
    result = matrix / matrix.norm().clamp(min=1e-20)
    with mixed_precision(matrix.device):
        for _ in range(5):
            gram = result @ result.T
            factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            result = torch.addmm(result, factor, result, beta=3.4445)
    return result


def _whitener(matrix: Tensor) -> Tensor:
    """(M Mᵀ)^-½, damped. Times M, it evens out the singular values and keeps their vectors."""
    values, vectors = torch.linalg.eigh(matrix @ matrix.T)
    scales = (values.clamp(min=0) + 1e-3 * values[-1] + 1e-30).rsqrt()
    return (vectors * scales) @ vectors.T
