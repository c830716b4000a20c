"""One step of training, from a rendered batch to new weights."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from purse_ros.networks.engines.cuda_graphs import Replayed
from purse_ros.training.optimizer import Optimizer
from purse_ros.training.replay import MatcherReplay, PoseReplay

Step = Callable[[Sequence[Any], float], dict[str, float]]  # a batch and a pace, to the losses

_FULL_PACE_STEPS = 3000  # A longer run on large batches ends better at a lower rate.


def plain_step(network: nn.Module, measure: Callable[..., dict[str, Tensor]]) -> Step:
    """It learns from each batch once."""
    optimizer = Optimizer(network.train())

    def step(batch: Sequence[Any], pace: float) -> dict[str, float]:
        losses = _descend(network, optimizer, measure(network, *batch), pace)
        return {name: loss.item() for name, loss in losses.items()}

    return step


def replaying_step(network: nn.Module, replay: PoseReplay | MatcherReplay, steps: int) -> Step:
    """It adds the batch to `replay`, and learns from a large draw. On a GPU, that is one CUDA graph."""
    optimizer, device = Optimizer(network.train()), next(network.parameters()).device
    slowing, names, latest = (
        (_FULL_PACE_STEPS / max(steps, _FULL_PACE_STEPS)) ** 0.5,
        list[str](),
        list[Tensor](),
    )

    def learn(pace: Tensor) -> tuple[Tensor, ...]:
        losses = _descend(network, optimizer, replay.losses(), pace[0])
        names[:] = losses
        return tuple(loss.detach()[None] for loss in losses.values())

    graph = Replayed(learn)  # It is captured at a pace of zero.

    def step(batch: Sequence[Any], pace: float) -> dict[str, float]:
        replay.add(*batch)
        # The losses are those of the step before, so that the next batch arrives while the GPU works.
        losses = dict(zip(names, map(float, latest), strict=True))
        paces = torch.tensor([slowing * pace], device=device)
        with torch.cuda.device_of(paces):
            latest[:] = (paces.is_cuda and graph(1, paces)) or learn(paces)
        return losses

    return step


def _descend(
    network: nn.Module, optimizer: Optimizer, losses: dict[str, Tensor], pace: float | Tensor
) -> dict[str, Tensor]:
    network.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    optimizer.step(pace)
    return losses
