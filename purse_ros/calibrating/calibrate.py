"""From the records of labelled frames to a calibration."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import Record, Sighting
from purse_ros.calibrating.runs import Run
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.scores import RADIUS, Terms
from purse_ros.estimate import Estimate
from purse_ros.geometry.symmetry import errors_modulo
from purse_ros.objects.model import ObjectModel

_FAR_DEGREES, _FAR_SHARE = 30, 0.5  # The share is of the object's diameter.


def calibration_distances(
    bundle: Bundle, records: list[Record], rng: np.random.Generator
) -> dict[str, dict[str, Terms]]:
    """By object and score, a row for each frame that has both a label and a set."""
    distances = {}
    for model in bundle.objects:
        checked = [entry.sightings[model.name] for entry in records]
        distances[model.name] = _rows(checked, bundle.scores, rng)
        if bundle.is_external:
            distances[model.name] |= _rows(
                [each.unchecked for each in checked if each.unchecked], [RADIUS], rng
            )
    return distances


def _rows(sightings: list[Sighting], scores: Sequence[str], rng: np.random.Generator) -> dict[str, Terms]:
    scored = [each for each in sightings if each.distances]
    pairs = list(zip(scored, rng.random(len(scored)), strict=True))
    return {
        score: Terms.stack([sighting.calibration_row(score, draw) for sighting, draw in pairs])
        for score in (scored[0].distances if scored else scores)
    }


def calibrate(
    bundle: Bundle, runs: list[Run], precision: str, depth: Collection[str] = (), only: Collection[str] = ()
) -> Calibration:
    """`depth` names the objects that were run with it. Those that no frame shows are left to go by colour.

    With `only`, the other objects are left out.
    """
    records, kinds = [entry for run in runs for entry in run.records], {run.data.simulated for run in runs}
    if len(kinds) > 1:
        raise ValueError("DATA mixes renders with real frames. Calibrate on the kind that the node will see.")
    cameras = {str(entry.camera.to_json()): entry.camera.to_json() for entry in records}
    models = [
        each
        for each in bundle.objects
        if (not only or each.name in only)
        and (not depth or (each.name in depth and frames_showing(each, records)))
    ]
    if not models:
        raise ValueError(f"no frame shows {' or '.join(depth)}, so nothing was written. Check --only.")
    calibration = Calibration(
        bundle.fingerprint,
        precision,
        kinds.pop(),
        list(cameras.values()),
        [entry.digest for entry in records],
        calibration_distances(replace(bundle, objects=tuple(models)), records, np.random.default_rng(0)),
        [entry.drift_features for entry in records],
        [entry.appearance.to_json() for entry in records],
        [{**run.summary(), "path": run.data.path.name} for run in runs],
        runs[0].probe,
        depth=bool(depth),
    )
    for model in models:
        if depth:
            _check_depth_was_used(model, records)
        if not calibration.of(model.name, calibration.default_score).rows:
            remedy = (
                "Check the keypoints' order, and `purse adopt`'s --logits, --mean, --std and --bgr."
                if bundle.onnx
                else "Check the poses with the mesh: the matcher rejected them all."
                if bundle.is_external
                else "Add frames that show it, or train for longer."
            )
            raise ValueError(
                f"{model.name} (id {model.bop_id}) is labelled in {frames_showing(model, records)} frames and found in "
                f"none, so nothing was written. {remedy}"
            )
    return calibration


def depth_faults(name: str, records: list[Record]) -> list[str]:
    """For each set in a frame that shows the object, why it went by colour; empty where it did not."""
    sets = [
        each
        for entry in records
        if entry.sightings[name].truths.size
        for each in entry.sightings[name].predictions
    ]
    return [each.guarantee.depth_fault if isinstance(each, Estimate) else each.depth.fault for each in sets]


def _check_depth_was_used(model: ObjectModel, records: list[Record]) -> None:
    faults = depth_faults(model.name, records)
    if 2 * faults.count("") < len(faults):
        raise ValueError(
            f"depth served only {faults.count('')} of {model.name}'s {len(faults)} sets, so nothing was written: "
            f"{statistics.mode(filter(None, faults))}."
        )


def frames_showing(model: ObjectModel, records: list[Record]) -> int:
    return sum(entry.sightings[model.name].truths.size > 0 for entry in records)


def label_warning(model: ObjectModel, records: list[Record]) -> str:
    """Labels of another thing's pose would calibrate without an error, and the promise would be about that thing."""
    errors = []
    for sighting in (entry.sightings[model.name] for entry in records):
        for pose in filter(None, (each.pose for each in sighting.predictions if sighting.distances)):
            angles, distances = errors_modulo(sighting.truths, pose, model.symmetry.transforms, model.center)
            errors.append((np.degrees(angles[distances.argmin()]), distances.min()))
    degrees, metres = np.median(errors, axis=0)
    if degrees <= _FAR_DEGREES and metres <= _FAR_SHARE * model.diameter:
        return ""
    return (
        f"Warning: {model.name}'s estimates lie a median {degrees:.0f}° and {metres:.2g} m from its labels. "
        "If the labels are wrong, so is the promise. Check them with --preview."
    )
