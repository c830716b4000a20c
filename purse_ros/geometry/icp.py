"""Aligning an object's visible surface with a depth image.

Points and normals (N,3) are in the camera's frame, and the points are measured from the object's centre.
"""

import numpy as np
from numba import njit

from purse_ros.geometry.pnp import inverse, turned
from purse_ros.geometry.solver.algebra import Vector, cross, dot, plus, scaled, times, vector_at


@njit(inline="always")
def _measured_over_expected(point: Vector, depth: np.ndarray, matrix: np.ndarray) -> float:
    """Zero where the depth is unknown, or the point is out of the picture."""
    x, y, z = point
    column = (matrix[0, 0] * x + matrix[0, 1] * y) / z + matrix[0, 2] + 0.5
    row = matrix[1, 1] * y / z + matrix[1, 2] + 0.5
    if z > 0 and 0 <= column < depth.shape[1] and 0 <= row < depth.shape[0]:
        return depth[int(row), int(column)] / z
    return 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def depth_ratios(points: np.ndarray, depth: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """For camera-frame points: the depth that is measured at each one's pixel, over its own. Zero where unknown."""
    ratios = np.empty(len(points))
    for k in range(len(points)):
        ratios[k] = _measured_over_expected(vector_at(points, k, 0), depth, matrix)
    return ratios


def best_slide(gaps: np.ndarray, tolerance: float, limit: float) -> float:
    """How far along the line of sight the surface agrees best with the measured `gaps` behind it, within ±`limit`.

    Anything may stand in front of the object, but nothing behind it can be seen. That keeps it off what hides it.
    """
    gaps = np.sort(gaps)
    if not len(slides := gaps[np.abs(gaps) <= limit]):
        return 0.0
    near, far = np.searchsorted(gaps, [slides - tolerance, slides + tolerance])
    best = (far - near - (len(gaps) - far)).argmax()
    return float(gaps[(near[best] + far[best] - 1) // 2])


@njit(cache=True, nogil=True, error_model="numpy")
def align(
    points: np.ndarray,
    normals: np.ndarray,
    start: np.ndarray,
    depth: np.ndarray,
    matrix: np.ndarray,
    prior_center: np.ndarray,
    prior_covariance: np.ndarray,
    weight: float,
    tolerances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Robust point-to-plane steps, one for each of the `tolerances`, beyond which a point has no say.

    The centre begins at `start`. The prior is about no turn and `prior_center`, and each point has the information
    `weight`. Returns the turn (3,3), the centre and their covariance (6,6).
    """
    rotation, center, prior = np.eye(3), start.copy(), inverse(prior_covariance)
    offset, covariance = np.zeros(6), prior_covariance.copy()
    for tolerance in tolerances:
        offset[3:] = center - prior_center
        information, gradient = prior.copy(), (prior * offset).sum(axis=1)
        rows = vector_at(rotation, 0, 0), vector_at(rotation, 1, 0), vector_at(rotation, 2, 0)
        for k in range(len(points)):
            arm, normal = times(rows, vector_at(points, k, 0)), times(rows, vector_at(normals, k, 0))
            point = plus((center[0], center[1], center[2]), 1.0, arm)
            # The sensor's point lies on the same ray.
            ratio = _measured_over_expected(point, depth, matrix)
            miss = scaled(1 - ratio, point)
            residual = dot(normal, miss)
            if ratio > 0 and abs(residual) < tolerance and abs(miss[2]) < 3 * tolerance:
                share = weight * (1 - (residual / tolerance) ** 2) ** 2  # Tukey's biweight
                slopes = cross(arm, normal) + normal
                for i in range(6):
                    gradient[i] += share * slopes[i] * residual
                    for j in range(6):
                        information[i, j] += share * slopes[i] * slopes[j]
        covariance = inverse(information)
        step = -(covariance * gradient).sum(axis=1)
        rotation, center = turned(rotation, step[:3]), center + step[3:]
        offset[:3] += step[:3]
    return rotation, center, covariance


def warm_up_icp() -> None:
    points, depth = np.ones((1, 3)), np.ones((2, 2), np.float32)
    depth_ratios(points, depth, np.eye(3))
    align(points, points, np.ones(3), depth, np.eye(3), np.ones(3), np.eye(6), 1.0, np.ones(1))
