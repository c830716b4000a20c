"""Certified radii around a pose, modulo symmetry, and the question of whether they are within limits."""

import math

import numpy as np

from purse_ros.geometry.answers import Answer, Bounds, Verdict
from purse_ros.geometry.poses import ORIGIN, Array, Pose
from purse_ros.geometry.solver.body import Body
from purse_ros.geometry.solver.deviations import Shift, Turn
from purse_ros.geometry.symmetry import errors_of_copies
from purse_ros.geometry.tolerance import Tolerance


def certified_bounds(body: Body, symmetries: Array, pose: Pose, tolerance: float, work_limit: int) -> Bounds:
    turn = Turn(body, symmetries, pose, work_limit)
    origin, center = Shift(turn, ORIGIN), Shift(turn, body.base.centroid)
    turn.certify(tolerance)
    if not turn.search.empty:
        origin.certify(tolerance)
    box = None if turn.search.empty else origin.box()
    if not turn.search.empty:
        center.certify(tolerance, origin.witness)
    if box is None or turn.search.empty:
        everywhere = np.full(3, math.inf)
        return Bounds(math.pi, math.inf, 0.0, 0.0, None, None, True, -everywhere, everywhere, math.inf)
    turned, moved = _members(body, [turn.witness or turn.search.member, origin.witness])
    angles, distances = errors_of_copies(Pose.stack([turned or pose, moved or pose]), pose, symmetries)
    # The translation's witness is measured by the nearest of its copies that the rotation bound admits.
    admitted = distances[1][angles[1] <= turn.angle]
    attained = float(angles[0].min()) if turned else 0.0, float(admitted.min()) if moved else 0.0
    return Bounds(turn.angle, origin.distance, *attained, turned, moved, False, *box, center.distance)


def decide_within(body: Body, symmetries: Array, pose: Pose, limits: Tolerance, work_limit: int) -> Answer:
    """Tighten whichever bound is over its limit, until all are under or a witness is outside."""
    turn = Turn(body, symmetries, pose, work_limit)
    shift, axes = Shift(turn, limits.point), (pose.rotation @ limits.axes).T
    walls = [
        (side * axis, limit)
        for axis, limit in zip(axes, limits.offsets.tolist(), strict=True)
        for side in (1, -1)
        if limit < math.inf
    ]
    tolerances = np.full(3, 0.1)  # of the angle, the distance and the offsets
    while tolerances.min() > 1e-6:
        turn.certify(float(tolerances[0]))
        if turn.search.empty:
            break
        shift.certify(float(tolerances[1]))
        offsets = [shift.offset(direction, limit, float(tolerances[2])) for direction, limit in walls]
        found = [turn.witness or turn.search.member, shift.witness, *(each.witness for each in offsets)]
        if not (members := list(filter(None, _members(body, found)))):
            break
        for member in members:
            if not limits.admits(pose, member, symmetries):
                return Answer(Verdict.FAILS, member)
        is_over = [
            turn.angle > limits.angle,
            shift.distance > limits.distance,
            any(each.upper > limit for each, (_, limit) in zip(offsets, walls, strict=True)),
        ]
        if not any(is_over):
            return Answer(Verdict.HOLDS)
        if turn.search.work_left <= 0:
            break
        tolerances[is_over] /= 6
    return Answer(Verdict.UNDECIDED)


def _members(body: Body, witnesses: list[Pose | None]) -> list[Pose | None]:
    """None in place of each that the definition of membership does not accept."""
    ratios = iter(body.base.ratios(*Pose.stack(filter(None, witnesses))))
    return [each if each and next(ratios) <= 1 else None for each in witnesses]
