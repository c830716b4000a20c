"""A bound on a set's distance from a point, from its reaches along a growing list of directions.

The distance is the largest reach over all unit directions. A reach is convex in the direction, so three
reaches bound it on the whole spherical triangle between them. The worst triangle is split until it is good.
"""

import heapq
import math
from collections.abc import Callable
from itertools import product

import numpy as np

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.algebra import (
    ZERO,
    Matrix,
    Vector,
    as_vector,
    cofactors,
    combination,
    dot,
    norm,
    plus,
    scaled,
    times,
)
from purse_ros.geometry.solver.jit import kernel

_DIRECTION_LIMIT = 2000


def farthest(
    axes: Array, reaches: Array, reach: Callable[[Array], float], done: Callable[[float], bool]
) -> float:
    """The bound, given finite `reaches` (2, 3) along and against the orthonormal rows of `axes`.

    `reach` bounds the set along one more unit direction, and `done` says whether a bound is good enough.
    """
    corner = math.hypot(*(max(0.0, *ends) for ends in reaches.T.tolist())) * (1 + 1e-12)
    if done(corner):
        return corner
    directions = [as_vector(row) for row in (*axes, *-axes)]
    values = reaches.ravel().tolist()
    triangles: list[tuple[float, tuple[int, ...], Vector]] = []
    splits: dict[frozenset[int], int] = {}

    def add(corners: tuple[int, ...], known: float) -> None:
        a, b, c = corners
        rows = directions[a], directions[b], directions[c]
        bound, weights = _triangle_bound(rows, (values[a], values[b], values[c]))
        heapq.heappush(triangles, (-min(bound, known), corners, weights))

    for octant in product((0, 3), (1, 4), (2, 5)):
        add(octant, math.inf)
    while True:
        negated, corners, weights = heapq.heappop(triangles)
        face = frozenset(corner for corner, weight in zip(corners, weights, strict=True) if weight > 0)
        if done(-negated) or len(face) < 2 or len(directions) >= _DIRECTION_LIMIT:
            return -negated
        if face not in splits:
            worst = np.maximum(weights, 0) @ [directions[corner] for corner in corners]
            worst /= math.hypot(*worst)
            splits[face] = len(directions)
            directions.append(as_vector(worst))
            values.append(reach(worst))
        for replaced in face:
            add(tuple(splits[face] if corner == replaced else corner for corner in corners), -negated)


@kernel
def _triangle_bound(corners: Matrix, reaches: Vector) -> tuple[float, Vector]:
    """A bound on the reach in a triangle within one octant, and the weights of its worst direction.

    For any w, a unit direction Σ αᵢ dᵢ reaches at most |w| + √3 max(reachᵢ - dᵢ · w, 0), since Σ αᵢ <= √3.
    The best w lies in the span of one, two or three of the corners.
    """
    a, b, c = corners
    best, best_weights = math.inf, ZERO
    for face in range(8):
        x, y, z = float(face & 1), float(face >> 1 & 1), float(face >> 2)
        xy, xz, yz = x * y * dot(a, b), x * z * dot(a, c), y * z * dot(b, c)
        minors = cofactors(((1.0, xy, xz), (xy, 1.0, yz), (xz, yz, 1.0)))
        weights = times(minors, (x * reaches[0], y * reaches[1], z * reaches[2]))
        weights = scaled(1 / dot((1.0, xy, xz), minors[0]), weights)
        w = combination(weights, corners)
        bound = (norm(w) + math.sqrt(3) * max(0.0, max(plus(reaches, -1.0, times(corners, w))))) * (1 + 1e-12)
        if bound < best:
            best, best_weights = bound, weights
    return best, best_weights
