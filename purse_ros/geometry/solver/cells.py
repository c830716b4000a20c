"""Boxes of rotations, and the most that a linear function of the rotation can be on one.

A cell is the rotations frame · Rot(1, u), for the unnormalised quaternion (1, u) and u in a box.
"""

import math
from typing import NamedTuple

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.algebra import (
    Matrix,
    Vector,
    cross,
    dot,
    inner,
    matrix_at,
    plus,
    product,
    scaled,
    times,
    transposed,
    vector_at,
)
from purse_ros.geometry.solver.jit import subroutine

ROUNDING = 1e-13
"""A certified quantity moves outwards by this share of the sizes that went into it: 900 unit roundoffs."""

CHART, CENTER, HALF, CELL_COLUMNS = 0, 1, 4, 7
"""How a table of cells lays out the start of each row."""


class Cell(NamedTuple):
    frame: Matrix
    center: Vector
    half: Vector


@subroutine
def cell_at(cells: Array, row: int, frames: Array) -> Cell:
    frame = matrix_at(frames, int(cells[row, CHART]), 0)
    return Cell(frame, vector_at(cells, row, CENTER), vector_at(cells, row, HALF))


@subroutine
def split(cells: Array, row: int, other: int) -> None:
    """Halve a cell across its longest side. The second half goes into row `other`."""
    axis = 0
    for i in range(1, 3):
        if cells[row, HALF + i] > cells[row, HALF + axis]:
            axis = i
    cells[row, HALF + axis] /= 2
    for column in range(cells.shape[1]):
        cells[other, column] = cells[row, column]
    cells[row, CENTER + axis] -= cells[row, HALF + axis]
    cells[other, CENTER + axis] += cells[row, HALF + axis]


@subroutine
def point_in(cell: Cell, place: Vector) -> Vector:
    """The u at `place` in [-1, 1]³."""
    u, h = cell.center, cell.half
    return u[0] + h[0] * place[0], u[1] + h[1] * place[1], u[2] + h[2] * place[2]


@subroutine
def _turned(row: Vector, u: Vector) -> Vector:
    """row · Rot(1, u)."""
    swing = cross(row, u)
    return plus(row, 2 / (1 + dot(u, u)), plus(swing, 1.0, cross(swing, u)))


@subroutine
def rotation_at(frame: Matrix, u: Vector) -> Matrix:
    return _turned(frame[0], u), _turned(frame[1], u), _turned(frame[2], u)


@subroutine
def derivative(rotation: Matrix, u: Vector, step: Vector) -> Matrix:
    """The first-order change in `rotation`, which is at u, when u moves by `step`."""
    spin = scaled(2 / (1 + dot(u, u)), plus(step, -1.0, cross(u, step)))
    return cross(rotation[0], spin), cross(rotation[1], spin), cross(rotation[2], spin)


@subroutine
def squared_norms(cell: Cell) -> tuple[float, float]:
    """The least and the greatest 1 + |u|² in a cell."""
    least = greatest = 1.0
    for i in range(3):
        least += max(0.0, abs(cell.center[i]) - cell.half[i]) ** 2
        greatest += (abs(cell.center[i]) + cell.half[i]) ** 2
    return least, greatest


@subroutine
def _convex_envelope(slope: float, curvature: float) -> tuple[float, float]:
    """A line above slope x + curvature x² on [-1, 1], as (slope, height): the chord, or the best tangent."""
    if curvature >= 0:
        return slope, curvature
    peak = min(1.0, max(-1.0, slope / (-2 * curvature)))
    return slope + 2 * curvature * peak, -curvature * peak * peak


@subroutine
def upper_bound(matrix: Matrix, constant: float, cell: Cell, guess: float) -> float:
    """A bound on ⟨matrix, R⟩ + constant over the cell. Any finite `guess` is valid; the answer is the best.

    Times 1 + |u|², the function minus the guess is exactly a quadratic in u.
    """
    b = product(transposed(cell.frame), matrix)
    trace, rest = b[0][0] + b[1][1] + b[2][2], constant - guess
    linear = b[2][1] - b[1][2], b[0][2] - b[2][0], b[1][0] - b[0][1]
    xy, xz, yz = b[0][1] + b[1][0], b[0][2] + b[2][0], b[1][2] + b[2][1]
    xx, yy, zz = 2 * b[0][0] - trace + rest, 2 * b[1][1] - trace + rest, 2 * b[2][2] - trace + rest
    u, (hx, hy, hz) = cell.center, cell.half
    slope = plus(linear, 1.0, times(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)), u))
    excess = trace + rest + dot(u, plus(linear, 1.0, slope))

    # With each axis's own terms replaced by a line, the quadratic is multilinear and peaks at a corner.
    x, above_x = _convex_envelope(2 * slope[0] * hx, xx * hx * hx)
    y, above_y = _convex_envelope(2 * slope[1] * hy, yy * hy * hy)
    z, above_z = _convex_envelope(2 * slope[2] * hz, zz * hz * hz)
    xy, xz, yz = 2 * xy * hx * hy, 2 * xz * hx * hz, 2 * yz * hy * hz
    same = xy + max(x + y + abs(z + xz + yz), -x - y + abs(z - xz - yz))
    opposite = -xy + max(x - y + abs(z + xz - yz), y - x + abs(z - xz + yz))
    excess += above_x + above_y + above_z + max(same, opposite)

    least, greatest = squared_norms(cell)
    excess += ROUNDING * greatest * (math.sqrt(inner(matrix, matrix)) + abs(constant) + abs(guess))
    bound = guess + excess / (least if excess > 0 else greatest)
    return bound if math.isfinite(bound) else math.inf
