"""The talk's semidefinite relaxation: a slow, loose and independent check on `Purse.bounds`.

It needs CVXPY. Membership is a list of quadratic constraints on p = (1, vec R, m), and the first-order
relaxation replaces p pᵀ by any positive semidefinite matrix. Its results are only as exact as the solver.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from purse_ros.geometry.poses import Array, checked_pose
from purse_ros.geometry.purse import Purse

try:
    import cvxpy
except ImportError as error:
    raise ImportError("the semidefinite relaxation needs CVXPY: pip install cvxpy") from error

# Linear functions of p are rows of length 13. To keep the solver well scaled, the centroid is measured from
# the given pose: sideways in object sizes, and along the line of sight as a share of the distance. A smaller
# cut is its own unit.
_ONE = np.eye(13)[0]
_ROTATION = np.eye(13)[1:10].reshape(3, 3, 13)
_CENTROID = np.eye(13)[10:]


@dataclass(frozen=True)
class RelaxedBounds:
    """Radii of the base set around a pose. If `empty`, the relaxation is infeasible and they say nothing."""

    rotation: float
    translation: float
    empty: bool


def relaxed_bounds(purse: Purse, rotation: ArrayLike, translation: ArrayLike) -> RelaxedBounds:
    """Upper bounds on the worst-case errors of a pose. A solver that fails is a RuntimeError."""
    rotation, translation = checked_pose(rotation, translation)
    centroid = purse.points.mean(axis=0)
    size = float(np.linalg.norm(purse.points - centroid, axis=1).max())
    home = rotation @ centroid + translation

    steps = np.eye(3)
    if home[2] > size:
        steps[:, 2] = home / size
    if purse.cut is not None and 0 < purse.cut.distance < size:
        steps = purse.cut.distance / size * np.eye(3)

    def placed(point: Array) -> Array:
        """R point + t, in object sizes."""
        return ((point - centroid) @ _ROTATION + np.outer(home, _ONE)) / size + steps @ _CENTROID

    equalities = np.array(_rotation_equalities())
    inequalities = np.array(_membership_inequalities(purse, [placed(point) for point in purse.points], size))
    moments = cvxpy.Variable((13, 13), PSD=True)
    flat = cvxpy.vec(moments, order="C")
    inequalities /= np.linalg.norm(inequalities, axis=(1, 2), keepdims=True)
    constraints = [
        moments[0, 0] == 1,
        equalities.reshape(-1, 169) @ flat == 0,
        inequalities.reshape(-1, 169) @ flat >= 0,
    ]

    def maximum(form: Array) -> float:
        scale = float(np.linalg.norm(form))
        problem = cvxpy.Problem(cvxpy.Maximize(form.ravel() / scale @ flat), constraints)
        # Clarabel is the more exact, but can stall on a set that is empty or unbounded.
        for solver in (cvxpy.CLARABEL, cvxpy.SCS):
            with suppress(cvxpy.SolverError):
                problem.solve(solver=solver)
                if problem.status not in (cvxpy.USER_LIMIT, cvxpy.INFEASIBLE_INACCURATE):
                    return scale * float(np.asarray(problem.value))
        raise RuntimeError("neither Clarabel nor SCS could solve the relaxation of this set")

    least_trace = -maximum(-np.outer(_ONE, np.tensordot(rotation, _ROTATION)))
    if least_trace == math.inf:
        return RelaxedBounds(math.pi, math.inf, True)
    move = placed(np.zeros(3)) - np.outer(translation, _ONE) / size
    angle = math.acos(min(1.0, max(-1.0, (least_trace - 1) / 2)))
    return RelaxedBounds(angle, size * math.sqrt(max(0.0, maximum(move.T @ move))), False)


def _rotation_equalities() -> list[Array]:
    """Quadratic forms that vanish on SO(3): orthonormal rows and columns, and right-handedness."""
    forms = []
    for i, j in combinations_with_replacement(range(3), 2):
        expected = (i == j) * np.outer(_ONE, _ONE)
        forms.append(_ROTATION[i].T @ _ROTATION[j] - expected)
        if (i, j) != (2, 2):  # The last would repeat the others.
            forms.append(_ROTATION[:, i].T @ _ROTATION[:, j] - expected)
    for i, j in np.ndindex(3, 3):
        minor = np.roll(_ROTATION, (-i - 1, -j - 1), axis=(0, 1))
        cofactor = np.outer(minor[0, 0], minor[1, 1]) - np.outer(minor[0, 1], minor[1, 0])
        forms.append(cofactor - np.outer(_ONE, _ROTATION[i, j]))
    return forms


def _membership_inequalities(purse: Purse, keypoints: list[Array], size: float) -> list[Array]:
    """Quadratic forms that are not negative at members, given the keypoints as linear functions of p."""
    forms = []
    for keypoint, center, shape in zip(keypoints, purse.centers, purse.shapes, strict=True):
        pixel, depth = purse.camera_matrix[:2] @ keypoint, keypoint[2]
        miss = pixel - np.outer(center, depth)
        forms += [np.outer(depth, depth) - miss.T @ np.linalg.solve(shape, miss), np.outer(_ONE, depth)]
    cut = purse.cut
    if cut is not None and cut.angle < math.pi:
        trace = np.tensordot(cut.rotation, _ROTATION)
        forms.append(np.outer(_ONE, trace - (1 + 2 * math.cos(cut.angle)) * _ONE))
    if cut is not None:
        centroid = purse.points.mean(axis=0)
        move = np.mean(keypoints, axis=0) - np.outer(cut.pose.apply(centroid), _ONE) / size
        sight = cut.line_of_sight(centroid)
        for part, radius in ((move, cut.distance), (move - np.outer(sight, sight @ move), cut.across)):
            if radius < math.inf:
                forms.append((radius / size) ** 2 * np.outer(_ONE, _ONE) - part.T @ part)
    return forms
