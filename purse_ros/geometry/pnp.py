"""The pose that best explains uncertain keypoints, and how well they pin it down."""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from purse_ros.geometry.base_set import whiten
from purse_ros.geometry.poses import Pose


class FitSettings(NamedTuple):
    outlier_scale: float = 1.0  # A residual of this many standard deviations has half weight.
    max_steps: int = 20
    least_gain: float = 1e-4  # The descent stops when a step lowers the mean cost by less.


_DEFAULT = FitSettings()


class Correspondences(NamedTuple):
    points: np.ndarray  # (N,3) on the object
    pixels: np.ndarray  # (N,2)
    # (N,2,2), from a pixel error to standard deviations. A zero row leaves a direction free.
    whiteners: np.ndarray


class PoseFit(NamedTuple):
    pose: Pose
    covariance: np.ndarray  # (6,6) of a small turn and of the object's centre, in the camera's frame
    misfit: float  # the mean robust cost of a point; 0 where all fit exactly


def fit_pose(
    points: np.ndarray,
    pixels: np.ndarray,
    covariances: np.ndarray,
    matrix: np.ndarray,
    settings: FitSettings = _DEFAULT,
) -> PoseFit | None:
    """Robust weighted PnP, with no random draw. `None` where no pose puts the points in front of the camera."""
    centroid, surest, fits = points.mean(axis=0), np.argsort(np.linalg.det(covariances)), []
    observed = Correspondences(points, pixels, whiten(covariances))
    for subset in (surest, surest[: max(4, len(points) // 2)]):
        try:
            _, turns, shifts, _ = cv2.solvePnPGeneric(
                points[subset] - centroid, pixels[subset], matrix, np.zeros(4), flags=cv2.SOLVEPNP_SQPNP
            )
        except cv2.error:  # The pixels all but coincide.
            continue
        for turn, shift in zip(turns, shifts, strict=True):
            rotation = cv2.Rodrigues(turn)[0]
            start = Pose(rotation, shift.ravel() - rotation @ centroid)
            fits.append(refine_pose(observed, matrix, start, centroid, settings))
    return min((fit for fit in fits if np.isfinite(fit.misfit)), key=lambda fit: fit.misfit, default=None)


def refine_pose(
    observed: Correspondences, matrix: np.ndarray, start: Pose, center: np.ndarray, settings: FitSettings
) -> PoseFit:
    """Gauss-Newton on the Cauchy loss, for as long as it helps. The pose turns about the object point `center`."""
    arrays = observed.points - center, *observed[1:], matrix, start.rotation, start.apply(center)
    arguments: list = [*(np.array(each, float, order="C") for each in arrays), *settings]
    rotation, position, covariance, cost = _descend(*arguments)
    return PoseFit(Pose(rotation, position - rotation @ center), covariance, cost)


@njit(cache=True, nogil=True, error_model="numpy")
def _descend(
    points: np.ndarray,
    pixels: np.ndarray,
    whiteners: np.ndarray,
    matrix: np.ndarray,
    rotation: np.ndarray,
    position: np.ndarray,
    outlier_scale: float,
    max_steps: int,
    least_gain: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    information, gradient, cost = _normal_equations(
        points, pixels, whiteners, matrix, rotation, position, outlier_scale
    )
    for _ in range(max_steps):
        step = -(inverse(information) * gradient).sum(axis=1)
        rotated, moved = turned(rotation, step[:3]), position + step[3:]
        trial = _normal_equations(points, pixels, whiteners, matrix, rotated, moved, outlier_scale)
        if not trial[2] < cost - least_gain:
            break
        rotation, position, (information, gradient, cost) = rotated, moved, trial
    return rotation, position, inverse(information), cost


@njit(error_model="numpy")
def inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix, by Gauss-Jordan. Numba's own would load SciPy's LAPACK at every start."""
    result = matrix.copy()
    for k in range(len(result)):
        pivot, result[k, k] = result[k, k], 1.0
        for j in range(len(result)):
            result[k, j] /= pivot
        for i in range(len(result)):
            if i != k:
                factor, result[i, k] = result[i, k], 0.0
                for j in range(len(result)):
                    result[i, j] -= factor * result[k, j]
    return result


@njit(error_model="numpy")
def turned(rotation: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The rotation, and then the rotation vector `turn`, by Rodrigues' formula."""
    angle, result = np.sqrt((turn * turn).sum()) + 1e-30, np.empty((3, 3))
    for j in range(3):
        along = (turn[0] * rotation[0, j] + turn[1] * rotation[1, j] + turn[2] * rotation[2, j]) / angle**2
        for i in range(3):
            across = turn[i - 2] * rotation[i - 1, j] - turn[i - 1] * rotation[i - 2, j]
            result[i, j] = np.cos(angle) * (rotation[i, j] - along * turn[i]) + along * turn[i]
            result[i, j] += np.sin(angle) / angle * across
    return result


@njit(error_model="numpy", fastmath={"reassoc", "contract", "arcp"})
def _normal_equations(
    points: np.ndarray,
    pixels: np.ndarray,
    whiteners: np.ndarray,
    matrix: np.ndarray,
    rotation: np.ndarray,
    position: np.ndarray,
    outlier_scale: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    information, gradient, cost = np.zeros((6, 6)), np.zeros(6), 0.0
    for i in range(6):
        information[i, i] = 1e-3  # Keeps the matrix invertible.
    arm, ray, residual, jacobian = np.empty(3), np.empty(3), np.empty(2), np.empty((2, 6))
    for k in range(len(points)):
        for i in range(3):
            arm[i] = (
                rotation[i, 0] * points[k, 0] + rotation[i, 1] * points[k, 1] + rotation[i, 2] * points[k, 2]
            )
        for i in range(3):
            ray[i] = 0.0
            for j in range(3):
                ray[i] += matrix[i, j] * (arm[j] + position[j])
        if not ray[2] > 0:
            return information, gradient, np.inf
        u, v = ray[0] / ray[2], ray[1] / ray[2]
        for row in range(2):
            a, b = whiteners[k, row, 0], whiteners[k, row, 1]
            residual[row] = a * (u - pixels[k, 0]) + b * (v - pixels[k, 1])
            for j in range(3):
                jacobian[row, 3 + j] = (
                    a * matrix[0, j] + b * matrix[1, j] - (a * u + b * v) * matrix[2, j]
                ) / ray[2]
            for j in range(3):
                after, before = (j + 1) % 3, (j + 2) % 3
                jacobian[row, j] = (
                    arm[after] * jacobian[row, 3 + before] - arm[before] * jacobian[row, 3 + after]
                )
        excess = 1 + (residual[0] ** 2 + residual[1] ** 2) / outlier_scale**2
        cost += np.log(excess) / len(points)
        for i in range(6):
            first, second = jacobian[0, i] / excess, jacobian[1, i] / excess
            gradient[i] += first * residual[0] + second * residual[1]
            for j in range(6):
                information[i, j] += first * jacobian[0, j] + second * jacobian[1, j]
    return information, gradient, cost
