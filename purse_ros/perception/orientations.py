"""Finding an object's orientation with the matcher alone, where its place is known and its orientation is in doubt."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Pose
from purse_ros.networks.crops import turn_towards
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.refinement import Match
from purse_ros.settings import OrientationSettings

Matching = Callable[[Sequence[tuple[ObjectModel, Pose]]], list[Match | None]]  # one round, in one frame

# No rotation is over 45° from the nearest of these 60.
_ORIENTATIONS = Rotation.create_group("I").as_matrix()
# With these, which lie in their gaps, the nearest is a mean 25° away and not 30°.
_BETWEEN = _ORIENTATIONS @ Rotation.from_rotvec([0.45, 0.45, 0.45]).as_matrix()


def turned_in_place(model: ObjectModel, pose: Pose, finely: bool = False) -> list[Pose]:
    """Orientations all around, with the object's centre where it is."""
    rotations = pose.rotation @ (np.concatenate([_ORIENTATIONS, _BETWEEN]) if finely else _ORIENTATIONS)
    return Pose(rotations, pose.apply(model.center) - rotations @ model.center).unstack()


def filling(model: ObjectModel, pose: Pose, middle: np.ndarray, edge: np.ndarray) -> Pose:
    """The pose, moved so that the object fills a square. These are the rays through its middle and through a side."""
    turn = turn_towards(middle)
    side = 2 * np.linalg.norm((edge @ turn)[:2]) / (edge @ turn)[2]
    points = (model.hull - model.center) @ pose.rotation.T @ turn
    low, high = points[:, :2].min(axis=0), points[:, :2].max(axis=0)
    place = turn @ np.append(-(low + high) / 2, (high - low).max() / side)
    return Pose(pose.rotation, place - pose.rotation @ model.center)


def best_matches(
    match: Matching, model: ObjectModel, starts: list[Pose], rounds: int, share: float, least: int = 2
) -> list[Match]:
    """The surest first. Each round matches what is left, and keeps this share of the best, or the `least` many."""
    ranked: list[Match] = []
    for _ in range(rounds):
        ranked = sorted(
            filter(None, match([(model, each) for each in starts])), key=lambda each: -each.presence
        )
        starts = [each.fit.pose for each in ranked[: max(least, round(share * len(ranked)))]]
    return ranked


def all_around(model: ObjectModel, pose: Pose, settings: OrientationSettings) -> list[Pose]:
    """Less those that a symmetry repeats."""
    poses = turned_in_place(model, pose, finely=True)
    return [poses[i] for i in _distinct(model, poses, settings.start_spacing)]


def searched(
    match: Matching, model: ObjectModel, starts: list[Pose], settings: OrientationSettings
) -> list[Match]:
    """The distinct orientations that match best, the surest first."""
    ranked: list[Match] = []
    for _ in range(settings.rounds):
        ranked = best_matches(match, model, starts, 1, 1.0)
        count = max(settings.finalists, round(settings.kept_share * len(starts)))
        ranked = distinct_matches(model, ranked, settings)
        starts = [each.fit.pose for each in ranked[:count]]
    return ranked


def near_copies(
    match: Matching, model: ObjectModel, pose: Pose, settings: OrientationSettings
) -> list[Match]:
    """The pose and its copies under the object's near symmetries, each matched as often as the others."""
    starts = [pose, *(pose @ Pose.from_matrix(each) for each in model.near_symmetries)]
    return best_matches(match, model, starts, settings.copy_rounds, 1.0)


def distinct_matches(model: ObjectModel, ranked: list[Match], settings: OrientationSettings) -> list[Match]:
    return [ranked[i] for i in _distinct(model, [each.fit.pose for each in ranked], settings.same_angle)]


def _distinct(model: ObjectModel, poses: list[Pose], angle: float) -> list[int]:
    """Those that are farther than this angle from every earlier one of them, under any symmetry, declared or near."""
    near = np.concatenate([np.eye(4)[None], model.near_symmetries])
    turns = (near[:, None] @ model.symmetry.transforms)[..., :3, :3].reshape(-1, 3, 3)
    kept, copies = list[int](), np.zeros((0, 3, 3))
    for index, pose in enumerate(poses):
        if not ((copies * pose.rotation).sum((1, 2)) > 1 + 2 * np.cos(angle)).any():
            kept.append(index)
            copies = np.concatenate([copies, pose.rotation @ turns])
    return kept
