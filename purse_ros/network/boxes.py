"""Square boxes, each (x, y, side) in pixels, and how the detector's cells vote for them."""

from typing import NamedTuple

import numpy as np

from purse_ros.network.model import BOX_UNIT, CELL_OFFSET, STRIDE

_MIN_PROBABILITY = 0.1
_MAX_VOTERS = 400
_SAME_OBJECT = 0.3  # Votes agree when their centres are within this share of the side.


class Candidate(NamedTuple):
    box: np.ndarray
    support: float  # about the share of the box that the detector takes for the object


def bounding_square(pixels: np.ndarray) -> np.ndarray:
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    return np.append((low + high) / 2, (high - low).max())


def elect_boxes(probabilities: np.ndarray, votes: np.ndarray, count: int) -> list[Candidate]:
    """Up to `count` boxes for one object, from its probabilities (h,w) and the cells' votes (3,h,w)."""
    rows, columns = np.nonzero(probabilities > _MIN_PROBABILITY)
    surest = np.argsort(-probabilities[rows, columns])[:_MAX_VOTERS]
    rows, columns = rows[surest], columns[surest]
    weights = probabilities[rows, columns].astype(float) ** 2
    centers = np.column_stack([columns, rows]) * STRIDE + CELL_OFFSET + BOX_UNIT * votes[:2, rows, columns].T
    boxes = np.column_stack([centers, BOX_UNIT * np.exp(votes[2, rows, columns].clip(-2, 2))])
    places = centers[:, 0] + 1j * centers[:, 1]
    agree = np.abs(places[:, None] - places) < _SAME_OBJECT * boxes[:, 2:]
    candidates: list[Candidate] = []
    while weights.any() and len(candidates) < count:
        voters = agree[(agree @ weights).argmax()] * weights
        box = voters @ boxes / voters.sum()
        candidates.append(Candidate(box, float(voters.sum() / (1 + (box[2] / STRIDE) ** 2))))
        weights = weights * (voters == 0) * (np.linalg.norm(centers - box[:2], axis=1) > 0.45 * box[2])
    return candidates
