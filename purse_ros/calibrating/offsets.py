"""Finding a constant offset between the frame in which another estimator reports an object and the mesh's frame."""

import numpy as np

from purse_ros.calibrating.records import Record
from purse_ros.conformal.source import PoseSource
from purse_ros.geometry import Pose, average_pose
from purse_ros.geometry.symmetry import copies
from purse_ros.objects.model import ObjectModel

_LEAST_FRAMES, _MOST_FRAMES, _CANDIDATES = 5, 200, 20
# An offset is reported from this angle or this share of the diameter, if it explains most of the median error.
_LEAST_ANGLE, _LEAST_SHARE, _LEFT_OVER = np.radians(5), 0.04, 0.5


def check_offsets(models: list[ObjectModel], records: list[Record], source: PoseSource) -> None:
    """Calibrating would swallow such an offset into huge sets, or the matcher would reject most poses."""
    found = {model: offset for model in models if (offset := _constant_offset(model, records))}
    if found:
        sizes, options = [], []
        for model, offset in found.items():
            angle, distance = Pose.identity().gap_to(offset, model.center)
            sizes.append(f"{model.name}'s by {np.degrees(angle):.0f}° and {1000 * distance:.0f} mm")
            numbers = source.in_mesh_frame(model.name, Pose.identity()) @ offset
            options.append(
                f"--offset {model.name}={','.join(f'{each:.4f}' for each in numbers.as_xyz_xyzw())}"
            )
        raise ValueError(
            f"the poses from {source.name} are off the labels by a constant: {', '.join(sizes)}. They may be of a tag, "
            f"or of the centre of the mesh's box. If the labels are right, give {' '.join(options)}"
        )


def _constant_offset(model: ObjectModel, records: list[Record]) -> Pose | None:
    """The pose O such that a given pose times O is the label, modulo symmetry; `None` if it is not worth naming."""
    sightings = [
        each for entry in records if (each := entry.sightings[model.name].unchecked) and each.distances
    ]
    pairs = [
        (each.predictions[0].pose, each.truths)
        for each in sightings
        if len(each.predictions) == each.truths.size == 1
    ]
    if len(pairs) < _LEAST_FRAMES:
        return None
    steps = Pose.stack(given.inverse() @ truth for given, truth in pairs[:_MOST_FRAMES] if given)
    choices = copies(steps, model.symmetry.transforms)  # (frames, symmetries)

    def nearest(offset: Pose) -> tuple[Pose, np.ndarray]:
        """Each frame's choice that is nearest to the offset, and how far that is: in radians plus diameters."""
        angles, distances = offset.gap_to(choices, model.center)
        errors = angles + 2 * distances / model.diameter
        return choices.at((np.arange(steps.size), errors.argmin(axis=1))), errors.min(axis=1)

    own, before = nearest(Pose.identity())
    chosen, errors = min(
        map(nearest, own.at(slice(_CANDIDATES)).unstack()), key=lambda each: np.median(each[1])
    )
    rotation = average_pose(*chosen.at(errors <= np.quantile(errors, 0.7))).rotation
    offset = Pose(rotation, np.median(chosen.apply(model.center), axis=0) - rotation @ model.center)
    angle, distance = Pose.identity().gap_to(offset, model.center)
    is_large = angle > _LEAST_ANGLE or distance > _LEAST_SHARE * model.diameter
    return offset if is_large and np.median(nearest(offset)[1]) < _LEFT_OVER * np.median(before) else None
