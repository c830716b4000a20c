"""A Markov chain that spreads a few members over a set too thin for rejection sampling.

It is differential evolution (ter Braak, 2006): each pose steps by a multiple of the difference between two
others, so steps take on the set's own shape, however thin. The uniform measure is stationary.
"""

from collections.abc import Callable

import numpy as np

from purse_ros.geometry.poses import Array, Pose, nearest_rotation

_LEAST_POPULATION = 128
_SWEEPS = 400
_JOSTLED_SWEEPS = 60


def spread_members(
    seeds: Pose, count: int, inside: Callable[[Array, Array], Array], scale: float, rng: np.random.Generator
) -> Pose:
    """`count` poses, each a rotation and a centroid, that pass `inside`. `scale` is the object's size."""
    size = max(count + count % 2, _LEAST_POPULATION)
    order = np.arange(size) % len(seeds[0])
    rotations, centroids = seeds[0][order], seeds[1][order]
    halves = np.arange(size).reshape(2, -1)
    for sweep in range(_SWEEPS):
        for moving, others in (halves, halves[::-1]):
            first, second = rng.choice(others, (2, len(moving)))
            relative = rotations[first] @ rotations[second].swapaxes(1, 2)
            turns = (relative - relative.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)] / 2
            steps = np.hstack([turns, centroids[first] - centroids[second]])
            steps *= np.exp(rng.uniform(-3, 0.5, (len(moving), 1)))
            if sweep < _JOSTLED_SWEEPS:  # Copies of one seed differ by nothing until they are jostled apart.
                sizes = 10 ** rng.uniform(-11, -3, (len(moving), 1)) * np.repeat([1, scale], 3)
                steps += sizes * rng.normal(size=steps.shape)
            proposed = _cayley(steps[:, :3]) @ rotations[moving], centroids[moving] + steps[:, 3:]
            accepted = inside(*proposed)
            rotations[moving[accepted]], centroids[moving[accepted]] = (part[accepted] for part in proposed)
    chosen = rng.permutation(size)[:count]
    return nearest_rotation(rotations[chosen]), centroids[chosen]


def _cayley(turns: Array) -> Array:
    """Rotations by about `turns` (N, 3), such that opposite turns give inverse rotations."""
    skew = np.cross(np.eye(3), turns[:, None, :] / 2)
    return np.eye(3) + 2 * (skew + skew @ skew) / (1 + (turns * turns).sum(axis=1) / 4)[:, None, None]
