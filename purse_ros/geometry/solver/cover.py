"""A cover of the base set by disjoint pieces of known volume, and exact rejection sampling from it.

A piece is a cell of rotations with three slabs for m, one along each sight axis. Each slab's two sides are
certified majorants, so they move with the rotation and hug the set.
"""

import math

import numpy as np
from numpy.typing import NDArray

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.algebra import (
    ZERO,
    Matrix,
    combination,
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
from purse_ros.geometry.solver.branching import BOUND, Heap, pop, push
from purse_ros.geometry.solver.cells import (
    Cell,
    cell_at,
    point_in,
    rotation_at,
    split,
    squared_norms,
    upper_bound,
)
from purse_ros.geometry.solver.certificate import majorant, proves_empty, slack_for
from purse_ros.geometry.solver.constraints import Constraints, is_member, rounded_up
from purse_ros.geometry.solver.jit import kernel, subroutine
from purse_ros.geometry.solver.simplex import DUAL, INFEASIBLE, Tableau, descend, start

VOLUME, WIDTHS, TURN, SIDES = BOUND, BOUND + 1, BOUND + 4, BOUND + 5
PIECE_COLUMNS = SIDES + 60
"""A piece is a cell, its volume, its slabs' widths, the next slab to refit, and six sides (M, c)."""


@subroutine
def _width(pieces: Array, row: int, axis: int, cell: Cell) -> float:
    """The most that a slab's two sides are apart, at any rotation in the cell."""
    ahead, behind = SIDES + 20 * axis, SIDES + 20 * axis + 10
    matrix = matrix_plus(matrix_at(pieces, row, ahead), 1.0, matrix_at(pieces, row, behind))
    constant = pieces[row, ahead + 9] + pieces[row, behind + 9]
    middle = inner(matrix, rotation_at(cell.frame, cell.center)) + constant
    return upper_bound(matrix, constant, cell, max(0.0, middle))


@subroutine
def _refit(
    tableau: Tableau, constraints: Constraints, axes: Array, pieces: Array, row: int, cell: Cell
) -> None:
    """Fit one of a piece's slabs to its own cell, unless the inherited slab is narrower."""
    axis, spare = int(pieces[row, TURN]), len(pieces) - 1
    pieces[row, TURN] = (axis + 1) % 3
    # Sides fitted at the cell's centre follow the rotation best. Slack stands in for the rest of the cell.
    middle = Cell(cell.frame, cell.center, ZERO)
    slack = slack_for(cell) + 0.35 * norm(cell.half)
    for side in range(2):
        objective = rounded_up((ZERO, ZERO, ZERO), scaled(1.0 - 2 * side, vector_at(axes, axis, 0)), 0.0)
        start(tableau, constraints, middle, objective)
        status = descend(tableau, constraints, middle, -math.inf, slack, 0.0)
        if status == INFEASIBLE and proves_empty(tableau, constraints, cell):
            pieces[row, WIDTHS + axis] = -1.0
            return
        matrix, constant = majorant(tableau, DUAL, constraints, objective)
        put_matrix(pieces, spare, SIDES + 20 * axis + 10 * side, matrix)
        pieces[spare, SIDES + 20 * axis + 10 * side + 9] = constant
    width = _width(pieces, spare, axis, cell)
    if width < pieces[row, WIDTHS + axis]:
        pieces[row, WIDTHS + axis] = width
        for column in range(SIDES + 20 * axis, SIDES + 20 * axis + 20):
            pieces[row, column] = pieces[spare, column]


@subroutine
def _measure(
    tableau: Tableau, constraints: Constraints, axes: Array, pieces: Array, row: int, cell: Cell, fits: int
) -> float:
    """Refit `fits` slabs, and return the piece's volume at its greatest Haar density: 0 if empty."""
    for axis in range(3):
        pieces[row, WIDTHS + axis] = _width(pieces, row, axis, cell)
    for fit in range(3):
        widths = vector_at(pieces, row, WIDTHS)
        if min(widths) > 0 and (fit < fits or max(widths) == math.inf):
            _refit(tableau, constraints, axes, pieces, row, cell)
    (x, y, z), (hx, hy, hz) = vector_at(pieces, row, WIDTHS), cell.half
    return x * y * z * hx * hy * hz / squared_norms(cell)[0] ** 2 if min(x, y, z) > 0 else 0.0


@kernel
def refine(
    tableau: Tableau,
    constraints: Constraints,
    axes: Array,
    frames: Array,
    pieces: Array,
    heap: Heap,
    size: int,
    used: int,
    limit: int,
    fits: int,
) -> int:
    """Halve the largest of the `size` pieces on the heap until `limit` rows are used. Returns the new size.

    With an empty heap, the `used` rows are the roots. The table's last row is scratch space.
    """
    first, second, fresh = 0, 1, used if size == 0 else 0
    while True:
        for index in range(fresh):
            row = first if index == 0 else second + index - 1
            pieces[row, VOLUME] = _measure(
                tableau, constraints, axes, pieces, row, cell_at(pieces, row, frames), fits
            )
            if pieces[row, VOLUME] > 0:
                push(heap, size, row, pieces)
                size += 1
        if size == 0 or used >= limit:
            return size
        size -= 1
        first, second, fresh = pop(heap, size, pieces), used, 2
        split(pieces, first, second)
        used += 1


@subroutine
def _three_uniforms(state: np.uint64) -> tuple[np.uint64, tuple[float, float, float]]:
    """One step of the SplitMix64 generator, as three 21-bit numbers in (0, 1)."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    word = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))
    return state, scaled(
        2.0**-21, ((word >> 42) + 0.5, (word >> 21 & 0x1FFFFF) + 0.5, (word & 0x1FFFFF) + 0.5)
    )


@subroutine
def _side(pieces: Array, row: int, side: int, rotation: Matrix) -> float:
    return inner(matrix_at(pieces, row, SIDES + 10 * side), rotation) + pieces[row, SIDES + 10 * side + 9]


@kernel
def draw(
    constraints: Constraints,
    axes: Array,
    frames: Array,
    pieces: Array,
    rows: Heap,
    trials: NDArray[np.int64],
    seed: int,
    members: Array,
) -> int:
    """Try trials[i] uniform poses in piece rows[i], put the members in `members`, and return their number.

    Members beyond the table's length are counted but not stored.
    """
    state, count = np.uint64(seed), 0
    basis = vector_at(axes, 0, 0), vector_at(axes, 1, 0), vector_at(axes, 2, 0)
    for i in range(len(rows)):
        row = rows[i]
        cell, (wide, high, deep) = cell_at(pieces, row, frames), vector_at(pieces, row, WIDTHS)
        least = squared_norms(cell)[0]
        for _ in range(trials[i]):
            state, place = _three_uniforms(state)
            state, (x, y, z) = _three_uniforms(state)
            u = point_in(cell, plus((-1.0, -1.0, -1.0), 2.0, place))
            rotation = rotation_at(cell.frame, u)
            # Haar measure has density 1 / (1 + |u|²)². Deepening one slab thins the draws to match.
            x, y, z = x * wide, y * high, z * deep * ((1 + dot(u, u)) / least) ** 2
            x = _side(pieces, row, 0, rotation) - x
            y = _side(pieces, row, 2, rotation) - y
            z = _side(pieces, row, 4, rotation) - z
            m = combination((x, y, z), basis)
            if is_member(constraints, rotation, m):
                if count < len(members):
                    put_matrix(members, count, 0, rotation)
                    put_vector(members, count, 9, m)
                count += 1
    return count
