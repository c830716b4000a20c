"""A dual simplex method on one cell, with the rotation linearised about the cell's centre.

It has six unknowns: the place in the cell, in [-1, 1]³, and m. Nothing here is trusted. It only proposes
weights for `certificate.py`, which is right for any weights, and poses, which are tested exactly.
"""

import math
from typing import Any

import numpy as np

from purse_ros.geometry.solver.algebra import (
    ZERO,
    Matrix,
    Vector,
    dot,
    inner,
    matrix_at,
    matrix_plus,
    norm,
    plus,
    put_matrix,
    put_vector,
    scaled,
    vector_at,
)
from purse_ros.geometry.solver.cells import Cell, derivative, rotation_at
from purse_ros.geometry.solver.constraints import (
    BLUR,
    CONSTANT,
    LENGTH,
    MATRIX,
    NORMAL,
    ROOM,
    WEIGHT,
    Affine,
    Constraints,
    cone_tangent,
    cut_tangent,
    cylinder_tangent,
    plane_at,
    seen,
    to_center,
    to_sight,
    value_of,
)
from purse_ros.geometry.solver.jit import subroutine

OPTIMAL, BELOW, INFEASIBLE, STALLED = range(4)

FAR = 1e7
"""Where the simplex starts on a set with no known depth limit, in object sizes. It limits no bound."""

LEMMAS = 32

_PIVOT_LIMIT = 80
_ENTERING = 6

Tableau = Any
_TABLEAU = np.dtype(
    [
        ("model", "f8", (4, 9)),  # The rotation at the cell's centre, and its three derivatives.
        ("vertex", "f8", (1, 6)),
        ("edges", "f8", (6, 6)),  # Edge j leaves row j at unit rate, and stays on the other five.
        ("rows", "f8", (7, 14)),  # The basis, then the entering row. Zero for a side of the starting box.
        ("weights", "f8", (2, 7)),  # The dual solution, and after INFEASIBLE the dual ray.
        ("rates", "f8", (6,)),
        ("value", "f8"),
        ("pivots", "i8"),
        (
            "lemmas",
            "f8",
            (2, LEMMAS, 10),
        ),  # The latest certificates (M, c) of each kind, for use on other cells.
        ("lemma_counts", "i8", (2,)),
    ]
)
DUAL, RAY = 0, 1


def new_tableau() -> Tableau:
    return np.zeros(1, _TABLEAU)[0]


@subroutine
def place_of(tableau: Tableau) -> Vector:
    return vector_at(tableau.vertex, 0, 0)


@subroutine
def centroid_of(tableau: Tableau) -> Vector:
    return vector_at(tableau.vertex, 0, 3)


@subroutine
def _slopes(tableau: Tableau, matrix: Matrix) -> Vector:
    model = tableau.model
    return (
        inner(matrix, matrix_at(model, 1, 0)),
        inner(matrix, matrix_at(model, 2, 0)),
        inner(matrix, matrix_at(model, 3, 0)),
    )


@subroutine
def _modelled_rotation(tableau: Tableau) -> Matrix:
    rotation = matrix_at(tableau.model, 0, 0)
    for i in range(3):
        rotation = matrix_plus(rotation, tableau.vertex[0, i], matrix_at(tableau.model, i + 1, 0))
    return rotation


@subroutine
def start(tableau: Tableau, constraints: Constraints, cell: Cell, objective: Affine) -> None:
    """Start at the best corner of a box around the whole set."""
    rotation, (hx, hy, hz) = rotation_at(cell.frame, cell.center), cell.half
    put_matrix(tableau.model, 0, 0, rotation)
    put_matrix(tableau.model, 1, 0, derivative(rotation, cell.center, (hx, 0.0, 0.0)))
    put_matrix(tableau.model, 2, 0, derivative(rotation, cell.center, (0.0, hy, 0.0)))
    put_matrix(tableau.model, 3, 0, derivative(rotation, cell.center, (0.0, 0.0, hz)))

    # A slight pull into the distance breaks ties, and outweighs rounding on sets of unlimited depth.
    depth = min(constraints.depth, FAR * constraints.span)
    slopes = _slopes(tableau, objective.matrix)
    pull = 1e-7 * (norm(objective.normal) + (norm(slopes) + dot(cell.half, cell.half)) / depth)
    gradient = slopes + plus(objective.normal, pull, (0.0, 0.0, 1.0))
    side = constraints.slope * depth + constraints.width
    for j in range(6):
        sign = 1.0 if gradient[j] > 0 else -1.0
        for i in range(6):
            tableau.edges[j, i] = 0.0
        for column in range(14):
            tableau.rows[j, column] = 0.0
        tableau.edges[j, j] = -sign
        tableau.vertex[0, j] = sign if j < 3 else sign * side if j < 5 else max(0.0, sign * depth)
        tableau.weights[DUAL, j] = abs(gradient[j])
    tableau.value = value_of(objective, _modelled_rotation(tableau), centroid_of(tableau))
    tableau.value += pull * tableau.vertex[0, 5]
    tableau.pivots = 0


