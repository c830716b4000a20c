"""Proofs: bounds on an affine function over the members whose rotation is in a cell.

Every row of the simplex is an affine function that is not negative at any member. So the objective plus any
non-negative combination of rows bounds the objective from above, at every member. Good weights cancel m,
which leaves a linear function of the rotation for `upper_bound`. Bad weights only give a loose bound.
"""

import math

from purse_ros.geometry.solver.algebra import (
    ZERO,
    Matrix,
    dot,
    inner,
    matrix_at,
    matrix_plus,
    plus,
    put_matrix,
    vector_at,
)
from purse_ros.geometry.solver.cells import Cell, rotation_at, upper_bound
from purse_ros.geometry.solver.constraints import (
    BLUR,
    CONSTANT,
    MATRIX,
    NORMAL,
    Affine,
    Constraints,
    rounded_up,
)
from purse_ros.geometry.solver.jit import kernel, subroutine
from purse_ros.geometry.solver.simplex import BELOW, DUAL, INFEASIBLE, LEMMAS, RAY, Tableau, descend, start

_SLACK = 0.2
"""How far the simplex widens the cones, in squared cell sizes. It affects speed only."""


@subroutine
def _lagrangian(
    tableau: Tableau, which: int, constraints: Constraints, objective: Affine
) -> tuple[Matrix, float, float]:
    """(M, c, rate) such that the objective is at most ⟨M, R⟩ + c + rate m_z at every member."""
    matrix, normal, constant, blur = objective
    for j in range(7):
        weight = tableau.weights[which, j]
        if weight > 0:
            matrix = matrix_plus(matrix, weight, matrix_at(tableau.rows, j, MATRIX))
            normal = plus(normal, weight, vector_at(tableau.rows, j, NORMAL))
            constant += weight * tableau.rows[j, CONSTANT]
            blur += weight * tableau.rows[j, BLUR]
    sideways = abs(normal[0]) + abs(normal[1]) + 2 * blur
    return matrix, constant + sideways * constraints.width, normal[2] + blur + sideways * constraints.slope


@subroutine
def majorant(
    tableau: Tableau, which: int, constraints: Constraints, objective: Affine
) -> tuple[Matrix, float]:
    """(M, c) such that the objective is at most ⟨M, R⟩ + c at every member, in any cell."""
    matrix, constant, rate = _lagrangian(tableau, which, constraints, objective)
    return matrix, constant if rate <= 0 else constant + rate * constraints.depth


@subroutine
def _remember(tableau: Tableau, which: int, matrix: Matrix, constant: float) -> None:
    lemmas, row = tableau.lemmas[which], tableau.lemma_counts[which] % LEMMAS
    put_matrix(lemmas, row, 0, matrix)
    lemmas[row, 9] = constant
    tableau.lemma_counts[which] += 1


@subroutine
def _recall(tableau: Tableau, which: int, rotation: Matrix) -> tuple[Matrix, float]:
    """The remembered majorant that is lowest at a rotation. Its constant is infinite if there is none."""
    lemmas, best, lowest = tableau.lemmas[which], 0, math.inf
    for row in range(min(LEMMAS, tableau.lemma_counts[which])):
        value = inner(matrix_at(lemmas, row, 0), rotation) + lemmas[row, 9]
        best = row if value < lowest else best
        lowest = value if value < lowest else lowest
    return matrix_at(lemmas, best, 0), lemmas[best, 9] if lowest < math.inf else math.inf


@subroutine
def proves_empty(tableau: Tableau, constraints: Constraints, cell: Cell) -> bool:
    """Whether the dual ray shows that zero is negative at any member in the cell."""
    matrix, constant = majorant(tableau, RAY, constraints, Affine((ZERO, ZERO, ZERO), ZERO, 0.0, 0.0))
    size = math.sqrt(inner(matrix, matrix)) + 1e-100
    _remember(tableau, RAY, matrix_plus((ZERO, ZERO, ZERO), 1 / size, matrix), constant / size)
    return upper_bound(matrix, constant, cell, 0.0) < 0


@subroutine
def slack_for(cell: Cell) -> float:
    return _SLACK * dot(cell.half, cell.half) / (1 + dot(cell.center, cell.center))


@subroutine
def bound_cell(
    tableau: Tableau, constraints: Constraints, cell: Cell, objective: Affine, level: float
) -> float:
    """A bound on the objective in a cell; -inf if it has no member. Stops once the bound is under `level`.

    Certificates hold in every cell, so earlier ones are tried first. The caller clears the DUAL ones when the
    objective's normal changes, and the RAY ones when the constraints do.
    """
    rotation = rotation_at(cell.frame, cell.center)
    matrix, constant = _recall(tableau, RAY, rotation)
    if upper_bound(matrix, constant, cell, 0.0) < 0:
        return -math.inf
    matrix, constant = _recall(tableau, DUAL, rotation)
    bound = upper_bound(
        matrix_plus(matrix, 1.0, objective.matrix), constant + objective.constant, cell, level
    )
    if bound <= level:
        return bound

    start(tableau, constraints, cell, objective)
    aim, along = level, Affine((ZERO, ZERO, ZERO), objective.normal, 0.0, objective.blur)
    while True:
        status = descend(tableau, constraints, cell, aim, slack_for(cell), 0.0)
        if status == INFEASIBLE and proves_empty(tableau, constraints, cell):
            return -math.inf
        matrix, constant = majorant(tableau, DUAL, constraints, along)
        total = matrix_plus(matrix, 1.0, objective.matrix), constant + objective.constant
        bound = min(bound, upper_bound(total[0], total[1], cell, max(level, tableau.value)))
        if bound <= level or status != BELOW:
            _remember(tableau, DUAL, matrix, constant)
            return bound
        aim = tableau.value - (bound - level) / 2


@kernel
def depth_limit(tableau: Tableau, constraints: Constraints) -> float:
    """A bound on m_z for all rotations. Infinite when the cones share a direction, or all but share one."""
    cell = Cell(((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)), ZERO, ZERO)
    objective = rounded_up((ZERO, ZERO, ZERO), (0.0, 0.0, 1.0), 0.0)
    start(tableau, constraints, cell, objective)
    descend(tableau, constraints, cell, -math.inf, 2.0, 0.0)
    matrix, constant, rate = _lagrangian(tableau, DUAL, constraints, objective)
    # m_z <= |M| √3 + c + rate m_z, so with rate < 1/2 it is at most twice the rest.
    limit = 2 * (math.sqrt(3 * inner(matrix, matrix)) + abs(constant))
    return max(limit, constraints.span) if rate < 0.5 and math.isfinite(limit) else math.inf
