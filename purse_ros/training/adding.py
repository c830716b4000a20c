"""Adding parts to a bundle. They get networks of their own, so nothing changes for the parts that it has."""

import shutil
from dataclasses import replace
from pathlib import Path

from purse_ros.bundle import DETECT, MAX_OBJECTS, READ, WEIGHTS, Bundle, int8_file, numbered
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.calibration_files import calibrated
from purse_ros.fusion.group_calibration import GroupCalibration
from purse_ros.objects.model import ObjectModel

EXTENDED = "extended"  # the copy of that bundle, in the folder of the training run


def check_addable(bundle: Bundle, models: tuple[ObjectModel, ...], matcher_steps: int | None) -> None:
    if bundle.onnx or not bundle.has_detector:
        raise ValueError(
            "--add-to takes a bundle that `purse train` wrote. Adopt all the meshes again instead."
        )
    check_matcher_stays(matcher_steps)
    if taken := {each.name for each in bundle.objects} & {each.name for each in models}:
        raise ValueError(f"the bundle has {', '.join(sorted(taken))} already. Give other --names.")
    if len(bundle.objects) + len(models) > MAX_OBJECTS:
        raise ValueError(f"a bundle holds {MAX_OBJECTS} objects. Train another.")


def check_matcher_stays(matcher_steps: int | None) -> None:
    if matcher_steps:
        raise ValueError("the matcher serves the other parts too, so it must stay. Drop --matcher-steps.")


def keep_extended(source: Path, run: Path) -> None:
    """So that the run can move to another machine."""
    _calibrations(source, Bundle.load(source))  # One that cannot be used stops the run now.
    if (run / EXTENDED).exists():  # A start that was refused left it, perhaps of another bundle.
        shutil.rmtree(run / EXTENDED)
    shutil.copytree(source, run / EXTENDED, ignore=shutil.ignore_patterns("*.previous.json"))


def save_added(trained: Bundle, source: Path, out: Path) -> None:
    """The calibrations are tied to the new manifest, which has the same weights and settings for their objects."""
    old = Bundle.load(source)
    index = 1 + max(model.network for model in old.objects)
    added = {
        numbered(name, index): trained.networks[name]
        for name in (WEIGHTS, int8_file(DETECT), int8_file(READ))
    }
    whole = replace(
        old,
        objects=(*old.objects, *(replace(model, network=index) for model in trained.objects)),
        networks=old.networks | added,
        trained_frames=tuple(sorted({*old.trained_frames, *trained.trained_frames})),
    )
    whole.save(out)
    fingerprint = Bundle.load(out).fingerprint
    for calibration in _calibrations(source, old):
        # A recipe's relative paths start from the other bundle's folder.
        (carried := replace(calibration, bundle=fingerprint, recipe={})).save(out)
        GroupCalibration.load(source, calibration).save(out, carried)


def _calibrations(folder: Path, bundle: Bundle) -> list[Calibration]:
    return [
        Calibration.load(folder, bundle.fingerprint, [precision], depth)
        for depth in (False, True)
        for precision in calibrated(folder, depth=depth)
    ]
