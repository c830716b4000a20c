"""The one pose in the scene that best explains where an object's points were seen from many places."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame, LabelError
from purse_ros.geometry import angle_between

LEAST_SPREAD = np.radians(15)  # between two lines of sight; less leaves the depth to chance


class PointSightings(NamedTuple):
    points: np.ndarray  # (N,3) on the object
    pixels: np.ndarray  # (N,2), ideal
    projections: np.ndarray  # (N,3,4), from the scene's frame to those pixels
    groups: np.ndarray  # (N,): sights of one group may share their error

    def errors(self, pose: np.ndarray) -> np.ndarray:
        rays = np.einsum(
            "nij,nj->ni", self.projections @ pose, np.column_stack([self.points, np.ones(len(self.points))])
        )
        return rays[:, :2] / np.maximum(rays[:, 2:], 1e-3) - self.pixels

    def subset(self, kept: np.ndarray) -> "PointSightings":
        return PointSightings(*(part[kept] for part in self))


class Solution(NamedTuple):
    pose: np.ndarray  # (4,4), into the scene's frame
    residual: float  # the root mean square, in pixels
    error: LabelError  # twice the jackknife's standard error
    views: int


def projection(frame: Frame, scene_pose: np.ndarray) -> np.ndarray:
    return frame.camera.matrix @ np.column_stack([np.eye(3), -frame.camera.position]) @ scene_pose


def as_matrix(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([rotation, translation]), (0, 0, 0, 1)])


def differences(poses: np.ndarray, pose: np.ndarray, center: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angles, and the distances at `center`, between poses (...,4,4) and one pose."""
    shifts = (poses - pose)[..., :3, :] @ np.append(center, 1)
    return angle_between(pose[:3, :3], poses[..., :3, :3]), np.linalg.norm(shifts, axis=-1)


def solve(name: str, sights: PointSightings, start: np.ndarray, center: np.ndarray) -> Solution:
    pose, cameras = refine(sights, start, center), np.unique(sights.projections, axis=0)
    places = -np.linalg.solve(cameras[:, :, :3], cameras[:, :, 3:])[..., 0] - pose[:3] @ np.append(center, 1)
    lines = places / np.linalg.norm(places, axis=1, keepdims=True)
    if (spread := np.arccos((lines @ lines.T).min().clip(-1, 1))) < LEAST_SPREAD:
        raise ValueError(
            f"{name} is seen from directions only {np.degrees(spread):.0f}° apart, which leaves its depth open. "
            f"Use views at least {np.degrees(LEAST_SPREAD):.0f}° apart."
        )
    others = np.array(
        [refine(sights.subset(sights.groups != left), pose, center) for left in np.unique(sights.groups)]
    )
    deviations = (np.sqrt((len(others) - 1) * np.mean(each**2)) for each in differences(others, pose, center))
    residual = float(np.sqrt((sights.errors(pose) ** 2).sum(axis=1).mean()))
    return Solution(pose, residual, LabelError(*(2 * float(each) for each in deviations)), len(cameras))


def refine(sights: PointSightings, start: np.ndarray, center: np.ndarray) -> np.ndarray:
    def moved(step: np.ndarray) -> np.ndarray:
        turn = Rotation.from_rotvec(step[:3]).as_matrix()
        return start @ as_matrix(turn, center - turn @ center + step[3:])

    best = least_squares(
        lambda step: sights.errors(moved(step)).ravel(), np.zeros(6), loss="soft_l1", x_scale="jac"
    )
    return moved(best.x)