@subroutine
def _most_violated(
    tableau: Tableau, constraints: Constraints, reach: float, slack: float, shrink: float
) -> tuple[Affine, Vector, float]:
    """The worst constraint at the vertex, its slopes in the cell, and its value: 0 if none is violated.

    A constraint counts as violated only beyond twice its slack or half its shrinkage, so the method ends.
    """
    rotation, m, cones = _modelled_rotation(tableau), centroid_of(tableau), constraints.cones
    scale, worst, chosen = 1 - shrink / 2, 0.0, -1
    for k in range(len(cones)):
        a, b, depth = seen(cones, k, rotation, m)
        violation = (math.sqrt(a * a + b * b) - scale * depth) * cones[k, WEIGHT] - 2 * slack * cones[
            k, LENGTH
        ]
        chosen = k if violation > worst else chosen
        worst = violation if violation > worst else worst
    outside = norm(to_center(constraints, m)) - scale * constraints.ball_radius
    aside = norm(to_sight(constraints, m)) - scale * constraints.across
    side = 0
    for i in range(1, 3):
        if abs(tableau.vertex[0, i]) > abs(tableau.vertex[0, side]):
            side = i
    beyond = abs(tableau.vertex[0, side]) - 1

    row, value = Affine((ZERO, ZERO, ZERO), ZERO, 0.0, 0.0), 0.0
    if beyond > 1e-6 and beyond * reach >= worst:
        inwards = -math.copysign(1.0, tableau.vertex[0, side])
        return row, (inwards * (side == 0), inwards * (side == 1), inwards * (side == 2)), -beyond
    if max(outside, aside) - slack * constraints.span > worst:
        if aside > outside:
            row = cylinder_tangent(constraints, m, 1 - shrink)
        else:
            row = cut_tangent(constraints, to_center(constraints, m), (1 - shrink) * constraints.ball_radius)
        value = value_of(row, rotation, m)
    elif chosen >= 0:
        row = cone_tangent(constraints, chosen, rotation, m, 1 - shrink)
        value = value_of(row, rotation, m) + slack * cones[chosen, LENGTH]
    for index in range(len(constraints.planes)):
        plane, room = plane_at(constraints.planes, index), constraints.planes[index, ROOM]
        height = value_of(plane, rotation, m) - shrink * room
        if height < min(value, -1e-7 * room):
            row, value = plane, height
    return row, _slopes(tableau, row.matrix), value


@subroutine
def _pivot(tableau: Tableau, row: Affine, slopes: Vector, value: float) -> bool:
    """Bring a violated row into the basis. False if no edge leads to it."""
    edges, weights, rates = tableau.edges, tableau.weights, tableau.rates
    leaving, step, fastest = _ENTERING, math.inf, 0.0
    for j in range(6):
        rates[j] = dot(slopes, vector_at(edges, j, 0)) + dot(row.normal, vector_at(edges, j, 3))
        fastest = max(fastest, abs(rates[j]))
    for j in range(6):
        ratio = weights[DUAL, j] / rates[j]
        ratio = ratio if rates[j] > 1e-11 * fastest else math.inf
        leaving = j if ratio < step else leaving
        step = ratio if ratio < step else step
    put_matrix(tableau.rows, leaving, MATRIX, row.matrix)
    put_vector(tableau.rows, leaving, NORMAL, row.normal)
    tableau.rows[leaving, CONSTANT], tableau.rows[leaving, BLUR] = row.constant, row.blur
    if leaving == _ENTERING:
        for j in range(6):
            weights[RAY, j] = -rates[j]
        weights[RAY, _ENTERING] = 1.0
        return False
    inverse = 1 / rates[leaving]
    edge = scaled(inverse, vector_at(edges, leaving, 0)) + scaled(inverse, vector_at(edges, leaving, 3))
    for j in range(6):
        rate = rates[j]
        weights[DUAL, j] = max(0.0, weights[DUAL, j] - step * rate)
        for i in range(6):
            edges[j, i] -= rate * edge[i]
    for i in range(6):
        edges[leaving, i] = edge[i]
        tableau.vertex[0, i] -= value * edge[i]
    weights[DUAL, leaving] = step
    tableau.value += step * value
    return True


@subroutine
def descend(
    tableau: Tableau, constraints: Constraints, cell: Cell, level: float, slack: float, shrink: float
) -> int:
    """Pivot until the value is below `level` or can fall no further, and say which.

    Cones are widened by `slack` times their keypoint's length, or all constraints shrunk by a share `shrink`.
    """
    reach = norm(cell.half) * constraints.span
    while tableau.pivots < _PIVOT_LIMIT:
        if tableau.value < level:
            return BELOW
        row, slopes, value = _most_violated(tableau, constraints, reach, slack, shrink)
        if not value < 0:
            return OPTIMAL
        tableau.pivots += 1
        if not _pivot(tableau, row, slopes, value):
            return INFEASIBLE
    return STALLED
