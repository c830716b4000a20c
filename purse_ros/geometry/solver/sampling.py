"""Uniform samples of a base set: rejection sampling from a cover that is refined for as long as that pays."""

import math

import numpy as np
from numpy.typing import NDArray

from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.solver.body import Body
from purse_ros.geometry.solver.branching import Goal
from purse_ros.geometry.solver.cells import CELL_COLUMNS
from purse_ros.geometry.solver.constraints import INSIDE_BY, Constraints
from purse_ros.geometry.solver.cover import PIECE_COLUMNS, SIDES, VOLUME, draw, refine
from purse_ros.geometry.solver.search import Search
from purse_ros.geometry.solver.simplex import new_tableau
from purse_ros.geometry.solver.walk import spread_members

_TRIALS_PER_SPLIT = 100
"""About how many trials take as long as halving one piece and refitting the halves."""

_SPLIT_LIMIT = 1 << 15
_TRIALS_PER_MEMBER_LIMIT = 2000
_LEAST_TRIAL_LIMIT = 1 << 20


class _Cover:
    def __init__(self, search: Search, constraints: Constraints, axes: Array) -> None:
        self._arguments = constraints, axes, search.frames
        self._tableau, self.splits = new_tableau(), len(search.roots)
        self._pieces = np.zeros((self.splits, PIECE_COLUMNS))
        self._pieces[:, :CELL_COLUMNS] = search.roots
        self._pieces[:, SIDES + 9 :: 10] = math.inf
        self._heap = np.empty(0, dtype=np.int64)
        self.volume = math.inf

    def refine(self, splits: int, fits: int) -> None:
        """Halve pieces until `splits` have been made in all, refitting `fits` slabs of each half."""
        pieces, heap = np.empty((splits + 1, PIECE_COLUMNS)), np.empty(splits, dtype=np.int64)
        pieces[: self.splits], heap[: len(self._heap)] = self._pieces[: self.splits], self._heap
        size = len(self._heap)
        if self.volume > 0:
            size = refine(self._tableau, *self._arguments, pieces, heap, size, self.splits, splits, fits)
        self._pieces, self._heap, self.splits = pieces, heap[:size], splits
        self.volume = float(pieces[self._heap, VOLUME].sum())

    def draw(self, trials: int, rng: np.random.Generator) -> Array:
        """The members (N, 12) among `trials` poses that are uniform over the cover."""
        shares = rng.multinomial(trials, self._pieces[self._heap, VOLUME] / self.volume)
        seed, members = int(rng.integers(1 << 63)), np.empty((trials // 8 + 16, 12))
        while (count := draw(*self._arguments, self._pieces, self._heap, shares, seed, members)) > len(
            members
        ):
            members = np.empty((count, 12))
        return members[:count]


def sample_uniformly(body: Body, count: int, rng: np.random.Generator, work_limit: int) -> Pose:
    search = Search.located(body, work_limit) if count > 0 else None
    if search is None or search.empty:
        return body.poses(np.empty((0, 12)))
    constraints = body.constraints if body.constraints.depth < math.inf else _of_finite_depth(search)
    rows = _rejection_sample(_Cover(search, constraints, body.sight_axes(search.member)), count, rng)
    rotations, translations = body.poses(rows.take(rng.permutation(len(rows))[:count], axis=0))
    if len(rows) == 0 and search.member is not None and body.base.holds(search.member):
        rotations, translations = search.member.at(None)
    if len(rotations) in (0, count):
        return Pose(rotations, translations)

    def inside(rotations: Array, centroids: Array) -> NDArray[np.bool_]:
        ratios = body.base.ratios(rotations, centroids - rotations @ body.base.centroid)
        return (ratios <= 1 - INSIDE_BY) & (centroids[:, 2] <= constraints.depth)

    seeds = Pose(rotations, translations + rotations @ body.base.centroid)
    rotations, centroids = spread_members(seeds, count, inside, constraints.span, rng)
    return Pose(rotations, centroids - rotations @ body.base.centroid)


def _of_finite_depth(search: Search) -> Constraints:
    """End an unbounded set where the object would span one pixel, or at twice its nearest member's depth."""
    body, centroid, forwards = search.body, np.zeros((1, 3)), np.array([[0.0, 0.0, 1.0]])
    nearest = search.reach(centroid, -forwards[0], Goal(0.3, 0.0), share=0.5)
    depth = 2 * body.constraints.span * float(body.base.camera_matrix[0, 0])
    if nearest.witness is not None:
        depth = max(depth, -2 * nearest.attained)
    return body.behind_planes(centroid[0], forwards, np.array([depth]))._replace(depth=depth)


def _rejection_sample(cover: _Cover, count: int, rng: np.random.Generator) -> Array:
    """At least `count` independent uniform members, or as many as the limits on work allow.

    How the work goes on depends only on how many members were found, never on where, so all of them count.
    """
    found, members, exposure = [np.empty((0, 12))], 0, 0.0
    trials_left = max(_LEAST_TRIAL_LIMIT, _TRIALS_PER_MEMBER_LIMIT * count)
    # Refitting is most of a split's cost, and pieces that are small already gain little from it.
    cover.refine(min(_SPLIT_LIMIT // 8, int(3.5 * math.sqrt(count)) + 16), fits=1)
    cover.refine(4 * cover.splits, fits=0)
    while members < count and cover.volume > 0:
        # members / exposure estimates the set's volume, and so the trials that the rest would take.
        missing, doubling = count - members, _TRIALS_PER_SPLIT * cover.splits
        needed = (missing + 2 * math.sqrt(missing)) * cover.volume * exposure / max(members, 1)
        refinable = cover.splits < _SPLIT_LIMIT
        if refinable and (needed > 2 * doubling or cover.volume == math.inf):
            cover.refine(min(_SPLIT_LIMIT, 2 * cover.splits), fits=1)
            needed = 0
        elif cover.volume == math.inf or trials_left <= 0:
            break
        if 0 < cover.volume < math.inf:
            trials = int(min(needed or doubling / 8, 1 << 18)) + 64
            found.append(cover.draw(trials, rng))
            members, exposure = members + len(found[-1]), exposure + trials / cover.volume
            trials_left -= 0 if refinable else trials
    return np.vstack(found)
