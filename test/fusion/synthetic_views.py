"""Predictions with errors of a known law, for what needs more views than the networks have time for."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.benchmark.scenes import disturbed
from purse_ros.conformal.scores import Ellipses, UnitSet
from purse_ros.geometry import Pose, PoseCut
from purse_ros.geometry.poses import looking_at
from purse_ros.objects.symmetry import Symmetry
from purse_ros.perception.hypothesis import DepthOutcome
from purse_ros.perception.prediction import Prediction

ANGLE, ALONG, ACROSS = 0.1, 0.02, 0.006  # the radii at threshold 1


def random_pose(rng, spread=0.0):
    return Pose(Rotation.from_quat(rng.normal(size=4)).as_matrix(), spread * rng.normal(size=3))


def camera_at(degrees, elevation=30.0, target=(0, 0, 0)):
    direction = Rotation.from_euler("yz", [-elevation, degrees], degrees=True).apply([1, 0, 0])
    return looking_at(np.array(target), direction, 0.6)


def prediction(model, pose):
    """Of this pose in the camera's frame, with keypoint sets too large to matter."""
    count, cut = len(model.keypoints), PoseCut(*pose, ANGLE, ALONG, ACROSS)
    discs = Ellipses(np.zeros((count, 2)), np.tile(1e6 * np.eye(2), (count, 1, 1)))
    unit_set = UnitSet(model.keypoints, model.symmetry.transforms, np.eye(3), discs, cut)
    return Prediction(model, pose, 1.0, {"pose": unit_set}, discs.centers, {}, 0, DepthOutcome())


def seen(model, truth, camera, size, rng):
    """A prediction whose errors of rotation and across the line of sight are up to `size` times the radii."""
    exact = (camera.inverse() @ truth).at(None)
    pose = disturbed(exact, model, size * ANGLE * rng.random() ** 0.1, size * ACROSS, rng).at(0)
    return prediction(model, pose.shifted(np.array([0, 0, 0.6 * size * ALONG * rng.uniform(-1, 1)])))


def with_turns(model, order):
    """As if it were symmetric about an axis that misses its centre."""
    turns = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(order) / order, (0, 0, 1))).as_matrix()
    through = model.center + np.array([0.004, 0, 0])
    return replace(model, symmetry=Symmetry(Pose(turns, through - turns @ through).as_matrix()))
