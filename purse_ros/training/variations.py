"""Changes to batches of finished pictures, made on their device, so that a scene never looks the same twice."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from purse_ros.networks.grid import CELL_OFFSET, STRIDE
from purse_ros.training.samples import Crop, Tile

_COVERED_SHARE = 0.45  # of the pictures
_LEAST_LEFT = (
    40  # cells of an object that a cut-out must leave in view, besides a third of those that it found
)


def relit(images: Tensor) -> Tensor:
    """(B,S,S,3) uint8, under other light and through another lens."""
    count, size = images.shape[:2]
    strength = 1.6 * torch.rand(count, 1, 1, 1, device=images.device)

    def noise(deviation: float, channels: int = 1, side: int = 1) -> Tensor:
        field = deviation * strength * torch.randn(count, channels, side, side, device=images.device)
        return functional.interpolate(field, size, mode="bilinear") if 1 < side < size else field

    pixels = images.permute(0, 3, 1, 2) / 255
    grey, mean = pixels.mean(1, keepdim=True), pixels.mean((1, 2, 3), keepdim=True)
    pixels = pixels + noise(0.2) * (pixels - grey) + noise(0.15) * (pixels - mean)
    light = noise(0.2) + noise(0.16, side=4) + noise(0.09, side=10) + noise(0.04, side=28)
    pixels = pixels * light.exp() * noise(0.05, 3).exp() + noise(0.015, 3, 6)
    blurred = functional.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False)
    pixels = pixels.lerp(blurred, noise(0.6).clamp(-1, 1)) + noise(0.01, 3, size) * noise(1)
    pixels = 255 * pixels.clamp(0, 1) ** noise(0.15).exp()
    return pixels.round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()


def covered_crops(crops: Crop) -> Crop:
    """With the object of the crop before pasted over some, off the middle, and the labels to match."""
    image, asked, _, presence, _, mask, _ = map(torch.as_tensor, crops)
    other = asked.roll(1)
    pixels, opacity = _cut_outs(image.roll(1, 0), mask.roll(1, 0), (0.7, 1.5))
    left = (mask & ~_hidden_cells(opacity)).sum((1, 2))
    enough = ~mask.any((1, 2)) | ((left >= _LEAST_LEFT) & (3 * left >= mask.sum((1, 2))))
    pixels = torch.where(
        (other == asked)[:, None, None, None], pixels.flip(1), pixels
    )  # It is no twin, then.
    opacity = opacity * enough[:, None, None, None]
    pasted = (other[:, None] == torch.arange(presence.shape[1], device=other.device)) & (other != asked)[
        :, None
    ]
    unsure = pasted & (opacity > 0).any((1, 2, 3))[:, None] & (presence == 0)
    labels = {"presence": presence.masked_fill(unsure, -1), "mask": mask & ~_hidden_cells(opacity)}
    return crops._replace(image=_pasted(image, pixels, opacity), **labels)  # type: ignore[arg-type]


def covered_tiles(tiles: Tile, crops: Crop) -> Tile:
    """With those crops' objects pasted over some. The cells that they hide teach nothing."""
    image, count = torch.as_tensor(tiles.image), len(tiles.image)
    pixels, opacity = _cut_outs(
        torch.as_tensor(crops.image[:count]), torch.as_tensor(crops.mask[:count]), (1.1, 2.5)
    )
    weights = torch.as_tensor(tiles.weights) * ~_hidden_cells(opacity)
    return tiles._replace(image=_pasted(image, pixels, opacity), weights=weights)  # type: ignore[arg-type]


def _cut_outs(images: Tensor, masks: Tensor, shrinks: tuple[float, float]) -> tuple[Tensor, Tensor]:
    """(B,3,S,S) pixels and (B,1,S,S) opacity: what each mask marks, shrunk, turned and moved aside."""
    count, size = images.shape[:2]
    chance, shrink, turn, bearing, reach = torch.rand(5, count, device=images.device)
    shrink, turn, bearing = (
        shrinks[0] + shrink * (shrinks[1] - shrinks[0]),
        2 * turn - 1,
        2 * torch.pi * bearing,
    )
    cos, sin, reach = shrink * turn.cos(), shrink * turn.sin(), shrink * (0.25 + 0.55 * reach)
    warp = torch.stack([cos, -sin, reach * bearing.cos(), sin, cos, reach * bearing.sin()], 1).view(-1, 2, 3)
    grid = functional.affine_grid(warp, [count, 1, size, size], align_corners=False)
    sample = partial(functional.grid_sample, grid=grid, align_corners=False)
    opacity = (4 * sample(masks[:, None].float()) - 1.8).clamp(0, 1)
    return sample(images.permute(0, 3, 1, 2).float()), opacity * (chance < _COVERED_SHARE)[
        :, None, None, None
    ]


def _pasted(images: Tensor, pixels: Tensor, opacity: Tensor) -> Tensor:
    return (
        images.permute(0, 3, 1, 2).float().lerp(pixels, opacity).round().to(torch.uint8).permute(0, 2, 3, 1)
    )


def _hidden_cells(opacity: Tensor) -> Tensor:
    return opacity[:, 0, CELL_OFFSET::STRIDE, CELL_OFFSET::STRIDE] > 0.5
