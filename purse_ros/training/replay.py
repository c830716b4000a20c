"""Keeping a GPU busy: it learns many times faster than processors render, so it goes over recent samples again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from purse_ros.networks.keypoints import PoseNetwork
from purse_ros.networks.matcher import Matcher
from purse_ros.training.losses import batch_losses, pair_losses
from purse_ros.training.mining import mine
from purse_ros.training.pairs import TEMPLATES, Pair
from purse_ros.training.samples import Crop, Tile
from purse_ros.training.variations import covered_crops, covered_tiles, relit

_REUSE = 16  # samples drawn for each new one
_KEPT_BATCHES = 2000
_MEMORY_SHARE = 0.2  # of what is free on the GPU, for one buffer
_MINING_STEPS = 4  # Mining waits for the GPU, so one batch in this many is mined.


class Buffer:
    """The latest samples, on a device. A batch is a sequence of fields, each with a row for each sample."""

    def __init__(self, device: torch.device, batches: int) -> None:
        self._device, self._batches = device, min(batches, _KEPT_BATCHES)
        self._fields: list[Tensor] = []
        self._added, self._filled = 0, torch.zeros((), device=device)

    def add(self, batch: Sequence[Any]) -> None:
        if not self._fields:
            if self._device.type == "cuda":
                room = _MEMORY_SHARE * torch.cuda.mem_get_info(self._device)[0]
                self._batches = max(1, min(self._batches, int(room / sum(each.nbytes for each in batch))))
            self._fields = [each.new_empty(self._batches, *each.shape, device=self._device) for each in batch]
        for field, each in zip(self._fields, batch, strict=True):
            field[self._added % self._batches].copy_(each)
        self._added += 1
        self._filled.fill_(min(self._added, self._batches))

    def draw(self) -> list[Tensor]:
        """A batch `_REUSE` times as large. It does not wait for the device, so a CUDA graph can hold it."""
        size = self._fields[0].shape[1]
        rows = torch.randint(2**31, (_REUSE * size,), device=self._device) % (size * self._filled.long())
        return [field.flatten(0, 1)[rows] for field in self._fields]


class PoseReplay:
    def __init__(self, network: PoseNetwork, batches: int) -> None:
        self._network, self._added = network, 0
        self._crops, self._tiles = (Buffer(network.task.device, batches) for _ in range(2))

    def add(self, crops: Crop, tiles: Tile, photo: Tensor) -> None:
        if self._added % _MINING_STEPS == 0:
            mine(self._network, crops, tiles, photo)
        self._added += 1
        self._crops.add(crops)
        self._tiles.add(tiles)

    def losses(self) -> dict[str, Tensor]:
        crops, tiles = Crop._make(self._crops.draw()), Tile._make(self._tiles.draw())
        varied: list[Any] = [covered_crops(crops), covered_tiles(tiles, crops)]
        return batch_losses(self._network, *(each._replace(image=relit(each.image)) for each in varied))


class MatcherReplay:
    def __init__(self, matcher: Matcher, batches: int) -> None:
        self._matcher, self._buffer = matcher, Buffer(matcher.cell_head.weight.device, batches)

    def add(self, crops: Tensor, pairs: Sequence[Any]) -> None:
        """A sample is a crop with all of its templates."""
        self._buffer.add([crops, *(each.unflatten(0, (TEMPLATES, -1)).transpose(0, 1) for each in pairs)])

    def losses(self) -> dict[str, Tensor]:
        crops, *fields = self._buffer.draw()
        pairs = Pair._make(each.transpose(0, 1).flatten(0, 1) for each in fields)
        return pair_losses(self._matcher, relit(crops), pairs)
