"""How far a set's members turn from a pose, and how far they move a point of the object, modulo symmetry.

Each member is measured by one of its symmetric copies, the same for the turn and for every point.
"""

import math
from dataclasses import replace

import numpy as np

from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.solver.body import Body
from purse_ros.geometry.solver.branching import Goal
from purse_ros.geometry.solver.farthest import farthest
from purse_ros.geometry.solver.search import NO_REFERENCES, Maximum, Search
from purse_ros.geometry.symmetry import errors_modulo, orbit_of

_GROUP_WITHIN = 0.1
"""A list of symmetries farther than this angle from a group is not used to tighten bounds."""

_REACH_SHARE = 0.6
"""The share of the tolerance that each reach may use. The rest is for the directions between reaches."""

_DISTANCE_RESOLUTION = 1e-9
_CAMERA_AXES, _UNKNOWN_REACHES = np.eye(3), np.full((2, 3), math.inf)


class Turn:
    """Each call to `certify` tightens the angle."""

    def __init__(self, body: Body, symmetries: Array, pose: Pose, work_limit: int) -> None:
        self.orbit, self.pose, self.search = orbit_of(symmetries), pose, Search(body, pose[0], work_limit)
        self.angle = math.pi
        self.witness: Pose | None = None
        self.references = NO_REFERENCES  # the pose's copies, if the angle took any but the pose itself

    def certify(self, tolerance: float) -> None:
        search, orbit = self.search, self.orbit
        maximum = search.angle_from_anchor(tolerance, share=0.5)
        self.angle, self.witness, self.references = maximum.upper, maximum.witness, NO_REFERENCES
        if 2 * maximum.upper < orbit.least_angle or orbit.angle_defect > _GROUP_WITHIN:
            return
        references = self.pose[0] @ orbit.symmetries[:, :3, :3]
        maximum = search.angle_from_nearest(references, tolerance / 2, share=0.5)
        self.witness = maximum.witness
        if maximum.upper + orbit.angle_defect < self.angle:
            self.angle, self.references = maximum.upper + orbit.angle_defect, references.reshape(-1, 9)


