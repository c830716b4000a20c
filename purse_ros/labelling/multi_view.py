"""The one pose in the scene that best explains where an object's points were seen from many places."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from purse_ros.conformal.scores import LabelError
from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Pose

LEAST_SPREAD = np.radians(15)  # between two lines of sight; less leaves the depth to chance


class PointSightings(NamedTuple):
    points: np.ndarray  # (N,3) on the object
    pixels: np.ndarray  # (N,2), ideal
    projections: np.ndarray  # (N,3,4), from the scene's frame to those pixels
    groups: np.ndarray  # (N,): sightings of one group may share their error

    def errors(self, pose: Pose) -> np.ndarray:
        rays = _to_rays(self.projections, pose.apply(self.points))
        return rays[:, :2] / np.maximum(rays[:, 2:], 1e-3) - self.pixels

    def subset(self, kept: np.ndarray) -> "PointSightings":
        return PointSightings(*(part[kept] for part in self))


class Solution(NamedTuple):
    pose: Pose  # into the scene's frame
    residual: float  # the root mean square, in pixels
    error: LabelError  # twice the jackknife's standard error
    views: int


def projection(frame: Frame, scene_pose: Pose) -> np.ndarray:
    """(3,4), from the scene's frame to the frame's undistorted pixels."""
    return frame.camera.matrix @ scene_pose.shifted(-frame.camera.position).as_matrix()[:3]


def camera_centers(projections: np.ndarray) -> np.ndarray:
    """(N,3), in the scene's frame."""
    return -np.linalg.solve(projections[:, :, :3], projections[:, :, 3:])[..., 0]


def _to_rays(projections: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (projections[:, :, :3] @ points[:, :, None])[..., 0] + projections[:, :, 3]


def solve(name: str, sightings: PointSightings, start: Pose, center: np.ndarray) -> Solution:
    pose, cameras = refine(sightings, start, center), np.unique(sightings.projections, axis=0)
    places = camera_centers(cameras) - pose.apply(center)
    lines = places / np.linalg.norm(places, axis=1, keepdims=True)
    if (spread := np.arccos((lines @ lines.T).min().clip(-1, 1))) < LEAST_SPREAD:
        raise ValueError(
            f"{name} is seen from directions only {np.degrees(spread):.0f}° apart, which leaves its depth open. "
            f"Use views at least {np.degrees(LEAST_SPREAD):.0f}° apart."
        )
    others = Pose.stack(
        [
            refine(sightings.subset(sightings.groups != left), pose, center)
            for left in np.unique(sightings.groups)
        ]
    )
    deviations = (np.sqrt((others.size - 1) * np.mean(each**2)) for each in pose.gap_to(others, center))
    residual = float(np.sqrt((sightings.errors(pose) ** 2).sum(axis=1).mean()))
    return Solution(pose, residual, LabelError(*(2 * float(each) for each in deviations)), len(cameras))


def refine(sightings: PointSightings, start: Pose, center: np.ndarray) -> Pose:
    def moved(step: np.ndarray) -> Pose:
        turn = Rotation.from_rotvec(step[:3]).as_matrix()
        return start @ Pose(turn, center - turn @ center + step[3:])

    best = least_squares(
        lambda step: sightings.errors(moved(step)).ravel(), np.zeros(6), loss="soft_l1", x_scale="jac"
    )
    return moved(best.x)
