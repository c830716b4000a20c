"""The base set as kernels see it: convex constraints on the rotation matrix R and the centroid's place m.

Keypoints are centred on their centroid, so keypoint Y is at R Y + m.
"""

import math
from typing import NamedTuple

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.algebra import (
    ZERO,
    Matrix,
    Vector,
    dot,
    inner,
    matrix_at,
    norm,
    outer,
    plus,
    scaled,
    times,
    vector_at,
)
from purse_ros.geometry.solver.cells import ROUNDING
from purse_ros.geometry.solver.jit import subroutine

POINT, FIRST, SECOND, WEIGHT, LENGTH = 0, 3, 6, 9, 10
"""Columns of `Constraints.cones`: Y, the two rows of A, 1 / (1 + |A|) and |Y|."""

MATRIX, NORMAL, CONSTANT, BLUR, ROOM = 0, 9, 12, 13, 13
"""Columns of a table of `Affine`s. `Constraints.planes` has ROOM, the plane's natural size, for BLUR."""

INSIDE_BY = 1e-7
"""Kernels accept only poses this far inside, in ratio, so that rounding cannot move one out."""


class Affine(NamedTuple):
    """The function ⟨matrix, R⟩ + normal · m + constant. Each entry of `normal` is known to within `blur`."""

    matrix: Matrix
    normal: Vector
    constant: float
    blur: float


class Constraints(NamedTuple):
    cones: Array
    """Each keypoint x = R Y + m has |A x| <= x_z."""
    planes: Array
    """Functions that are not negative at any member, such as the cut's angle."""
    ball_center: Vector
    ball_radius: float
    sight: Vector
    across: float
    """m is within `ball_radius` of `ball_center`, and within `across` of the line through it along `sight`."""
    slope: float
    width: float
    depth: float
    """Every member has 0 <= m_z <= depth, and |m_x| and |m_y| at most slope m_z + width."""
    span: float
    """The largest |Y|."""
    magnitude: float
    """The size of the keypoints' coordinates before centring, which sets their rounding error."""


@subroutine
def value_of(function: Affine, rotation: Matrix, m: Vector) -> float:
    return inner(function.matrix, rotation) + dot(function.normal, m) + function.constant


@subroutine
def rounded_up(matrix: Matrix, normal: Vector, constant: float) -> Affine:
    """An affine function, raised by enough to cover the rounding in it and in any sum that it joins."""
    size = math.sqrt(inner(matrix, matrix)) + abs(constant)
    return Affine(matrix, normal, constant + ROUNDING * size, ROUNDING * norm(normal))


@subroutine
def plane_at(planes: Array, row: int) -> Affine:
    return rounded_up(matrix_at(planes, row, MATRIX), vector_at(planes, row, NORMAL), planes[row, CONSTANT])


@subroutine
def seen(cones: Array, k: int, rotation: Matrix, m: Vector) -> Vector:
    """A x and x_z for keypoint k."""
    x = plus(m, 1.0, times(rotation, vector_at(cones, k, POINT)))
    return dot(vector_at(cones, k, FIRST), x), dot(vector_at(cones, k, SECOND), x), x[2]


@subroutine
def cone_tangent(constraints: Constraints, k: int, rotation: Matrix, m: Vector, scale: float) -> Affine:
    """The distance inside the plane that touches cone k, resized by `scale`, on the given pose's side."""
    cones = constraints.cones
    a, b, _ = seen(cones, k, rotation, m)
    size = math.sqrt(a * a + b * b)
    inverse = 1 / size if size > 1e-100 else 0.0
    normal = plus((0.0, 0.0, scale), -a * inverse, vector_at(cones, k, FIRST))
    normal = plus(normal, -b * inverse, vector_at(cones, k, SECOND))
    inverse = 1 / norm(normal)
    normal, blur = scaled(inverse, normal), ROUNDING / cones[k, WEIGHT] * inverse
    return Affine(outer(normal, vector_at(cones, k, POINT)), normal, blur * constraints.magnitude, blur)


@subroutine
def to_center(constraints: Constraints, m: Vector) -> Vector:
    return plus(constraints.ball_center, -1.0, m)


@subroutine
def to_sight(constraints: Constraints, m: Vector) -> Vector:
    """The shortest way from m to the cut's line of sight."""
    inwards = to_center(constraints, m)
    return plus(inwards, -dot(inwards, constraints.sight), constraints.sight)


@subroutine
def cut_tangent(constraints: Constraints, inwards: Vector, radius: float) -> Affine:
    """The distance inside the plane that is `radius` from the ball's centre, and faces `inwards`.

    For the cylinder, `inwards` is square to its axis only up to rounding, which the plane's blur covers.
    """
    inwards = scaled(1 / norm(inwards), inwards)
    rounding = ROUNDING * (norm(constraints.ball_center) + constraints.magnitude)
    return rounded_up((ZERO, ZERO, ZERO), inwards, radius - dot(inwards, constraints.ball_center) + rounding)


@subroutine
def cylinder_tangent(constraints: Constraints, m: Vector, scale: float) -> Affine:
    # From far along the axis, one projection leaves an error that is large beside the radius. A second removes it.
    inwards = to_sight(constraints, m)
    inwards = plus(inwards, -dot(inwards, constraints.sight), constraints.sight)
    return cut_tangent(constraints, inwards, scale * constraints.across)


@subroutine
def is_member(constraints: Constraints, rotation: Matrix, m: Vector) -> bool:
    scale = 1 - INSIDE_BY
    for k in range(len(constraints.cones)):
        a, b, depth = seen(constraints.cones, k, rotation, m)
        if not (depth > INSIDE_BY * constraints.span and a * a + b * b <= (scale * depth) ** 2):
            return False
    for row in range(len(constraints.planes)):
        plane = plane_at(constraints.planes, row)
        if not value_of(plane, rotation, m) >= INSIDE_BY * constraints.planes[row, ROOM] + 10 * ROUNDING:
            return False
    return (
        norm(to_center(constraints, m)) <= scale * constraints.ball_radius
        and norm(to_sight(constraints, m)) <= scale * constraints.across
    )
