"""Cameras and pose uncertainty sets: membership, samples, certified bounds and planners' queries."""

from purse_ros.geometry.answers import Answer, ApproximateSize, Bounds, Reach, Verdict
from purse_ros.geometry.camera import Camera
from purse_ros.geometry.cut import PoseCut
from purse_ros.geometry.poses import Pose, angle_between, average_pose, nearest_rotation
from purse_ros.geometry.purse import Purse, warm_up

__all__ = [
    "Answer",
    "ApproximateSize",
    "Bounds",
    "Camera",
    "Pose",
    "PoseCut",
    "Purse",
    "Reach",
    "Verdict",
    "angle_between",
    "average_pose",
    "nearest_rotation",
    "warm_up",
]
