"""Reading stamps, poses and the node's sets from messages, live or recorded. They are read by their fields alone.

A bag keeps the definitions that it was recorded with, so fields that were added after 0.1.0 may be missing.
"""

from typing import Any

import numpy as np

from purse_ros.conformal.rule import Guarantee
from purse_ros.estimate import Estimate
from purse_ros.geometry import Bounds, PoseCut, Purse
from purse_ros.geometry.ball import PoseBall
from purse_ros.geometry.poses import Pose
from purse_ros.objects.model import ObjectModel


def nanoseconds(stamp: Any) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def xyz_xyzw(pose: Any) -> tuple[float, ...]:
    """The seven numbers of a `geometry_msgs` Pose or Transform."""
    p, q = (
        (pose.position, pose.orientation) if hasattr(pose, "position") else (pose.translation, pose.rotation)
    )
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def read_purse(message: Any) -> Purse:
    """The set itself, which gives the verdicts that the node's services give."""
    radii = message.cut_angle, message.cut_distance, getattr(message, "cut_across", np.inf)
    cut = PoseCut(*_read_pose(message.cut_pose), *radii) if min(radii) < np.inf else None
    symmetries = np.reshape(message.symmetries, (-1, 4, 4))
    if cut is not None and getattr(message, "views", 0) > 0:
        return PoseBall((message.center.x, message.center.y, message.center.z), cut, symmetries)
    return Purse(
        np.reshape(message.keypoints, (-1, 3)),
        np.reshape(message.centers, (-1, 2)),
        np.reshape(message.shapes, (-1, 2, 2)),
        np.reshape(message.camera_matrix, (3, 3)),
        symmetries,
        cut,
    )


def read_estimates(message: Any, model: ObjectModel) -> list[Estimate]:
    """One object's sets in a `PurseArray`. Where inference failed there is none, which counts as no answer."""
    own = (purse for purse in message.purses if purse.object_name == model.name)
    return [_read_estimate(purse, model) for purse in own if purse.status != purse.FAILED]


def read_failure(message: Any) -> str | None:
    """Why inference failed on a `PurseArray`'s frame, if it did."""
    return next((purse.guarantee.reason for purse in message.purses if purse.status == purse.FAILED), None)


def _read_estimate(message: Any, model: ObjectModel) -> Estimate:
    """As it was published, less what no figure needs: samples, witnesses, unresolved instances and hidden shares."""
    purse, promise, sizes = read_purse(message), message.guarantee, message.bounds
    if purse.points.shape != model.keypoints.shape or not np.allclose(
        purse.points, model.keypoints, atol=1e-6
    ):
        raise ValueError(
            f"the recorded {model.name} has other keypoints than the bundle's. Give the robot's bundle."
        )
    coverage, limit = (
        None if np.isnan(value) else value for value in (promise.coverage, promise.coverage_lower_limit)
    )
    reason = "" if promise.in_force else promise.reason or "no reason was given"
    depth = getattr(promise, "used_depth", False), getattr(promise, "depth_fault", "")
    guarantee = Guarantee(
        promise.epsilon, promise.delta or None, promise.calibration_frames, coverage, limit, reason, *depth
    )
    known = model, purse, guarantee, message.confidence, Pose.stack([]), 0
    if message.status != message.OK:
        return Estimate(*known, empty=message.status == message.EMPTY)
    box = (np.array([corner.x, corner.y, corner.z]) for corner in (sizes.box_min, sizes.box_max))
    pose, (low, high) = _read_pose(message.estimate), box
    at_center = getattr(sizes, "center_translation", None) or purse.bounds(*pose).center_translation
    bounds = Bounds(sizes.rotation, sizes.translation, 0.0, 0.0, None, None, False, low, high, at_center)
    return Estimate(*known, pose, bounds)


def _read_pose(pose: Any) -> Pose:
    return Pose.from_xyz_xyzw(xyz_xyzw(pose))
