"""Certified radii around a pose, modulo symmetry, and the question of whether they are within limits."""

import math

import numpy as np

from purse_ros.geometry.answers import Answer, Bounds, Verdict
from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.solver.body import Body
from purse_ros.geometry.solver.branching import Goal
from purse_ros.geometry.solver.farthest import farthest
from purse_ros.geometry.solver.search import NO_POINTS, NO_REFERENCES, Search
from purse_ros.geometry.symmetry import errors_modulo, errors_of_copies, orbit_of

_GROUP_WITHIN = 0.1
"""A list of symmetries farther than this angle from a group is not used to tighten bounds."""

_REACH_SHARE = 0.6
"""The share of the tolerance that each reach may use. The rest is for the directions between reaches."""

_DISTANCE_RESOLUTION = 1e-9
_CAMERA_AXES, _UNKNOWN_REACHES = np.eye(3), np.full((2, 3), math.inf)


class _Radii:
    """The two radii around one pose. Each call to `certify` tightens them."""

    def __init__(self, body: Body, symmetries: Array, pose: Pose, work_limit: int) -> None:
        self.body, self.orbit, self.pose = body, orbit_of(symmetries), pose
        self.search = Search(body, pose[0], work_limit)
        self.angle, self.distance = math.pi, math.inf
        self.angle_witness: Pose | None = None
        self.distance_witness: Pose | None = None
        self._attained = 0.0
        self._references, self._origins = NO_REFERENCES, NO_POINTS
        self._axes, self._reaches = _CAMERA_AXES, _UNKNOWN_REACHES

    def certify(self, angle_tolerance: float, distance_tolerance: float) -> None:
        folded = self._certify_angle(angle_tolerance)
        if not self.search.empty:
            self._certify_distance(distance_tolerance, folded)

    def _certify_angle(self, tolerance: float) -> bool:
        """Bound the angle, and say whether that took any symmetry but the identity."""
        search, orbit = self.search, self.orbit
        self._references = NO_REFERENCES
        maximum = search.angle_from_anchor(tolerance, share=0.5)
        self.angle, self.angle_witness = maximum.upper, maximum.witness
        if 2 * maximum.upper < orbit.least_angle or orbit.defect[0] > _GROUP_WITHIN:
            return False
        references = self.pose[0] @ orbit.symmetries[:, :3, :3]
        maximum = search.angle_from_nearest(references, tolerance / 2, share=0.5)
        self.angle_witness = maximum.witness
        if maximum.upper + orbit.defect[0] >= self.angle:
            return False
        self.angle = maximum.upper + orbit.defect[0]
        if orbit.origin_spread > 0:
            self._references = references.reshape(-1, 9)
        return True

    def _certify_distance(self, tolerance: float, folded: bool) -> None:
        """Bound the distance of the origin, for the same copy of each member that the angle is for."""
        self._origins = self.body.centred(self.orbit.origins[: max(1, len(self._references))])
        self._note(self.search.member)
        self._axes = self.body.sight_axes(self.search.member)
        defect = self.orbit.defect[1] if folded else 0.0

        def good_enough() -> float:
            return max((1 + tolerance) * self._attained - defect, (1 + 0.8 * tolerance) * self._attained)

        def reach(direction: Array, enough: float = -math.inf, share: float = 0.2) -> float:
            relative = _REACH_SHARE * tolerance
            goal = Goal(relative, max(relative * min(self._attained, cap), _DISTANCE_RESOLUTION), enough)
            offset = -float(direction @ self.pose[1]) + 1e-13 * math.hypot(*self.pose[1])
            maximum = self.search.reach(self._origins, direction, goal, share, offset, self._references)
            self._note(maximum.witness)
            return maximum.upper

        # The set is a needle along the line of sight. Its ends need precision, and its sides seldom do.
        cap, (across, down, along) = math.inf, self._axes
        far = reach(along, share=0.4)
        if (
            far == math.inf
        ):  # The witness is then arbitrarily far away, and is no scale for the other reaches.
            cap = self.body.constraints.span / tolerance
        near = reach(-along, 0.75 * far if far < math.inf else -math.inf, share=0.4)
        narrow = math.sqrt(max(0.0, good_enough() ** 2 - max(far, near, 0.0) ** 2) / 2)
        sides = [reach(side, narrow) for side in (across, down, -across, -down)]
        self._reaches = np.array([[sides[0], sides[1], far], [sides[2], sides[3], near]])

        self.distance = self._distance_from_cut() if len(self._origins) == 1 else math.inf
        if np.isfinite(self._reaches).all():

            def done(bound: float) -> bool:
                hopeless = self.search.work_left <= 0 or self.search.member is None
                return hopeless or min(bound, self.distance) <= good_enough() + 2 * _DISTANCE_RESOLUTION

            self.distance = min(self.distance, farthest(self._axes, self._reaches, reach, done))
        self.distance += defect

    def _note(self, member: Pose | None) -> None:
        """Keep a member if it is the farthest yet."""
        if member is None:
            return
        if len(self._origins) == 1:
            distance = math.dist(member[1], self.pose[1])
        else:
            distance = float(errors_modulo(member.at(None), self.pose, self.orbit.symmetries)[1][0])
        if distance >= self._attained:
            self._attained, self.distance_witness = distance, member

    def _distance_from_cut(self) -> float:
        """The origin is at m - R c, where the cut limits m, and the search has limited R."""
        constraints, centroid = self.body.constraints, self.body.base.centroid
        shift = math.dist(self.pose[0] @ centroid + self.pose[1], constraints.ball_center)
        swing = 2 * math.sin(self.search.spread / 2) * math.hypot(*centroid)
        return (constraints.ball_radius + shift + swing) * (1 + 1e-12) + 1e-12 * math.hypot(*self.pose[1])

    def box(self) -> tuple[Array, Array]:
        """The corners of a box around the origins of all members, whichever symmetry they are members by."""
        reaches, spread = self._reaches, self.orbit.origin_spread * (1 + 1e-12)
        padding = spread if len(self._origins) == 1 else 2 * spread
        if padding > 0.05 * self.distance:
            origins, goal = self.body.centred(self.orbit.origins), Goal(0.0, 0.1 * spread)
            uppers = [
                self.search.reach(origins, axis, goal, 0.15).upper for axis in (*self._axes, *-self._axes)
            ]
            reaches, padding = np.reshape(uppers, (2, 3)) - np.outer((1, -1), self._axes @ self.pose[1]), 0.0
        ends = reaches.T.tolist()
        padding += 1e-12 * math.hypot(*self.pose[1])
        low, high = (
            [_reach_along(column, ends) for column in axes.T.tolist()] for axes in (-self._axes, self._axes)
        )
        return self.pose[1] - padding - low, self.pose[1] + padding + high

    def witnesses(self) -> list[Pose | None]:
        """The rotation's witness and the translation's, or None for one that is not a member."""
        angle_witness = self.angle_witness or self.search.member
        if angle_witness is None or self.distance_witness is None:
            return [None, None]
        both = [angle_witness, self.distance_witness]
        ratios = self.body.base.ratios(*Pose.stack(both))
        return [witness if ratio <= 1 else None for witness, ratio in zip(both, ratios, strict=True)]