class Shift:
    """Of one point of the object. Each call to `certify` tightens its distance, for the `turn` as it then is."""

    def __init__(self, turn: Turn, point: Array) -> None:
        self._turn, self._search, self._body = turn, turn.search, turn.search.body
        self._point, self._place = point, turn.pose.apply(point)
        self._rounding = 1e-13 * (math.hypot(*turn.pose[1]) + math.hypot(*point))
        # Where each symmetry takes the point, from the keypoints' centroid.
        self._copies = self._body.centred(turn.orbit.points(point[None])[:, 0])
        self._spread = float(np.linalg.norm(self._copies - self._copies[0], axis=1).max())
        self.distance, self._attained = math.inf, 0.0
        self.witness: Pose | None = None
        self._references, self._defect = NO_REFERENCES, 0.0
        self._axes, self._reaches = _CAMERA_AXES, _UNKNOWN_REACHES

    def certify(self, tolerance: float, hint: Pose | None = None) -> None:
        """With a `hint`, which is a far member, the cut alone may prove enough. There is then no `box`."""
        self._follow_turn()
        self._note(self._search.member)
        self._note(hint)
        self._axes = self._body.sight_axes(self._search.member)

        def good_enough() -> float:
            return max(
                (1 + tolerance) * self._attained - self._defect, (1 + 0.8 * tolerance) * self._attained
            )

        def reach(direction: Array, enough: float = -math.inf, share: float = 0.2) -> float:
            relative = _REACH_SHARE * tolerance
            goal = Goal(relative, max(relative * min(self._attained, cap), _DISTANCE_RESOLUTION), enough)
            maximum = self._reach(direction, goal, share)
            self._note(maximum.witness)
            return maximum.upper

        def done(bound: float) -> bool:
            hopeless = self._search.work_left <= 0 or self._search.member is None
            return hopeless or min(bound, by_cut) <= good_enough() + 2 * _DISTANCE_RESOLUTION

        by_cut = math.inf if len(self._references) else self._distance_from_cut()
        self.distance = by_cut + self._defect

        # The set is a needle along the line of sight. Its ends need precision, and its sides seldom do.
        cap, (across, down, along) = math.inf, self._axes
        if hint and done(by_cut):
            return
        far = reach(along, share=0.4)
        if hint and done(by_cut):
            return
        if far == math.inf:  # The witness is then arbitrarily far away, and is no scale for the rest.
            cap = self._body.constraints.span / tolerance
        near = reach(-along, 0.75 * far if far < math.inf else -math.inf, share=0.4)
        narrow = math.sqrt(max(0.0, good_enough() ** 2 - max(far, near, 0.0) ** 2) / 2)
        sides = [reach(side, narrow) for side in (across, down, -across, -down)]
        self._reaches = np.array([[sides[0], sides[1], far], [sides[2], sides[3], near]])
        if np.isfinite(self._reaches).all():
            self.distance = min(by_cut, farthest(self._axes, self._reaches, reach, done)) + self._defect

    def offset(self, direction: Array, limit: float, tolerance: float) -> Maximum:
        """The point's move along a unit direction, bounded no tighter than to `limit`. It follows `certify`."""
        goal = Goal(tolerance, max(tolerance * limit, _DISTANCE_RESOLUTION), limit - self._defect)
        maximum = self._reach(direction, goal, 0.3)
        return replace(maximum, upper=maximum.upper + self._defect)

    def box(self) -> tuple[Array, Array]:
        """The corners of a box around the point under all members, whichever symmetry they are members by."""
        reaches, spread = self._reaches, self._spread * (1 + 1e-12)
        padding = 2 * spread if len(self._references) else spread
        if padding > 0.05 * self.distance:
            goal, axes = Goal(0.0, 0.1 * spread), (*self._axes, *-self._axes)
            uppers = [self._search.reach(self._copies, axis, goal, 0.15).upper for axis in axes]
            reaches, padding = np.reshape(uppers, (2, 3)) - np.outer((1, -1), self._axes @ self._place), 0.0
        ends = reaches.T.tolist()
        padding += 10 * self._rounding
        low, high = (
            [_reach_along(column, ends) for column in axes.T.tolist()] for axes in (-self._axes, self._axes)
        )
        return self._place - padding - low, self._place + padding + high

    def _follow_turn(self) -> None:
        """A point that no symmetry moves needs no choice among the copies."""
        self._references, self._defect = NO_REFERENCES, 0.0
        if len(self._turn.references):
            self._defect = self._turn.orbit.distance_defect(self._point)
            if self._spread > _DISTANCE_RESOLUTION:
                self._references = self._turn.references
            else:
                self._defect += self._spread

    def _reach(self, direction: Array, goal: Goal, share: float) -> Maximum:
        points, offset = self._copies[: max(1, len(self._references))], -float(direction @ self._place)
        return self._search.reach(points, direction, goal, share, offset + self._rounding, self._references)

    def _note(self, member: Pose | None) -> None:
        """Keep a member if it is the farthest yet."""
        if member is None:
            return
        if len(self._references):
            symmetries = self._turn.orbit.symmetries
            distance = float(errors_modulo(member.at(None), self._turn.pose, symmetries, self._point)[1][0])
        else:
            distance = math.dist(member.apply(self._point), self._place)
        if distance >= self._attained:
            self._attained, self.witness = distance, member

    def _distance_from_cut(self) -> float:
        """The point is at m + R y, where the cut limits m, and the search has limited R."""
        constraints = self._body.constraints
        shift = math.dist(self._turn.pose.apply(self._body.base.centroid), constraints.ball_center)
        swing = 2 * math.sin(self._search.spread / 2) * math.hypot(*self._copies[0])
        rounding = 10 * self._rounding + 1e-12 * constraints.magnitude
        return (constraints.ball_radius + shift + swing) * (1 + 1e-12) + rounding


def _reach_along(coordinates: list[float], ends: list[list[float]]) -> float:
    """The reach along a sum of axes is at most the same sum of the reaches along or against each."""
    terms = [abs(part) * pair[part < 0] for part, pair in zip(coordinates, ends, strict=True) if part != 0]
    return sum(term + 1e-12 * abs(term) for term in terms)
