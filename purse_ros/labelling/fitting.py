"""An object's pose from the network's own estimates, in views that agree."""

from collections.abc import Iterable

import numpy as np

from purse_ros.bundle import Bundle, ObjectModel
from purse_ros.datasets.frame import Frame
from purse_ros.labelling.multi_view import PointSightings, Solution, as_matrix, differences, projection, solve
from purse_ros.perception.pipeline import Predictor
from purse_ros.perception.stereo import recentred

_LEAST_VIEWS, _LEAST_SHARE = 6, 0.3  # that agree; of those with an estimate
_AGREEING_ANGLE, _AGREEING_SHARE = np.radians(15), 0.5  # The share is of the object's diameter.
_STRETCHES = 6
_MOVED_SHARE = 0.1  # of the diameter, across the line of sight

_Seen = tuple[
    np.ndarray, np.ndarray
]  # a pose in the scene's frame, and the projection of the view that gave it


def estimate_views(
    bundle: Bundle, views: Iterable[tuple[Frame, np.ndarray]], device: str | None
) -> dict[str, list[_Seen]]:
    """By object. Each view is a frame and the scene's pose in it."""
    predictor, found = Predictor(bundle, device), {model.name: list[_Seen]() for model in bundle.objects}
    for frame, scene_pose in views:
        for seen in (recentred(each, frame.camera) for each in predictor(frame.rgb, frame.camera)):
            pose = np.linalg.inv(scene_pose) @ as_matrix(seen.fit.rotation, seen.fit.translation)
            found[seen.model.name].append((pose, projection(frame, scene_pose)))
    return found


def fit_views(model: ObjectModel, found: list[_Seen]) -> Solution:
    """A view is sure of where the object lies in its picture, and unsure of its depth. So only pixels are fitted."""
    copies = np.array([pose @ model.symmetry.transforms for pose, _ in found])
    start = max(
        (pose for pose, _ in found), key=lambda pose: len(_agreeing(model, copies, pose)), default=None
    )
    agreeing = {} if start is None else _agreeing(model, copies, start)
    if start is None or len(agreeing) < max(_LEAST_VIEWS, _LEAST_SHARE * len(found)):
        raise ValueError(
            f"{model.name} was found in {len(found)} views, of which only {len(agreeing)} agree on one pose. Check "
            "that it stands still and that the camera's motion is right; or use --marks, or leave it out with --only."
        )
    count, homogeneous = (
        len(model.keypoints),
        np.column_stack([model.keypoints, np.ones(len(model.keypoints))]),
    )
    projections = np.array([found[view][1] for view in agreeing])
    rays = (projections @ np.array(list(agreeing.values())) @ homogeneous.T).swapaxes(1, 2).reshape(-1, 3)
    sights = PointSightings(
        np.tile(model.keypoints, (len(agreeing), 1)),
        rays[:, :2] / rays[:, 2:],
        projections.repeat(count, axis=0),
        (np.arange(len(agreeing)) * _STRETCHES // len(agreeing)).repeat(count),
    )
    solution = solve(model.name, sights, start, model.center)
    _check_still(model, copies, np.array([view for _, view in found]), solution.pose)
    return solution


def _check_still(model: ObjectModel, copies: np.ndarray, projections: np.ndarray, pose: np.ndarray) -> None:
    """A robust fit passes over the views from before or after a move, and they would get its pose as their label."""
    cameras = -np.linalg.solve(projections[:, :, :3], projections[:, :, 3:])[:, None]
    seen, fitted = (
        each[..., :3, :3] @ model.keypoints.T + each[..., :3, 3:] - cameras for each in (copies, pose)
    )
    across = np.linalg.norm(np.cross(seen, fitted, axis=2), axis=2) / np.linalg.norm(seen, axis=2)
    near = np.flatnonzero(across.mean(axis=2).min(axis=1) <= _MOVED_SHARE * model.diameter)
    ends = {"first": copies[: near[0]], "last": copies[near[-1] + 1 :]} if len(near) else {"first": copies}
    for end, others in ends.items():
        if any(len(_agreeing(model, others, each[0])) >= _LEAST_VIEWS for each in others):
            raise ValueError(
                f"the {end} {len(others)} of {len(copies)} views of {model.name} put it elsewhere than the fit does, "
                "so it moved or the camera's motion is wrong. Label a part in which it stands still, with --span."
            )


def _agreeing(model: ObjectModel, copies: np.ndarray, pose: np.ndarray) -> dict[int, np.ndarray]:
    """By view, the symmetric copy of its estimate that is nearest to `pose`, where that is near."""
    angles, distances = differences(copies, pose, model.center)
    return {
        view: copies[view, best]
        for view, best in enumerate(angles.argmin(axis=1))
        if angles[view, best] < _AGREEING_ANGLE and distances[view, best] < _AGREEING_SHARE * model.diameter
    }