def _reach_along(coordinates: list[float], ends: list[list[float]]) -> float:
    """The reach along a sum of axes is at most the same sum of the reaches along or against each."""
    terms = [abs(part) * pair[part < 0] for part, pair in zip(coordinates, ends, strict=True) if part != 0]
    return sum(term + 1e-12 * abs(term) for term in terms)


def certified_bounds(body: Body, symmetries: Array, pose: Pose, tolerance: float, work_limit: int) -> Bounds:
    radii = _Radii(body, symmetries, pose, work_limit)
    radii.certify(tolerance, tolerance)
    box = None if radii.search.empty else radii.box()
    if box is None or radii.search.empty:
        everywhere = np.full(3, math.inf)
        return Bounds(math.pi, math.inf, 0.0, 0.0, None, None, True, -everywhere, everywhere)
    turned, moved = radii.witnesses()
    angles, distances = errors_of_copies(Pose.stack([turned or pose, moved or pose]), pose, symmetries)
    # The translation's witness is measured by the nearest of its copies that the rotation bound admits.
    admitted = distances[1][angles[1] <= radii.angle]
    attained = float(angles[0].min()) if turned else 0.0, float(admitted.min()) if moved else 0.0
    return Bounds(radii.angle, radii.distance, *attained, turned, moved, False, *box)


def decide_within(
    body: Body, symmetries: Array, pose: Pose, limits: tuple[float, float], work_limit: int
) -> Answer:
    """Tighten whichever radius is over its limit, until both are under or a witness is outside."""
    radii, (max_angle, max_distance) = _Radii(body, symmetries, pose, work_limit), limits
    angle_tolerance = distance_tolerance = 0.1
    while min(angle_tolerance, distance_tolerance) > 1e-6:
        radii.certify(angle_tolerance, distance_tolerance)
        members = [witness for witness in radii.witnesses() if witness is not None]
        if not members:
            break
        for member in members:
            angles, distances = errors_of_copies(member, pose, symmetries)
            if ((angles > max_angle) | (distances > max_distance)).all():
                return Answer(Verdict.FAILS, member)
        if radii.angle <= max_angle and radii.distance <= max_distance:
            return Answer(Verdict.HOLDS)
        if radii.search.work_left <= 0:
            break
        angle_tolerance /= 6 if radii.angle > max_angle else 1
        distance_tolerance /= 6 if radii.distance > max_distance else 1
    return Answer(Verdict.UNDECIDED)
