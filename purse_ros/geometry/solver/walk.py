"""A Markov chain that spreads a few members over a set too thin for rejection sampling.

It is differential evolution (ter Braak, 2006): each pose steps by a multiple of the difference between two
others, so steps take on the set's own shape, however thin. The uniform measure is stationary.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from purse_ros.geometry.poses import Array, Pose, nearest_rotation

_LEAST_POPULATION = 128
_SWEEPS_A_ROUND = 50
_ROUND_LIMIT = 40
_STEADY_ROUNDS = 8
"""The walk ends when the population has not grown for this many rounds."""

Inside = Callable[[Array, Array], NDArray[np.bool_]]


def spread_members(seeds: Pose, count: int, inside: Inside, scale: float, rng: np.random.Generator) -> Pose:
    """`count` poses, each a rotation and a centroid, that pass `inside`. `scale` is the object's size."""
    order = np.arange(max(count + count % 2, _LEAST_POPULATION)) % len(seeds[0])
    rotations, centroids = seeds[0][order], seeds[1][order]
    largest, steady = -np.inf, 0
    for round_ in range(_ROUND_LIMIT):
        # Copies of one seed differ by nothing until they are jostled apart.
        jostle = np.repeat([1, scale], 3) * (round_ == 0)
        for _ in range(_SWEEPS_A_ROUND):
            _sweep(rotations, centroids, inside, jostle, rng)
        flat = np.hstack([rotations.reshape(-1, 9), centroids / scale])
        volume = np.log(np.linalg.svd(flat - flat.mean(axis=0), compute_uv=False)[:6] + 1e-15).sum()
        largest, steady = (volume, 0) if volume > largest + 0.3 else (largest, steady + 1)
        if steady == _STEADY_ROUNDS:
            break
    chosen = rng.permutation(len(order))[:count]
    return Pose(nearest_rotation(rotations[chosen]), centroids[chosen])


def _sweep(
    rotations: Array, centroids: Array, inside: Inside, jostle: Array, rng: np.random.Generator
) -> None:
    """Offer each half of the population, in turn, steps that are drawn from the other half."""
    halves = np.arange(len(rotations)).reshape(2, -1)
    for moving, others in (halves, halves[::-1]):
        first, second = rng.choice(others, (2, len(moving)))
        relative = rotations[first] @ rotations[second].swapaxes(1, 2)
        turns = (relative - relative.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)] / 2
        steps = np.hstack([turns, centroids[first] - centroids[second]])
        steps *= np.exp(rng.uniform(-2, 0.5, (len(moving), 1)))
        steps += jostle * 10 ** rng.uniform(-11, -3, (len(moving), 1)) * rng.normal(size=steps.shape)
        proposed = _cayley(steps[:, :3]) @ rotations[moving], centroids[moving] + steps[:, 3:]
        accepted = inside(*proposed)
        rotations[moving[accepted]], centroids[moving[accepted]] = (part[accepted] for part in proposed)


def _cayley(turns: Array) -> Array:
    """Rotations by about `turns` (N, 3), such that opposite turns give inverse rotations."""
    skew = np.cross(np.eye(3), turns[:, None, :] / 2)
    return np.eye(3) + 2 * (skew + skew @ skew) / (1 + (turns * turns).sum(axis=1) / 4)[:, None, None]
