"""How far the object can reach, and whether it stays clear of a convex obstacle."""

import math

import numpy as np
from scipy.optimize import linprog, nnls

from purse_ros.geometry.answers import Answer, Reach, Verdict
from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.solver.body import Body
from purse_ros.geometry.solver.branching import Goal
from purse_ros.geometry.solver.objectives import Objective
from purse_ros.geometry.solver.search import NO_REFERENCES, Search
from purse_ros.geometry.symmetry import orbit_of

_PLANE_LIMIT = 24
"""How many separating planes are tried."""


class _Sweep:
    """The region that some object points sweep out, over all members of a set."""

    def __init__(self, body: Body, symmetries: Array, points: Array, work_limit: int) -> None:
        self.body, self.orbit, self.points = body, orbit_of(symmetries), points
        self.search = Search.located(body, work_limit)
        self._moved = self.orbit.points(points).reshape(-1, 3)
        self.centred = body.centred(self._moved)
        self._rounding = 1e-12 * (
            np.abs(points).max() + 2 * np.abs(self.orbit.origins).max() + body.constraints.magnitude
        )

    def reach(self, direction: Array, goal: Goal, share: float) -> tuple[float, Pose | None]:
        """A bound along a unit direction, and a base pose that comes close to it."""
        maximum = self.search.reach(
            self._contenders(direction), direction, goal, share, float(self._rounding)
        )
        return maximum.upper, maximum.witness

    def _contenders(self, direction: Array) -> Array:
        """The points that could be the foremost, at some rotation that the search has not ruled out."""
        along, spread = direction @ self.search.anchor, self.search.spread + 1e-6
        lengths = np.linalg.norm(self.centred, axis=1)
        angles = np.arccos(np.clip(self.centred @ along / np.maximum(lengths, 1e-100), -1, 1))
        at_least = (lengths * np.cos(np.minimum(angles + spread, math.pi))).max()
        return self.centred[lengths * np.cos(np.maximum(angles - spread, 0)) >= at_least - self._rounding]

    def placed(self, base_pose: Pose) -> Array:
        """(S M, 3): where the points are, for each member that a base pose stands for."""
        return base_pose.apply(self._moved)

    def member(self, base_pose: Pose, index: int) -> Pose | None:
        """The member that `placed` row `index` belongs to."""
        if not self.body.base.holds(base_pose):
            return None
        return base_pose @ Pose.from_matrix(self.orbit.inverses[index // len(self.points)])


def certified_reach(
    body: Body, symmetries: Array, points: Array, directions: Array, tolerance: float, work_limit: int
) -> Reach:
    sweep, count = _Sweep(body, symmetries, points, work_limit), len(directions)
    upper, attained = np.full(count, math.inf), np.full(count, -math.inf)
    witnesses: list[Pose | None] = [None] * count
    for i, direction in enumerate(directions):
        if sweep.search.empty:
            break
        length = math.hypot(*direction)
        bound, found = sweep.reach(
            direction / length, Goal(0.0, 0.999 * tolerance), min(1, 2 / (count - i + 1))
        )
        upper[i] = length * bound
        if found is not None:
            heights = sweep.placed(found) @ direction
            witnesses[i] = sweep.member(found, int(heights.argmax()))
            attained[i] = heights.max() if witnesses[i] else -math.inf
    if sweep.search.empty:
        upper[:] = math.inf
    return Reach(upper, attained, tuple(witnesses), sweep.search.empty)


class _Approach:
    """The search for a plane between the swept region and an obstacle, or for a point inside the obstacle."""

    def __init__(self, sweep: _Sweep, member: Pose, normals: Array, offsets: Array) -> None:
        lengths = np.linalg.norm(normals, axis=1)
        self.sweep, self.normals, self.offsets = sweep, normals / lengths[:, None], offsets / lengths
        self._given = normals, offsets
        self.collision: Pose | None = None
        self._closest = np.full(len(sweep.centred), math.inf)
        self._heights = np.empty((0, len(normals)))
        self._observe(member)

    def _observe(self, base_pose: Pose) -> Array:
        """Record how far each point is above each face at a base pose, and any point that is below all."""
        heights = self.sweep.placed(base_pose) @ self.normals.T - self.offsets
        outside = heights.max(axis=1)
        self._closest = np.minimum(self._closest, outside)
        self._heights = np.vstack([self._heights, heights[[outside.argmin(), *heights.argmin(axis=0)]]])
        member = self.sweep.member(base_pose, int(outside.argmin())) if outside.min() <= 0 else None
        if member is not None:
            placed, (normals, offsets) = self.sweep.points @ member[0].T + member[1], self._given
            if (placed @ normals.T <= offsets).all(axis=1).any():
                self.collision = member
        return heights

    def separated(self) -> bool:
        """Whether the object is wholly in front of some weighted mean of the obstacle's faces."""
        precision = 0.3
        for _ in range(_PLANE_LIMIT):
            weights, gap = _widest_gap(self._heights)
            normal, offset = weights @ self.normals, float(weights @ self.offsets)
            length = math.hypot(*normal)
            if self.collision is not None or gap <= 0 or length < 1e-2 or self.sweep.search.work_left <= 0:
                break
            limit = -(offset + 1e-9 * (1 + float(weights @ np.abs(self.offsets)))) / length
            goal = Goal(0.0, max(1e-8, precision * gap / length), limit)
            upper, found = self.sweep.reach(-normal / length, goal, share=0.3)
            if upper <= limit:
                return not self.sweep.search.empty
            if found is not None:
                heights = self._observe(found)
                self._heights = np.vstack([self._heights, heights[(heights @ weights).argmin()]])
            precision *= 0.8
        return False

    def look_for_collision(self) -> None:
        """Search the members that put a point in the obstacle, for one point after another, nearest first."""
        search = self.sweep.search
        for index in self._closest.argsort():
            if self.collision is not None or search.work_left <= 0:
                break
            point = self.sweep.centred[index]
            inside = self.sweep.body.behind_planes(point, self.normals, self.offsets)
            objective = Objective(NO_REFERENCES, point[None], (0.0, 0.0, -1.0), 0.0)
            found = search.maximize(objective, Goal(0.0, math.inf), 0.2, inside).witness
            if found is not None:
                self._observe(found)


def _widest_gap(heights: Array) -> tuple[Array, float]:
    """Weights on the faces, summing to 1, under which the lowest row of `heights` is high, and its height."""
    faces = heights.shape[1]
    weights = np.eye(faces)[heights.min(axis=0).argmax()]
    if faces > 1 and (heights @ weights).min() <= 0:
        rows = np.column_stack([-heights, np.ones(len(heights))])
        game = linprog([0] * faces + [-1], rows, np.zeros(len(rows)), [[1] * faces + [0]], [1])
        if game.success:
            weights = np.maximum(game.x[:faces], 0)
    return weights, float((heights @ weights).min())


def decide_clearance(
    body: Body, symmetries: Array, points: Array, obstacle: tuple[Array, Array], work_limit: int
) -> Answer:
    # Farkas' lemma: the obstacle is empty when a weighted sum of its faces reads 0 <= -1.
    if nnls(np.column_stack(obstacle).T, np.array([0.0, 0.0, 0.0, -1.0]))[1] < 1e-9:
        raise ValueError(
            "the obstacle holds no point. Its normals must point out of it: normal · x <= offset inside"
        )
    sweep = _Sweep(body, symmetries, points, work_limit)
    member = sweep.search.member
    if member is None or not body.base.holds(member):
        return Answer(Verdict.UNDECIDED)
    approach = _Approach(sweep, member, *obstacle)
    if approach.separated():
        return Answer(Verdict.HOLDS)
    approach.look_for_collision()
    return Answer(Verdict.UNDECIDED if approach.collision is None else Verdict.FAILS, approach.collision)
