"""Local ascent to a true member, whose value is a lower bound."""

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.algebra import norm, put_matrix, put_vector, scaled
from purse_ros.geometry.solver.cells import Cell, point_in, rotation_at
from purse_ros.geometry.solver.constraints import Constraints, is_member, value_of
from purse_ros.geometry.solver.jit import subroutine
from purse_ros.geometry.solver.objectives import Objective, level_for, measure, piece_near
from purse_ros.geometry.solver.simplex import OPTIMAL, Tableau, centroid_of, descend, place_of, start

_STEPS = 12


@subroutine
def climb(
    tableau: Tableau,
    constraints: Constraints,
    objective: Objective,
    region: Cell,
    shrink: float,
    attained: float,
    witness: Array,
) -> float:
    """Look near `region` for a member better than `attained`, put it in `witness`, and return the best value.

    Each step solves the linearised problem, with the constraints shrunk, in a smaller region around the last
    solution, until the error of linearising is less than the shrinkage.
    """
    roomy = min(0.03, 0.1 * norm(region.center) + 1e-7)
    for step in range(_STEPS):
        piece = piece_near(objective, rotation_at(region.frame, region.center), 0.0)
        start(tableau, constraints, region, piece)
        if descend(tableau, constraints, region, level_for(objective, attained), 0.0, shrink) != OPTIMAL:
            if step > 0 or norm(region.half) >= roomy:
                break
            # A tiny region at the very tip of the set does not reach the shrunken set.
            region = Cell(region.frame, region.center, (roomy, roomy, roomy))
            continue
        u, m = point_in(region, place_of(tableau)), centroid_of(tableau)
        rotation = rotation_at(region.frame, u)
        if is_member(constraints, rotation, m):
            value = measure(objective, value_of(piece_near(objective, rotation, 0.0), rotation, m))
            if value > attained:
                put_matrix(witness, 0, 0, rotation)
                put_vector(witness, 0, 9, m)
                return value
            break
        region = Cell(region.frame, u, scaled(0.5, region.half))
    return attained
