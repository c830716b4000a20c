"""An envelope, held against members that were found independently and pushed towards its faces."""

import numpy as np
from independent_members import extreme_members
from scipy.spatial import ConvexHull
from soundness import composed

from purse_ros.geometry import Pose
from purse_ros.geometry.envelope import certified_envelope


def protrusion(envelope, points, poses):
    """How far outside the envelope any of the poses puts any of the points. Negative if none does."""
    planes, placed = ConvexHull(envelope.vertices).equations, Pose(*poses).apply(points).reshape(-1, 3)
    return max((placed @ plane[:3]).max() + plane[3] for plane in planes)


def audit_envelope(problem, seed):
    """The envelope of a random polytope and its worst `protrusion`; None with no member or no envelope."""
    rng, purse, truth = np.random.default_rng(seed), problem.purse, Pose(*problem.truth)
    hull = purse.center + np.ptp(purse.points, axis=0).max() * rng.uniform(-0.6, 0.6, (12, 3))
    if not purse.contains(*truth.at(None))[0] or not (envelope := certified_envelope(purse, hull, truth)):
        return None
    inverses = np.linalg.inv(purse.symmetries)
    points = Pose.from_matrix(inverses).apply(hull).reshape(-1, 3)
    heights = [
        lambda rotations, places, normal=normal: (
            (normal @ rotations @ points.T).max(axis=-1) + places @ normal
        )
        for normal in rng.choice(ConvexHull(envelope.vertices).equations[:, :3], 3)
    ]
    return envelope, protrusion(envelope, hull, composed(extreme_members(problem, heights, rng), inverses))
