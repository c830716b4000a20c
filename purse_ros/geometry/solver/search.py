"""One query's searches over a base set, which share a budget of work and what is known of the rotations."""

import math
from dataclasses import dataclass

import numpy as np

from purse_ros.geometry.poses import Array, Pose, angle_between
from purse_ros.geometry.solver.algebra import ZERO, as_vector
from purse_ros.geometry.solver.body import Body
from purse_ros.geometry.solver.branching import BOUND, NODE_COLUMNS, Goal, maximize
from purse_ros.geometry.solver.cells import CELL_COLUMNS
from purse_ros.geometry.solver.constraints import Constraints
from purse_ros.geometry.solver.objectives import Objective
from purse_ros.geometry.solver.p3p import likely_rotation
from purse_ros.geometry.solver.simplex import new_tableau

NO_REFERENCES, NO_POINTS = np.empty((0, 9)), np.empty((0, 3))

_MOST_WORK = 4_000_000
"""Larger work limits are cut to this, since each cell solved can take 50 bytes."""

_ANGLE_RESOLUTION = 2e-6
"""Angles come from traces, so rounding hides differences below about this."""


@dataclass(frozen=True, eq=False)
class Maximum:
    """The maximum over the base set lies from `attained` to `upper`. Both are -inf if it is empty."""

    upper: float
    attained: float
    witness: Pose | None


class Search:
    """Maximises objectives over a base set. It holds scratch memory, so each query makes its own."""

    def __init__(self, body: Body, anchor: Array, work_limit: int) -> None:
        """Cells are laid out around the rotation `anchor`."""
        self.body, self.anchor, self.work_left = body, anchor, min(work_limit, _MOST_WORK)
        self.member: Pose | None = None
        self.empty = False
        self._tableau = new_tableau()
        self._nodes = np.empty((self.work_left // 2 + 8, NODE_COLUMNS))
        self._heap = np.empty(len(self._nodes), dtype=np.int64)
        cut, spread = body.base.cut, math.pi
        if cut is not None:
            spread = min(spread, cut.angle + float(angle_between(anchor, cut.rotation)) + 1e-12)
        self._narrow(spread)

    @classmethod
    def located(cls, body: Body, work_limit: int) -> "Search":
        """A search that has looked for a member, and has narrowed the rotations down roughly."""
        cut = body.base.cut
        anchor = cut.rotation if cut is not None and cut.angle < 1 else likely_rotation(body.base)
        search = cls(body, anchor, work_limit)
        search.angle_from_anchor(0.3, share=0.5)
        return search

    def _narrow(self, spread: float) -> None:
        self.spread = spread
        self.frames, self.roots = self.body.roots(self.anchor, spread)

    def angle_from_anchor(self, tolerance: float, share: float) -> Maximum:
        """The largest angle from the anchor. Later searches look no farther than its bound."""
        maximum = self.angle_from_nearest(self.anchor[None], tolerance, share)
        if not self.empty:
            self._narrow(maximum.upper)
        return maximum

    def angle_from_nearest(self, rotations: Array, tolerance: float, share: float) -> Maximum:
        """The largest angle to the nearest of `rotations` (S, 3, 3), the first of which is the anchor."""
        objective = Objective(rotations.reshape(-1, 9).copy(), NO_POINTS, ZERO, 0.0)
        return self.maximize(objective, Goal(tolerance, _ANGLE_RESOLUTION, -math.inf, self.spread), share)

    def reach(
        self,
        points: Array,
        direction: Array,
        goal: Goal,
        share: float,
        offset: float = 0.0,
        references: Array = NO_REFERENCES,
    ) -> Maximum:
        """The most of direction · (R x + m) + offset, over centred `points`."""
        return self.maximize(Objective(references, points, as_vector(direction), offset), goal, share)

    def maximize(
        self, objective: Objective, goal: Goal, share: float, constraints: Constraints | None = None
    ) -> Maximum:
        """Search with a `share` of the work that is left, under the body's or stricter `constraints`."""
        roots, row = len(self.roots), np.empty((1, 12))
        self._nodes[:roots, :CELL_COLUMNS] = self.roots
        self._nodes[:roots, BOUND] = math.inf
        upper, attained, work = maximize(
            self._tableau if constraints is None else new_tableau(),
            constraints or self.body.constraints,
            objective,
            goal,
            self.frames,
            self._nodes,
            self._heap,
            int(share * max(0, self.work_left)),
            row,
        )
        self.work_left -= work
        self.empty |= upper == -math.inf and constraints is None
        if attained > -math.inf:
            self.member = self.body.poses(row).at(0)
            return Maximum(upper, attained, self.member)
        return Maximum(upper, -math.inf, None)
