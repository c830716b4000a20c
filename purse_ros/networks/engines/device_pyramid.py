"""A frame that is uploaded once, and then shrunk and cropped where it lies."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from purse_ros.networks.crops import Pyramid, level_of, shrinking_steps


class DevicePyramid(Pyramid):
    """It gives tensors that equal `Pyramid`'s arrays to about one grey level."""

    def __init__(self, rgb: np.ndarray, device: str) -> None:
        super().__init__(rgb)
        self._tensors = [torch.tensor(rgb).to(device).permute(2, 0, 1)[None].float()]

    def shrunk(self, sizes: Sequence[Sequence[int]]) -> Iterator[Any]:
        image = self._tensors[0]
        for size in sizes:
            for width, height in shrinking_steps(image.shape[:1:-1], size):
                image = _resized(image, width, height)
            yield image.permute(0, 2, 3, 1).to(torch.uint8)

    def crops(self, warps: Sequence[np.ndarray], size: int) -> Any:
        device, levels = self._tensors[0].device, np.array([level_of(warp, size) for warp in warps])
        while len(self._tensors) <= levels.max():
            self._tensors.append(_halved(self._tensors[-1]))

        # `grid_sample` counts from -1 to 1 across the picture's outer edges.
        to_grids = []
        for warp, level in zip(warps, levels, strict=True):
            height, width = self._tensors[level].shape[2:]
            across = np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]])
            to_grids.append(across @ np.diag([1, 1, 2.0**level]) @ warp)
        order, steps = np.argsort(levels), torch.arange(size, device=device, dtype=torch.float32)
        columns = torch.tensor(np.array(to_grids)[order], dtype=torch.float32).to(device)[:, None, None]
        rays = columns[..., 0] * steps[:, None] + columns[..., 1] * steps[:, None, None] + columns[..., 2]
        used, counts = np.unique(levels, return_counts=True)
        grids = (rays[..., :2] / rays[..., 2:]).split(counts.tolist())
        strips = [
            functional.grid_sample(self._tensors[level], grid.flatten(0, 1)[None], align_corners=False)[0]
            for level, grid in zip(used, grids, strict=True)
        ]
        crops = torch.cat(strips, 1).unflatten(1, (-1, size)).permute(1, 2, 3, 0).round().to(torch.uint8)
        return crops[np.argsort(order).tolist()]


def _resized(image: Tensor, width: int, height: int) -> Tensor:
    if image.shape[2:] == (2 * height, 2 * width):
        return (functional.avg_pool2d(image, 2) + 0.5).floor()
    return _resampled(_resampled(image, height).transpose(2, 3), width).transpose(2, 3).round()


def _resampled(image: Tensor, height: int) -> Tensor:
    """Each new row is the mean over the stretch of old rows that it covers."""
    step = image.shape[2] / height
    starts = torch.arange(height, device=image.device, dtype=torch.float64)[:, None] * step
    rows = starts.floor() + torch.arange(int(step) + 2, device=image.device)
    shares = (torch.minimum(rows + 1, starts + step) - torch.maximum(rows, starts)).clamp(min=0) / step
    return (image[:, :, rows.long().clamp(max=image.shape[2] - 1)] * shares.float()[..., None]).sum(3)


def _halved(image: Tensor) -> Tensor:
    """By the binomial filter of `cv2.pyrDown`."""
    image = functional.pad(image, (2, 2, 2, 2), "reflect" if min(image.shape[2:]) > 2 else "replicate")
    for axis in (2, 3):
        a, b, c, d, e = image.unfold(axis, 5, 2).unbind(-1)
        image = (a + e).add_(b + d, alpha=4).add_(c, alpha=6)
    return (image / 256).round()
