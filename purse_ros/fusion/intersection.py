"""A small ball of rotations and a small ball of positions that hold the intersection of several views.

A pose that meets several inequalities meets any weighted mean of them. The weights are searched for, but the ball
holds the intersection whatever they are.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from purse_ros.fusion.views import View, placed, quaternions
from purse_ros.geometry import PoseCut

_ROUNDS, _TRIALS = 4, 40
_ROUNDING = 1 + 1e-9

Balls = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From rows of weights to each one's radius and centre. A negative radius proves that the intersection is empty."""


def enclosing_cut(views: Sequence[View]) -> PoseCut | None:
    """None where the views are proved to have no pose in common."""
    narrowest, *others = sorted(views, key=lambda each: each.angle)
    views = [narrowest, *(each.overlapping(narrowest) for each in others)]
    # A quaternion and its negative are one rotation. Only for a narrow cap is it sure which of them is meant.
    caps = [narrowest, *(each for each in views[1:] if each.angle < math.pi / 2)]
    angle, quaternion = _smallest(_rotation_balls(caps), len(caps))
    distance, center = _smallest(_position_balls(views), 2 * len(views))
    if min(angle, distance) < 0:
        return None
    return PoseCut(*placed(quaternion, center, narrowest.model), _ROUNDING * angle, _ROUNDING * distance)


def _rotation_balls(views: Sequence[View]) -> Balls:
    """A rotation within θ of another has q · q₀ >= cos(θ/2)."""
    rows, cosines = quaternions(views), np.cos([min(each.angle, math.pi) / 2 for each in views])

    def balls(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = weights @ rows
        cosine = weights @ cosines / np.linalg.norm(means, axis=1)
        return np.where(cosine > _ROUNDING, -1, 2 * np.arccos(np.minimum(cosine, 1) - 1e-15)), means

    return balls


def _position_balls(views: Sequence[View]) -> Balls:
    """Each view's ball and cylinder are (x − c)ᵀ A (x − c) <= 1. A mean of those is an ellipsoid."""
    shapes = np.array(
        [np.eye(3) / each.distance**2 for each in views]
        + [(np.eye(3) - np.outer(each.direction, each.direction)) / each.width**2 for each in views]
    )
    centers = np.array([each.center - views[0].center for each in views] * 2)
    pulls = np.einsum("vij,vj->vi", shapes, centers)

    def balls(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape, pull = np.tensordot(weights, shapes, 1), weights @ pulls
        center = np.linalg.solve(shape, pull[..., None])[..., 0]
        room = 1 - weights @ (pulls * centers).sum(axis=1) + (pull * center).sum(axis=1)
        radii = np.sqrt(np.maximum(room, 0) / np.linalg.eigvalsh(shape)[:, 0])
        return np.where(room < 0, -1, radii), center + views[0].center

    return balls


def _smallest(balls: Balls, count: int) -> tuple[float, np.ndarray]:
    """The cross-entropy method, from each inequality alone. Its seed is fixed, so the views decide the answer."""
    rng, kept = np.random.default_rng(0), np.eye(count) + 1e-6
    middle = np.ones(count) / count
    for step in range(_ROUNDS):
        weights = np.vstack([kept, middle, rng.gamma(count * 3**step * middle, size=(_TRIALS, count)) + 1e-6])
        weights /= weights.sum(axis=1, keepdims=True)
        radii, centers = balls(weights)
        best = radii.argsort()[: _TRIALS // 8]
        kept, middle = weights[best], weights[best].mean(axis=0)
    return float(radii[best[0]]), centers[best[0]]
