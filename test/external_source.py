"""Another estimator, whose poses are the labels with an error of 6° and 15 mm."""

from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.benchmark.scenes import disturbed
from purse_ros.geometry import Pose

TAG = Pose(Rotation.from_rotvec([1.5, 0, 0.3]).as_matrix(), np.array([0.02, -0.04, 0.05]))  # on the object


def given_poses(frames, seed):
    rng, about_the_origin = np.random.default_rng(seed), SimpleNamespace(center=np.zeros(3))
    return [disturbed(frame.poses_of(1), about_the_origin, np.radians(6), 0.015, rng) for frame in frames]
