"""Square boxes, each (x, y, side) in pixels, and how the detector's cells vote for them."""

from typing import NamedTuple

import numpy as np
from numba import njit

from purse_ros.networks.grid import BOX_UNIT, CELL_OFFSET, STRIDE
from purse_ros.settings import DetectionSettings


class Candidate(NamedTuple):
    box: np.ndarray
    support: float  # about the share of the box that the detector takes for the object


def bounding_square(pixels: np.ndarray) -> np.ndarray:
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    return np.append((low + high) / 2, (high - low).max())


def elect_boxes(probabilities: np.ndarray, votes: np.ndarray, settings: DetectionSettings) -> list[Candidate]:
    """The boxes for one object, from its probabilities (h,w) and the cells' votes (3,h,w)."""
    rows, columns = np.nonzero(probabilities > settings.min_probability)
    surest = np.argsort(-probabilities[rows, columns], kind="stable")[: settings.max_voters]
    rows, columns = rows[surest], columns[surest]
    dx, dy, log_side = votes[:, rows, columns].astype(float)
    x, y = columns * STRIDE + CELL_OFFSET + BOX_UNIT * dx, rows * STRIDE + CELL_OFFSET + BOX_UNIT * dy
    weights = probabilities[rows, columns].astype(float) ** 2
    sides, radii = (
        BOX_UNIT * np.exp(log_side.clip(-2, 2)),
        (settings.agreement_radius, settings.suppression_radius),
    )
    elected = _elect(x, y, sides, weights, settings.max_boxes, *radii, settings.min_probability**2)
    return [Candidate(row[:3], float(row[3] / (1 + (row[2] / STRIDE) ** 2))) for row in elected]


@njit(cache=True, nogil=True, fastmath=True)
def _elect(
    x: np.ndarray,
    y: np.ndarray,
    sides: np.ndarray,
    weights: np.ndarray,
    count: int,
    agreement: float,
    suppression: float,
    least_weight: float,
) -> np.ndarray:
    """Rows of a box and its voters' weight. The vote that most others agree with wins, and its voters retire."""
    elected, reaches, backing = np.zeros((count, 4)), agreement * sides, np.zeros(len(x))
    for j in range(len(x)):
        _back(backing, x, y, reaches, j, weights[j])
    for number in range(count):
        if not len(x) or backing.max() < least_weight / 2:  # What is left is rounding error.
            return elected[:number]
        best, box = backing.argmax(), elected[number]
        most = backing[best]
        for j in range(len(x)):
            if _near(x[j] - x[best], y[j] - y[best], reaches[best]):
                for axis, value in enumerate((x[j], y[j], sides[j], most)):
                    box[axis] += value * weights[j] / most
        for j in range(len(x)):
            voted = _near(x[j] - x[best], y[j] - y[best], reaches[best])
            if weights[j] and (voted or _near(x[j] - box[0], y[j] - box[1], suppression * box[2])):
                _back(backing, x, y, reaches, j, -weights[j])
                weights[j] = 0
    return elected


@njit(fastmath=True)
def _back(
    backing: np.ndarray, x: np.ndarray, y: np.ndarray, reaches: np.ndarray, voter: int, weight: float
) -> None:
    here, there = x[voter], y[voter]
    for i in range(len(x)):
        backing[i] += weight if _near(here - x[i], there - y[i], reaches[i]) else 0.0


@njit(inline="always")
def _near(dx: float, dy: float, radius: float) -> bool:
    return dx * dx + dy * dy < radius * radius
