"""From heatmaps and vote fields to keypoints with covariances, in the crop's pixels."""

import numpy as np
import torch
from torch import Tensor

from purse_ros.conformal.scores import Ellipses
from purse_ros.network.model import CELL_OFFSET, STRIDE

_PEAK_WINDOW = 1.5  # cells
_FLOOR = 0.25 * np.eye(2)  # px², which keeps every covariance invertible
_VOTERS = 96
_AGREEMENT = 0.99  # the cosine from which a cell counts as pointing at a place


def decode_heatmaps(logits: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(B,K,h,w) to sub-pixel peaks (B,K,2), second moments about them (B,K,2,2), and peak values (B,K)."""
    heatmaps = logits.flatten(2).softmax(-1)
    cells = torch.as_tensor(cell_pixels(*logits.shape[2:]), dtype=logits.dtype, device=logits.device)
    x, y = cells.T
    values, best = heatmaps.max(-1)
    peaks = cells[best]
    for _ in range(3):  # Mean shift: it finds the top between cells, and ignores other modes.
        squares = (x - peaks[..., :1]).square() + (y - peaks[..., 1:]).square()
        weights = heatmaps * (squares * (-0.5 / (_PEAK_WINDOW * STRIDE) ** 2)).clamp(min=-30).exp()
        peaks = weights @ cells / weights.sum(-1, keepdim=True)
    dx, dy = x - peaks[..., :1], y - peaks[..., 1:]
    xx, xy, yy = ((heatmaps * a * b).sum(-1) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    moments = torch.stack([xx, xy, xy, yy], -1).unflatten(-1, (2, 2))
    return (
        peaks.double().cpu().numpy(),
        moments.double().cpu().numpy() + _FLOOR,
        values.double().cpu().numpy(),
    )


def decode_votes(mask: np.ndarray, votes: np.ndarray) -> Ellipses:
    """PVNet's decoding of mask logits (h,w) and directions (K,2,h,w).

    Pairs of the object's cells propose where their lines cross, and each proposal is weighted by the cells that
    point at it. The pairs are fixed, so the result has no random draw.
    """
    size = mask.shape[0] * STRIDE
    ranked = np.argsort(-mask.ravel(), kind="stable")[: max(np.count_nonzero(mask > 0), 12)]
    voters = ranked[np.arange(_VOTERS) * len(ranked) // _VOTERS]
    places = cell_pixels(*mask.shape)[voters] @ (1, 1j)
    rays = np.exp(
        1j * np.arctan2(*votes.reshape(len(votes), 2, -1)[:, ::-1, voters].swapaxes(0, 1).astype(float))
    )
    partners = (np.arange(_VOTERS) * 37 + 11) % _VOTERS
    sines = (rays.conj() * rays[:, partners]).imag
    lengths = ((places[partners] - places).conj() * rays[:, partners]).imag / np.where(
        abs(sines) > 1e-3, sines, 1e-3
    )
    crossings = places + rays * lengths.clip(0, size)
    offsets = crossings[:, :, None] - places
    weights = ((offsets * rays[:, None].conj()).real > _AGREEMENT * abs(offsets)).sum(axis=2) + 1e-3
    weights /= weights.sum(axis=1, keepdims=True)
    proposals = np.stack([crossings.real, crossings.imag], axis=-1)
    means = np.einsum("kn,kni->ki", weights, proposals)
    deviations = proposals - means[:, None]
    return Ellipses(means, np.einsum("kn,kni,knj->kij", weights, deviations, deviations) + _FLOOR)


def cell_pixels(height: int, width: int) -> np.ndarray:
    """(height·width, 2): the crop pixel that each output cell describes, row by row."""
    return np.indices((height, width))[::-1].reshape(2, -1).T * float(STRIDE) + CELL_OFFSET
