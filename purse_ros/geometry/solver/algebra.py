"""Vectors and 3×3 matrices as tuples, which kernels keep in registers."""

import math

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.jit import subroutine

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]
"""Three rows."""

ZERO: Vector = (0.0, 0.0, 0.0)


def as_vector(array: Array) -> Vector:
    x, y, z = array.tolist()
    return x, y, z


@subroutine
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@subroutine
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@subroutine
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@subroutine
def scaled(factor: float, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@subroutine
def unit(a: Vector) -> Vector:
    return scaled(1.0 / norm(a), a)


@subroutine
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@subroutine
def times(matrix: Matrix, a: Vector) -> Vector:
    return dot(matrix[0], a), dot(matrix[1], a), dot(matrix[2], a)


@subroutine
def combination(weights: Vector, rows: Matrix) -> Vector:
    """The weighted sum of the rows, which is the transposed matrix times the weights."""
    return plus(plus(scaled(weights[0], rows[0]), weights[1], rows[1]), weights[2], rows[2])


@subroutine
def transposed(a: Matrix) -> Matrix:
    return (a[0][0], a[1][0], a[2][0]), (a[0][1], a[1][1], a[2][1]), (a[0][2], a[1][2], a[2][2])


@subroutine
def product(a: Matrix, b: Matrix) -> Matrix:
    return combination(a[0], b), combination(a[1], b), combination(a[2], b)


@subroutine
def matrix_plus(a: Matrix, factor: float, b: Matrix) -> Matrix:
    """a + factor b."""
    return plus(a[0], factor, b[0]), plus(a[1], factor, b[1]), plus(a[2], factor, b[2])


@subroutine
def outer(a: Vector, b: Vector) -> Matrix:
    return scaled(a[0], b), scaled(a[1], b), scaled(a[2], b)


@subroutine
def inner(a: Matrix, b: Matrix) -> float:
    """The sum of the entries' products, ⟨a, b⟩."""
    return dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2])


@subroutine
def cofactors(a: Matrix) -> Matrix:
    return cross(a[1], a[2]), cross(a[2], a[0]), cross(a[0], a[1])


@subroutine
def vector_at(table: Array, row: int, column: int) -> Vector:
    """Three neighbouring entries of a two-dimensional array."""
    return table[row, column], table[row, column + 1], table[row, column + 2]


@subroutine
def matrix_at(table: Array, row: int, column: int) -> Matrix:
    return vector_at(table, row, column), vector_at(table, row, column + 3), vector_at(table, row, column + 6)


@subroutine
def put_vector(table: Array, row: int, column: int, a: Vector) -> None:
    table[row, column], table[row, column + 1], table[row, column + 2] = a


@subroutine
def put_matrix(table: Array, row: int, column: int, a: Matrix) -> None:
    for i in range(3):
        put_vector(table, row, column + 3 * i, a[i])
