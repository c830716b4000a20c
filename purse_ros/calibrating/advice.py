"""Why an object goes without a set in many of its calibration frames, where the bundle can tell."""

from collections.abc import Iterator

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import Record
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.thresholds import frames_needed
from purse_ros.networks.crops import turn_towards
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.resting import ANY, STABLE, Resting, random_view
from purse_ros.objects.symmetry import near_symmetry_advice

_SAMPLES, _NEAR_ANGLE = 4000, np.radians(30)
_RARE = 0.1  # of the training views that would lie this near, if all orientations were alike
_LEAST_FRAMES, _POOR_SHARE = 3, 0.8


def advice(bundle: Bundle, model: ObjectModel, records: list[Record]) -> Iterator[str]:
    sightings = [each for entry in records if (each := entry.sightings[model.name]).truths.size]
    found = np.array([bool(each.predictions) for each in sightings])
    if model.near_symmetry_options and found.mean() < _POOR_SHARE:
        yield near_symmetry_advice(model.name, model.near_symmetry_options)
    if bundle.has_detector and not bundle.onnx and model.resting != ANY:
        poses = [each.truths.at(0) for each in sightings]
        views = [turn_towards(pose.apply(model.center)).T @ pose.rotation for pose in poses]
        rare = _are_rare(model, np.reshape(views, (-1, 3, 3)))
        if rare.sum() >= _LEAST_FRAMES and found[rare].mean() < _POOR_SHARE:
            remedy = (
                "with --any-orientation"
                if model.resting == STABLE
                else "without --upright, or with another --up-axis"
            )
            yield (
                f"Warning: {rare.sum()} of {len(rare)} frames show {model.name} from where training hardly did, "
                f"and {found[rare].sum()} of those have a set. Train it {remedy}."
            )


def seldom_found(found: int, shown: int, rule: Rule) -> str:
    """A sentence to follow the number of frames that are lacking, where far more must be recorded to get them."""
    lacking = frames_needed(rule.epsilon, rule.delta) - found
    if lacking <= 0 or not 0 < found < _POOR_SHARE * shown:
        return ""
    return (
        f" Only frames with a set count, and {found} of {shown} have one, "
        f"so that takes about {round(lacking * shown / found)} more like these."
    )


def _are_rare(model: ObjectModel, views: np.ndarray) -> np.ndarray:
    rng, resting = np.random.default_rng(0), Resting(model.mesh, model.resting)
    trained = np.array([random_view(rng) @ resting.attitude(rng) for _ in range(_SAMPLES)]).reshape(-1, 9)
    symmetries = model.symmetry.transforms[:, :3, :3]
    shares = [
        np.mean((view @ symmetries).reshape(-1, 9) @ trained.T > 1 + 2 * np.cos(_NEAR_ANGLE))
        for view in views
    ]
    return np.array(shares) < _RARE * (_NEAR_ANGLE - np.sin(_NEAR_ANGLE)) / np.pi
