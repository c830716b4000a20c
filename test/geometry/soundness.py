"""One problem's certified answers, held against members that were found independently."""

from dataclasses import dataclass

import numpy as np
from independent_members import angles_to, extreme_members, slacks

from purse_ros.geometry import Bounds, Verdict


@dataclass(frozen=True)
class Audit:
    faults: list
    bounds: Bounds
    members: int
    closeness: float
    """The independent members' largest angle as a share of the tightest bound: how hard they press on it."""


def composed(poses, transforms):
    """(N, S, 3, 3) and (N, S, 3): each pose times each transform."""
    rotations = np.einsum("nij,sjk->nsik", poses[0], transforms[:, :3, :3])
    return rotations, np.einsum("nij,sj->nsi", poses[0], transforms[:, :3, 3]) + poses[1][:, None]


def audit(problem, seed):
    rng = np.random.default_rng(seed)
    purse, (rotation, translation) = problem.purse, problem.estimate
    points = purse.points[:6] + np.ptp(purse.points, axis=0).max() * rng.normal(size=(1, 3)) / 3
    direction = rng.normal(size=3)

    def moves(point, *poses):
        rotations, translations = composed(poses, purse.symmetries)
        return (rotations - rotation) @ point + translations - translation

    def errors(*poses):
        angles = angles_to(rotation, composed(poses, purse.symmetries)[0])
        return angles, np.linalg.norm(moves(np.zeros(3), *poses), axis=-1)

    def offsets(*poses):
        """Of a grasp point, along the object's x axis."""
        return np.abs(moves(points[0], *poses) @ rotation[:, 0]).min(axis=1)

    def height(rotations, translations):
        return (direction @ rotations @ points.T).max(axis=-1) + translations @ direction

    scores = (
        lambda *poses: errors(*poses)[0].min(axis=1),
        lambda *poses: errors(*poses)[1].min(axis=1),
        height,
        offsets,
    )
    base = extreme_members(problem, scores, rng)
    rotations, translations = composed(base, np.linalg.inv(purse.symmetries))
    members = rotations.reshape(-1, 3, 3), translations.reshape(-1, 3)
    angles, distances = errors(*members)

    faults = []

    def require(condition, fault):
        if not np.all(condition):
            faults.append(fault)

    def check_witness(witness):
        if witness is not None:
            rotations, translations = composed((witness[0][None], witness[1][None]), purse.symmetries)
            inside = (slacks(purse, rotations[0], translations[0]) >= 0).all(axis=1)
            require(inside.any(), "a witness is not a member")

    # Cut short, then so tight that no slack can hide an error, then with the defaults.
    tightest = np.pi
    for options in ({"work_limit": int(rng.integers(200))}, {"tolerance": 1e-4, "work_limit": 4000}, {}):
        bounds = purse.bounds(rotation, translation, **options)
        reach = purse.reach(points, [direction], **options)
        tightest = min(tightest, bounds.rotation)
        inside = np.linalg.norm(moves(purse.center, *members), axis=-1) <= bounds.center_translation
        covered = (inside & (angles <= bounds.rotation) & (distances <= bounds.translation)).any(axis=1)
        require(covered, "a member is outside the radii")
        require(
            (bounds.box_min <= members[1]) & (members[1] <= bounds.box_max), "a member is outside the box"
        )
        require(height(*members) <= reach.upper[0], "a member reaches too far")
        require(not (bounds.empty or reach.empty) or len(angles) == 0, "a set with members is called empty")
        require(bounds.rotation_attained <= bounds.rotation, "the attained angle is above its bound")
        require(bounds.translation_attained <= bounds.translation, "the attained distance is above its bound")
        require(reach.attained <= reach.upper, "the attained reach is above its bound")
        for witness in (bounds.rotation_witness, bounds.translation_witness, *reach.witnesses):
            check_witness(witness)

    if len(angles) > 0:
        # Limits and a wall that the most extreme member only just breaks.
        limits = 0.999 * angles.min(axis=1).max(), np.inf
        grasp = {"point": points[0], "max_offsets": (0.999 * offsets(*members).max(), np.inf, np.inf)}
        wall = [-direction], [1e-6 - height(*members).max()]
        for answer in (
            purse.within(rotation, translation, *limits, work_limit=1000),
            purse.within(rotation, translation, np.inf, np.inf, 1000, **grasp),
            purse.clear_of(points, *wall, work_limit=1000),
        ):
            require(answer.verdict is not Verdict.HOLDS, "a statement that a member breaks is said to hold")
            check_witness(answer.witness)
    closeness = angles.min(axis=1).max() / tightest if len(angles) else np.nan
    return Audit(faults, bounds, len(base[0]), closeness)
