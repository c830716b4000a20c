"""From vote fields to keypoints with covariances, in the crop's pixels."""

import numpy as np

from purse_ros.conformal.scores import Ellipses
from purse_ros.networks.grid import STRIDE, cell_pixels
from purse_ros.settings import KeypointSettings


def decode_votes(mask: np.ndarray, votes: np.ndarray, settings: KeypointSettings) -> Ellipses:
    """PVNet's decoding of mask logits (h,w) and directions (K,2,h,w).

    Pairs of the object's cells propose where their lines cross, and each proposal is weighted by the cells that
    point at it. The pairs are fixed, so the result has no random draw.
    """
    size, count = mask.shape[0] * STRIDE, settings.voters
    ranked = np.argsort(-mask.ravel(), kind="stable")[
        : max(np.count_nonzero(mask > 0), settings.least_voting_cells)
    ]
    voters = ranked[np.arange(count) * len(ranked) // count]
    places = cell_pixels(*mask.shape)[voters] @ (1, 1j)
    rays = np.exp(
        1j * np.arctan2(*votes.reshape(len(votes), 2, -1)[:, ::-1, voters].swapaxes(0, 1).astype(float))
    )
    partners = (np.arange(count) * 37 + 11) % count
    sines = (rays.conj() * rays[:, partners]).imag
    lengths = ((places[partners] - places).conj() * rays[:, partners]).imag / np.where(
        abs(sines) > 1e-3, sines, 1e-3
    )
    crossings = places + rays * lengths.clip(0, size)
    offsets = crossings[:, :, None] - places
    weights = ((offsets * rays[:, None].conj()).real > settings.vote_agreement * abs(offsets)).sum(
        axis=2
    ) + 1e-3
    weights /= weights.sum(axis=1, keepdims=True)
    proposals = np.stack([crossings.real, crossings.imag], axis=-1)
    means = np.einsum("kn,kni->ki", weights, proposals)
    deviations = proposals - means[:, None]
    return Ellipses(means, np.einsum("kn,kni,knj->kij", weights, deviations, deviations))
