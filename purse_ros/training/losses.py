"""What the networks are asked to get right."""

import torch
from torch import Tensor
from torch.nn import functional

from purse_ros.networks.grid import BOX_UNIT, CELL_OFFSET, STRIDE
from purse_ros.networks.keypoints import CropOutput, FrameOutput, PoseNetwork
from purse_ros.networks.matcher import REACH, Matcher
from purse_ros.training.pairs import Pair
from purse_ros.training.precision import in_mixed_precision
from purse_ros.training.samples import Crop, Tile

_TARGET_SIGMA = 0.6  # cells


def batch_losses(network: PoseNetwork, crops: Crop, tiles: Tile) -> dict[str, Tensor]:
    device = network.task.device
    crop, tile = (
        {name: torch.as_tensor(value, device=device) for name, value in batch._asdict().items()}
        for batch in (crops, tiles)
    )
    return {
        **_crop_losses(in_mixed_precision(network, crop["image"], crop["asked"]), crop),
        **tile_losses(in_mixed_precision(network.detector, tile["image"]), tile),
    }


def _crop_losses(output: CropOutput, labels: dict[str, Tensor]) -> dict[str, Tensor]:
    # Cross-entropy against a Gaussian: where the crop leaves doubt, the best heatmap is a spread one.
    cells = torch.arange(output.mask.shape[-1], device=output.mask.device)
    places = ((labels["keypoints"] - CELL_OFFSET) / STRIDE).clamp(0, len(cells) - 1)
    across, down = (-0.5 * ((cells - places[..., None]) / _TARGET_SIGMA) ** 2).softmax(-1).unbind(-2)
    log_heatmaps = output.heatmaps.flatten(2).log_softmax(-1).view_as(output.heatmaps)
    heatmaps = -(torch.einsum("bkyx,bdkx->bdky", log_heatmaps, across) * down).sum(-1).mean(-1)

    # Every visible cell also says which surface point it shows, as a Laplace distribution.
    mask = labels["mask"].float()
    errors = (output.coordinates[:, None] - labels["coordinates"]).abs().mean(2)
    log_spread = output.log_spread[:, None].clamp(-3, 2) - 2
    shares = (mask / mask.sum((1, 2), keepdim=True).clamp(min=20))[:, None]
    surface = ((errors * (-log_spread).exp() + log_spread) * shares).sum((2, 3))

    # One symmetric copy, the best, serves for all of an object's labels.
    best = (heatmaps + surface).argmin(1, keepdim=True)
    grid = torch.stack(torch.meshgrid(cells, cells, indexing="xy"))
    towards = places.take_along_dim(best[..., None, None], 1)[:, 0, ..., None, None] - grid
    directions = towards * (towards.square().sum(2, keepdim=True) + 1e-2).rsqrt()
    votes = ((output.votes - directions).abs().mean((1, 2)) * shares[:, 0]).sum((1, 2))
    shown, known = labels["shown"] / labels["shown"].sum().clamp(min=1), labels["presence"] >= 0
    presence = functional.binary_cross_entropy_with_logits(
        output.presence, labels["presence"], reduction="none"
    )
    return {
        "heatmaps": (heatmaps.gather(1, best)[:, 0] * shown).sum(),
        "surface": (surface.gather(1, best)[:, 0] * shown).sum(),
        "votes": 2 * (votes * shown).sum(),
        "mask": 2 * functional.binary_cross_entropy_with_logits(output.mask, mask),
        "presence": 0.7 * (presence * known).sum(1).mean(),
    }


def tile_losses(output: FrameOutput, labels: dict[str, Tensor]) -> dict[str, Tensor]:
    classes = functional.cross_entropy(output.classes, labels["classes"], reduction="none")
    pixels = torch.arange(classes.shape[-1], device=classes.device) * STRIDE + CELL_OFFSET
    x, y, side = labels["boxes"].unbind(1)
    dx, dy, log_side = output.boxes.unbind(1)
    shift = (pixels + dx * BOX_UNIT - x).abs() + (pixels[:, None] + dy * BOX_UNIT - y).abs()
    errors = shift / side + (log_side - (side / BOX_UNIT).log()).abs()
    on_objects = labels["weights"] * (labels["classes"] < output.classes.shape[1] - 1)
    return {
        "classes": 3 * (classes * labels["weights"]).mean(),
        "boxes": (errors * on_objects).sum() / on_objects.sum().clamp(min=1),
    }


def pair_losses(matcher: Matcher, crops: Tensor, pairs: Pair) -> dict[str, Tensor]:
    device = matcher.cell_head.weight.device
    templates, shown, flow, visible, has_flow, presence = (
        torch.as_tensor(each, device=device) for each in pairs
    )
    output = in_mixed_precision(matcher, torch.as_tensor(crops, device=device), templates)

    # A two-dimensional Laplace distribution, which may stretch along an edge.
    (dx, dy), (a, b, c) = (output.flow - flow.clamp(-40, 40)).unbind(1), output.whiteners.unbind(1)
    likelihood = ((a * dx + b * dy) ** 2 + (c * dy) ** 2 + 1e-4).sqrt() - (a * c).log()
    weights = shown * has_flow[:, None, None] * (0.25 + 0.75 * visible)
    seen = functional.binary_cross_entropy_with_logits(output.visible, visible.float(), reduction="none")

    # The similarities should peak at the match, which teaches the encoders long before the decoder can.
    steps, peaks = torch.arange(-REACH, REACH + 1, device=device), []
    for level, similarities in enumerate(output.similarities, 1):
        cells = flow[..., ::level, ::level] / (STRIDE * level)
        across, down = (1 - (cells[:, :, None] - steps[:, None, None]).abs()).clamp(min=0).unbind(1)
        target = (down[:, :, None] * across[:, None]).flatten(1, 2) * visible[:, None, ::level, ::level]
        peaks.append(-(target * similarities.float().log_softmax(1)).sum() / target.sum().clamp(min=1))
    return {
        "flow": (likelihood * weights).sum() / weights.sum().clamp(min=1),
        "visible": 1.5 * (seen * shown).sum() / shown.sum().clamp(min=1),
        "match": 0.4 * functional.binary_cross_entropy_with_logits(output.presence, presence.float()),
        "peaks": 0.2 * (peaks[0] + peaks[1]),
    }
