"""Extreme members of a set, found with PoseLib and SciPy and none of the library's own geometry."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from purse_ros.benchmark.yardstick import p3p_poses


def angles_to(rotation, rotations):
    chords = np.linalg.norm(rotations - rotation, axis=(-1, -2)) / np.sqrt(8)
    return 2 * np.arcsin(np.minimum(chords, 1))


def slacks(purse, rotations, translations):
    """(N, constraints): all at least 0 for a pose in the base set, straight from the definition."""
    seen = np.einsum("nij,kj->nki", rotations, purse.points) + translations[:, None]
    misses = (seen @ purse.camera_matrix.T)[..., :2] / seen[..., 2:] - purse.centers
    squared = ((misses[..., None, :] @ np.linalg.inv(purse.shapes))[..., 0, :] * misses).sum(axis=-1)
    columns = [1 - np.sqrt(squared), seen[..., 2].min(axis=1)]
    if purse.cut is not None:
        cut = purse.cut
        moves = seen.mean(axis=1) - cut.rotation @ purse.points.mean(axis=0) - cut.translation
        columns.append(1 - angles_to(cut.rotation, rotations) / cut.angle)
        columns.append(1 - np.linalg.norm(moves, axis=1) / cut.distance)
        place = cut.rotation @ purse.points.mean(axis=0) + cut.translation
        aside = np.linalg.norm(np.cross(seen.mean(axis=1), place), axis=1) / np.linalg.norm(place)
        columns.append(1 - aside / cut.across)
    return np.column_stack(columns)


def members_among(purse, rotations, translations):
    inside = (slacks(purse, rotations, translations) >= 0).all(axis=1)
    inside &= np.abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max(axis=(1, 2)) < 1e-12
    return rotations[inside], translations[inside]


def pushed(purse, start, score):
    """The pose at which SLSQP, from `start`, maximises `score` inside the base set. It may end outside."""
    centroid = purse.points.mean(axis=0)
    middle = start[0] @ centroid + start[1]
    step = min(0.3, np.sqrt(np.median(purse.shapes[:, 0, 0])) / 50)
    nudges, known = 1e-6 * np.vstack([np.zeros(6), np.eye(6)]), {}

    def poses(x):
        rotations = Rotation.from_rotvec(step * x[:, :3]).as_matrix() @ start[0]
        moved = middle * (1 + step * x[:, 5:]) + 0.1 * step * middle[2] * x[:, 3:] * (1, 1, 0)
        return rotations, moved - rotations @ centroid

    def table(x):
        """The score and the slacks at x, then their derivatives."""
        if x.tobytes() not in known:
            batch = poses(x + nudges)
            values = np.column_stack([-score(*batch), slacks(purse, *batch) - 1e-5])
            known[x.tobytes()] = values[0], np.ascontiguousarray((values[1:] - values[0]).T / 1e-6)
        return known[x.tobytes()]

    unit = max(np.linalg.norm(table(np.zeros(6))[1][0]), 1e-12)
    result = minimize(
        lambda x: (table(x)[0][0] / unit, table(x)[1][0] / unit),
        np.zeros(6),
        jac=True,
        method="SLSQP",
        bounds=[(-30, 30)] * 6,
        constraints={"type": "ineq", "fun": lambda x: table(x)[0][1:], "jac": lambda x: table(x)[1][1:]},
        options={"maxiter": 25, "ftol": 1e-6},
    )
    return poses(result.x[None])


def extreme_members(problem, scores, rng):
    """Poses of the base set: P3P in and on the ellipses, then the best for each score pushed to a maximum."""
    purse, truth = problem.purse, (problem.truth[0][None], problem.truth[1][None])
    candidates = [p3p_poses(purse, 150, rng, on_edges) for on_edges in (True, False)]
    # P3P seldom finds the long way round a near-collinear object, so spin the truth about its long axis too.
    centroid = purse.points.mean(axis=0)
    axis = np.linalg.svd(purse.points - centroid, full_matrices=False)[2][0]
    spun = truth[0] @ Rotation.from_rotvec(np.outer(rng.uniform(-np.pi, np.pi, 30), axis)).as_matrix()
    candidates.append((spun, truth[1] + (truth[0] - spun) @ centroid))
    batches = [members_among(purse, *(np.concatenate(parts) for parts in zip(*candidates, strict=True)))]
    starts = [np.concatenate(parts) for parts in zip(batches[0], truth, strict=True)]
    for score in scores:
        best = score(*starts)[:-1].argmax() if len(starts[0]) > 1 else 0
        batches.append(pushed(purse, (starts[0][best], starts[1][best]), score))
    return members_among(purse, *(np.concatenate(parts) for parts in zip(*batches, truth, strict=True)))
