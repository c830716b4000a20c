"""The data and options of `purse calibrate`, which a calibration keeps so that it can be made again."""

import os
import shlex
from pathlib import Path
from typing import Any

from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.calibration_files import calibrated

# What changes a calibration. Where the work is done does not.
OPTIONS = (
    "split",
    "sensor",
    "image",
    "camera_info",
    "camera_frame",
    "fixed_frame",
    "max_gap",
    "depth_image",
    "depth_info",
    "max_depth_gap",
    "only",
    "poses",
    "offset",
    "source_name",
    "span",
    "truth",
    "label_error",
    "every_frame",
    "simulated",
    "epsilon",
    "precision",
)


def write_recipe(arguments: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A path that was given as relative is kept relative to the bundle, so that the two can move together."""

    def stored(path: Path) -> str:
        return (
            str(path)
            if path.is_absolute()
            else os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
        )

    paths = {
        "data": [stored(path) for path in arguments["data"]],
        "labels": arguments["labels"] and stored(arguments["labels"]),
    }
    return {**paths, **{name: arguments[name] for name in OPTIONS}}


def read_recipe(folder: Path, depth: bool) -> dict[str, Any]:
    """The arguments that made the bundle's calibration, even if the bundle has changed since."""
    if not calibrated(folder, depth=depth):
        raise ValueError(f"{folder} has no calibration{' with depth' * depth} to make again. Give DATA.")
    calibration = Calibration.load(folder, None, depth=depth)
    if not (recipe := calibration.recipe):
        names = shlex.join(each["path"] for each in calibration.origins)
        raise ValueError(
            f"{folder}'s calibration does not say how it was made. Give DATA ({names}) and its options."
        )

    def found(path: str) -> Path:
        whole = Path(os.path.normpath(folder.resolve() / path))
        if not whole.exists():
            raise ValueError(
                f"{folder} was calibrated on {whole}, which is not there. Put it back, or give DATA with the options "
                "that are under `recipe` in the calibration's file."
            )
        return whole if Path(path).is_absolute() else Path(os.path.relpath(whole))

    return {
        **recipe,
        "data": [found(path) for path in recipe["data"]],
        "labels": recipe["labels"] and found(recipe["labels"]),
    }
