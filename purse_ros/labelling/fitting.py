"""An object's pose from the network's own estimates, in views that agree."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import observation_of
from purse_ros.conformal.source import PoseSource
from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Pose
from purse_ros.geometry.symmetry import copies
from purse_ros.labelling.multi_view import PointSightings, Solution, camera_centers, projection, solve
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.hypothesis import NO_DEPTH, DepthOutcome
from purse_ros.perception.pipeline import Pipeline

_LEAST_VIEWS, _LEAST_SHARE = 6, 0.3  # that agree; of those with an estimate
_AGREEING_ANGLE, _AGREEING_SHARE = np.radians(15), 0.5  # The share is of the object's diameter.
_STRETCHES = 6
_MOVED_SHARE = 0.1  # of the diameter, across the line of sight


class ViewEstimate(NamedTuple):
    pose: Pose  # in the scene's frame
    projection: np.ndarray  # (3,4), of the view that gave it
    depth: DepthOutcome = NO_DEPTH


def estimate_views(
    bundle: Bundle, views: Iterable[tuple[Frame, Pose]], device: str | None, depth: bool, source: PoseSource
) -> dict[str, list[ViewEstimate]]:
    """By object. Each view is a frame and the scene's pose in it."""
    found = {model.name: list[ViewEstimate]() for model in bundle.objects}
    pipeline = Pipeline(bundle, device, depth_objects=found.keys() if depth else ())
    for frame, scene_pose in views:
        for seen in pipeline(observation_of(frame, pipeline, source)):
            found[seen.model.name].append(
                ViewEstimate(scene_pose.inverse() @ seen.pose, projection(frame, scene_pose), seen.depth)
            )
    return found


def fit_views(model: ObjectModel, found: list[ViewEstimate]) -> Solution:
    """A view is sure of where the object lies in its picture, and less so of its depth. So only pixels are fitted.

    That also keeps a depth sensor's bias out of the labels, where a calibration could never notice it.
    """
    poses = copies(Pose.stack(each.pose for each in found), model.symmetry.transforms)  # (views, symmetries)
    start = max(
        (each.pose for each in found), key=lambda pose: len(_agreeing(model, poses, pose)), default=None
    )
    agreeing = {} if start is None else _agreeing(model, poses, start)
    if start is None or len(agreeing) < max(_LEAST_VIEWS, _LEAST_SHARE * len(found)):
        raise ValueError(
            f"{model.name} was found in {len(found)} views, of which only {len(agreeing)} agree on one pose. Check "
            "that it stands still and that the camera's motion is right; or use --marks, or leave it out with --only."
        )
    count, projections = len(model.keypoints), np.array([found[view].projection for view in agreeing])
    points = Pose.stack(agreeing.values()).apply(model.keypoints)
    rays = (points @ projections[:, :, :3].swapaxes(1, 2) + projections[:, None, :, 3]).reshape(-1, 3)
    sightings = PointSightings(
        np.tile(model.keypoints, (len(agreeing), 1)),
        rays[:, :2] / rays[:, 2:],
        projections.repeat(count, axis=0),
        (np.arange(len(agreeing)) * _STRETCHES // len(agreeing)).repeat(count),
    )
    solution = solve(model.name, sightings, start, model.center)
    _check_still(model, poses, np.array([each.projection for each in found]), solution.pose)
    return solution


def describe_depth(model: ObjectModel, found: list[ViewEstimate], pose: Pose) -> str:
    """How many views could use depth, why not the rest, and where it puts the object against the label."""
    views, faults = [each for each in found if each.depth.used], [each.depth.fault for each in found]
    text = f"{len(views)} of {len(found)} views could use depth."
    text += f" In others, {statistics.mode(filter(None, faults))}." if any(faults) else ""
    if not views:
        return text
    cameras = camera_centers(np.array([each.projection for each in views]))
    seen = Pose.stack(each.pose for each in views).apply(model.center)
    distances = np.linalg.norm([seen - cameras, pose.apply(model.center) - cameras], axis=-1)
    bias = 1000 * np.median(distances[0] - distances[1])
    return f"{text} At the median, the depth puts it {abs(bias):.1f} mm {'behind' if bias > 0 else 'before'} its label."


def _check_still(model: ObjectModel, poses: Pose, projections: np.ndarray, pose: Pose) -> None:
    """A robust fit passes over the views from before or after a move, and they would get its pose as their label."""
    cameras, count = camera_centers(projections)[:, None, None], len(projections)
    seen, fitted = poses.apply(model.keypoints) - cameras, pose.apply(model.keypoints) - cameras
    across = np.linalg.norm(np.cross(seen, fitted), axis=-1) / np.linalg.norm(seen, axis=-1)
    near = np.flatnonzero(across.mean(axis=2).min(axis=1) <= _MOVED_SHARE * model.diameter)
    ends = (
        {"first": np.arange(near[0]), "last": np.arange(near[-1] + 1, count)}
        if len(near)
        else {"first": np.arange(count)}
    )
    for end, others in ends.items():
        if any(
            len(_agreeing(model, poses.at(others), poses.at((view, 0)))) >= _LEAST_VIEWS for view in others
        ):
            raise ValueError(
                f"the {end} {len(others)} of {count} views of {model.name} put it elsewhere than the fit does, "
                "so it moved or the camera's motion is wrong. Label a part in which it stands still, with --span."
            )


def _agreeing(model: ObjectModel, poses: Pose, pose: Pose) -> dict[int, Pose]:
    """By view, the symmetric copy of its estimate that is nearest to `pose`, where that is near."""
    angles, distances = pose.gap_to(poses, model.center)
    return {
        view: poses.at((view, best))
        for view, best in enumerate(angles.argmin(axis=1))
        if angles[view, best] < _AGREEING_ANGLE and distances[view, best] < _AGREEING_SHARE * model.diameter
    }
