"""Groups of distinct views of one scene, and the scores that calibrate them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from purse_ros.calibrating.records import Record
from purse_ros.conformal.scores import EXACT, LabelError
from purse_ros.fusion.group_calibration import GroupCalibration, Groups
from purse_ros.fusion.group_score import group_score
from purse_ros.fusion.instances import Tracker
from purse_ros.fusion.selection import is_distinct, spread
from purse_ros.fusion.views import View
from purse_ros.geometry import Pose
from purse_ros.geometry.symmetry import errors_of_copies
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.prediction import Prediction

GROUP_SIZES = (2, 3, 4)
_LEAST_GROUPS = 9  # Fewer allow no epsilon under a tenth.
# Labels that stay this close in the fixed frame, in a turn and in a share of the diameter, are of a still object.
_STILL_ANGLE, _STILL_SHARE = math.radians(3), 0.1


def scenes_showing(model: ObjectModel, records: Sequence[Record]) -> list[list[Record]]:
    """The frames that have a camera pose and a label of the object, by bag or BOP scene."""
    scenes = defaultdict(list)
    for entry in records:
        if entry.camera_pose and entry.sightings[model.name].truths.size:
            scenes[entry.location.recording, entry.location.scene].append(entry)
    return [sorted(each, key=lambda entry: entry.location.position) for each in scenes.values()]


def truths_in_fixed_frame(model: ObjectModel, entry: Record) -> Pose:
    assert entry.camera_pose
    return entry.camera_pose @ entry.sightings[model.name].truths


def disjoint_groups(
    model: ObjectModel, scene: list[Record], views: int, rng: np.random.Generator
) -> Iterator[list[Record]]:
    """Drawn at random among frames from distinct directions. Each group is in the order of time."""
    center = truths_in_fixed_frame(model, scene[0]).apply(model.center).mean(axis=0)
    directions = np.array([entry.camera_pose.translation - center for entry in scene if entry.camera_pose])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    unfinished: list[list[int]] = []
    for number in rng.permutation(len(scene)).tolist():
        fitting = (each for each in unfinished if is_distinct(directions[number], list(directions[each])))
        if (group := next(fitting, None)) is None:
            unfinished.append(group := [])
        group.append(number)
        if len(group) == views:
            unfinished.remove(group)
            yield [scene[each] for each in sorted(group)]


def tracked(model: ObjectModel, group: list[Record]) -> Iterator[list[tuple[Prediction, int, Pose]]]:
    """For each frame, each prediction with its id and the camera's pose."""
    tracker = Tracker()
    for entry in group:
        assert entry.camera_pose
        found = [each for each in entry.sightings[model.name].predictions if isinstance(each, Prediction)]
        ids = tracker(found, entry.camera_pose)
        yield [(each, instance, entry.camera_pose) for each, instance in zip(found, ids, strict=True)]


def calibrate_groups(
    models: Sequence[ObjectModel],
    records: Sequence[Record],
    score: str,
    errors: Mapping[str, LabelError],
    rng: np.random.Generator,
    sizes: Sequence[int] = GROUP_SIZES,
) -> GroupCalibration:
    """Only a scene whose object never moves counts. Frames of separate scenes would not share their errors."""
    found = []
    for model in models:
        answered = [entry for entry in records if entry.sightings[model.name].predictions]
        scenes = [each for each in scenes_showing(model, answered) if _is_still(model, each)]
        for views in sizes:
            rows = [
                (
                    group_score(own, truths_in_fixed_frame(model, group[-1]), errors.get(model.name, EXACT)),
                    spread(own),
                )
                for scene in scenes
                for group in disjoint_groups(model, scene, views, rng)
                if (own := _one_instance(model, group, score, rng))
            ]
            if len(rows) >= _LEAST_GROUPS:
                found.append(Groups(model.name, views, [row[0] for row in rows], [row[1] for row in rows]))
    return GroupCalibration(found)


def _one_instance(
    model: ObjectModel, group: list[Record], score: str, rng: np.random.Generator
) -> list[View]:
    """The views of an instance that every frame has a set for, picked at random. Empty where there is none."""
    views = defaultdict(list)
    for frame in tracked(model, group):
        for prediction, instance, camera in frame:
            views[instance].append(View.of(prediction, score, camera))
    whole = [each for each in views.values() if len(each) == len(group)]
    return whole[rng.integers(len(whole))] if whole else []


def _is_still(model: ObjectModel, scene: list[Record]) -> bool:
    """Whether each label is where one of the fullest frame's is."""
    truths = [truths_in_fixed_frame(model, entry) for entry in scene]
    every, symmetries = Pose.stack(truths), model.symmetry.transforms
    gaps = np.array(
        [
            errors_of_copies(every, each, symmetries, model.center)
            for each in max(truths, key=lambda each: each.size).unstack()
        ]
    )
    return bool(
        ((gaps[:, 0] <= _STILL_ANGLE) & (gaps[:, 1] <= _STILL_SHARE * model.diameter)).any(axis=(0, 2)).all()
    )
