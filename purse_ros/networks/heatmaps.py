"""From heatmaps to keypoints with covariances, in the crop's pixels, on the device that holds the heatmaps."""

import torch
from torch import Tensor

from purse_ros.networks.grid import CELL_OFFSET, STRIDE

_PEAK_WINDOW = 1.5 * STRIDE  # pixels


def decode_heatmaps(logits: Tensor) -> Tensor:
    """(B,K,h,w) to (B,K,7): the sub-pixel peak, the four second moments about it, and the peak's value."""
    heatmaps = logits.flatten(2).softmax(-1).view(logits.shape)
    y, x = (
        torch.arange(size, dtype=logits.dtype, device=logits.device) * STRIDE + CELL_OFFSET
        for size in logits.shape[2:]
    )
    dx = x - x[heatmaps.amax(2).argmax(-1)][..., None]
    dy = y - y[heatmaps.amax(3).argmax(-1)][..., None]
    for _ in range(3):  # Mean shift: it finds the top between cells, and ignores other modes.
        across, down = ((each * each * (-0.5 / _PEAK_WINDOW**2)).clamp(min=-20).exp() for each in (dx, dy))
        sums = torch.stack([down, down * dy], 2) @ heatmaps @ torch.stack([across, across * dx], 3)
        shifts = sums.flatten(2) / sums[:, :, 0, :1]
        dx, dy = dx - shifts[..., 1:2], dy - shifts[..., 2:3]
    across, down = (torch.stack([torch.ones_like(each), each, each * each], 2) for each in (dx, dy))
    sums = (down @ heatmaps @ across.transpose(2, 3)).flatten(2)
    xx, xy, yy = sums[..., 2], sums[..., 4], sums[..., 6]
    peaks = CELL_OFFSET - dx[..., 0], CELL_OFFSET - dy[..., 0]
    return torch.stack([*peaks, xx, xy, xy, yy, heatmaps.amax((2, 3))], -1)
