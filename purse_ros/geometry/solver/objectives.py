"""What a search maximises: an angle, or how far a set of object points reaches along a direction."""

import math
from typing import NamedTuple

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.algebra import (
    ZERO,
    Matrix,
    Vector,
    combination,
    dot,
    inner,
    matrix_at,
    matrix_plus,
    norm,
    outer,
    plus,
    vector_at,
)
from purse_ros.geometry.solver.constraints import Affine, rounded_up
from purse_ros.geometry.solver.jit import subroutine


class Objective(NamedTuple):
    """The most of direction · (R x + m) + offset or, with no points, the angle to the nearest reference.

    With both, point i counts only at rotations whose nearest reference is i.
    """

    references: Array
    """(S, 9) rotations."""
    points: Array
    """(P, 3)."""
    direction: Vector
    offset: float


@subroutine
def _angle(trace: float) -> float:
    return math.acos(min(1.0, max(-1.0, (trace - 1) / 2)))


@subroutine
def measure(objective: Objective, value: float) -> float:
    """An affine piece's value in the objective's own unit. The piece for an angle is minus a trace."""
    return value if len(objective.points) > 0 or value == -math.inf else _angle(-value)


@subroutine
def level_for(objective: Objective, target: float) -> float:
    """The inverse of `measure`."""
    if len(objective.points) > 0 or target == -math.inf:
        return target
    return -1 - 2 * math.cos(min(target, math.pi))


@subroutine
def piece_near(objective: Objective, rotation: Matrix, radius: float) -> Affine:
    """An affine function above the objective within an angle `radius` of `rotation`. Exact for radius 0."""
    references, points, direction = objective.references, objective.points, objective.direction
    lead, best = 0, -math.inf
    for i in range(len(references)):
        trace = inner(matrix_at(references, i, 0), rotation)
        if trace > best:
            lead, best = i, trace
    if len(points) == 0:
        return rounded_up(matrix_plus((ZERO, ZERO, ZERO), -1.0, matrix_at(references, lead, 0)), ZERO, 0.0)

    along = combination(direction, rotation)
    rival = -math.inf
    if len(references) == 0:
        for i in range(len(points)):
            height = dot(along, vector_at(points, i, 0))
            if height > best:
                lead, best = i, height
    elif _angle(best) + 2 * radius < 3:
        rival = 1 + 2 * math.cos(_angle(best) + 2 * radius + 1e-6)

    # A turn by `radius` moves the gap between another point and the lead by at most radius times its length.
    point, overtake = vector_at(points, lead, 0), 0.0
    for i in range(len(points)):
        if len(references) == 0 or inner(matrix_at(references, i, 0), rotation) >= rival:
            gap = plus(vector_at(points, i, 0), -1.0, point)
            overtake = max(overtake, dot(along, gap) + radius * norm(gap))
    return rounded_up(outer(direction, point), direction, objective.offset + overtake)
