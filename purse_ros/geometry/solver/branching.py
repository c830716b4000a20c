"""Best-first branch and bound over cells of rotations."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from purse_ros.geometry.poses import Array
from purse_ros.geometry.solver.algebra import norm, put_vector, vector_at
from purse_ros.geometry.solver.cells import CELL_COLUMNS, Cell, cell_at, point_in, rotation_at, split
from purse_ros.geometry.solver.certificate import bound_cell
from purse_ros.geometry.solver.constraints import INSIDE_BY, Constraints
from purse_ros.geometry.solver.jit import kernel, subroutine
from purse_ros.geometry.solver.objectives import Objective, level_for, measure, piece_near
from purse_ros.geometry.solver.simplex import DUAL, Tableau, place_of
from purse_ros.geometry.solver.witness import climb

BOUND, PEAK = CELL_COLUMNS, CELL_COLUMNS + 1
NODE_COLUMNS = PEAK + 3
"""A node is a cell, its bound, and the u at which its relaxation peaked."""

Heap = NDArray[np.int64]


class Goal(NamedTuple):
    """When a search may stop."""

    relative: float
    absolute: float
    """The bound may exceed the attained value by the larger of these."""
    enough: float = -math.inf
    """A bound this low needs no tightening."""
    known: float = math.inf
    """A bound that is certified already."""


@subroutine
def push(heap: Heap, size: int, node: int, nodes: Array) -> None:
    """Add a node to the max-heap, on BOUND, of `size` nodes."""
    while size > 0 and nodes[heap[(size - 1) // 2], BOUND] < nodes[node, BOUND]:
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size] = node


@subroutine
def pop(heap: Heap, size: int, nodes: Array) -> int:
    """Take the top from a heap that is left with `size` nodes."""
    top, last, hole = heap[0], heap[size], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and nodes[heap[child + 1], BOUND] > nodes[heap[child], BOUND]:
            child += 1
        if nodes[heap[child], BOUND] <= nodes[last, BOUND]:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = last
    return top


@subroutine
def _target(goal: Goal, attained: float) -> float:
    if attained == -math.inf:
        return goal.enough
    return max(goal.enough, attained + max(goal.absolute, goal.relative * abs(attained)))


@subroutine
def _shrinkage(goal: Goal, span: float, work: int) -> float:
    """How far inside to look for a witness. The longer a search lasts, the likelier that the set is thin."""
    precision = goal.relative if goal.relative > 0 else goal.absolute / (4 * span)
    return max(4 * INSIDE_BY, min(0.02, 0.15 * precision) / (1 + (work / 250) ** 2))


@subroutine
def _bound_node(
    tableau: Tableau, constraints: Constraints, objective: Objective, cell: Cell, target: float
) -> float:
    piece = piece_near(objective, rotation_at(cell.frame, cell.center), 2 * norm(cell.half))
    return measure(objective, bound_cell(tableau, constraints, cell, piece, level_for(objective, target)))


@kernel
def maximize(
    tableau: Tableau,
    constraints: Constraints,
    objective: Objective,
    goal: Goal,
    frames: Array,
    nodes: Array,
    heap: Heap,
    work_limit: int,
    witness: Array,
) -> tuple[float, float, int]:
    """A bound, an attained value and the number of cells solved. The bound is -inf if there is no member.

    `nodes` starts with one root for each of the `frames`, and has room for work_limit / 2 more. At all times
    each member is in a cell on the heap, or in one whose bound is at most `settled`.
    """
    attained = settled = -math.inf
    tableau.lemma_counts[DUAL] = 0
    used, size, work, next_climb = len(frames), 0, 0, 0
    first, second, fresh = 0, 1, len(frames)
    while True:
        for index in range(fresh):
            node = first if index == 0 else second + index - 1
            cell, target = cell_at(nodes, node, frames), _target(goal, attained)
            bound = min(nodes[node, BOUND], _bound_node(tableau, constraints, objective, cell, target))
            work += 1
            if bound <= target:
                settled = max(settled, bound)
            else:
                x, y, z = place_of(tableau)
                place = min(1.0, max(-1.0, x)), min(1.0, max(-1.0, y)), min(1.0, max(-1.0, z))
                nodes[node, BOUND] = bound
                put_vector(nodes, node, PEAK, point_in(cell, place))
                push(heap, size, node, nodes)
                size += 1
        if size == 0:
            return min(settled, goal.known), attained, work

        upper = min(max(settled, nodes[heap[0], BOUND]), goal.known)
        if work >= next_climb and upper > _target(goal, attained):
            cell = cell_at(nodes, heap[0], frames)
            region = Cell(cell.frame, vector_at(nodes, heap[0], PEAK), cell.half)
            shrink = _shrinkage(goal, constraints.span, work)
            attained = climb(tableau, constraints, objective, region, shrink, attained, witness)
            next_climb = work + 6 + work // 4
        # Whether a reach is infinite does not depend on the rotation, so splitting would not help.
        endless = upper == math.inf and attained > -math.inf
        if upper <= _target(goal, attained) or endless or work + 2 > work_limit:
            return upper, attained, work
        size -= 1
        first, second, fresh = pop(heap, size, nodes), used, 2
        split(nodes, first, second)
        used += 1
