"""The error of `purse label` on rendered recordings, and the coverage that its labels then give on others."""

import contextlib
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from purse_ros.bundle import DEMO_BUNDLE
from purse_ros.cli import main
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test" / "bags"))
from recordings import BOARD_OPTIONS, camera_messages, orbit, truth_messages, write

FRAMES = 60


def purse(*args: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        assert main([*map(str, args)]) == 0


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    bundle, frames, others = (
        shutil.copytree(DEMO_BUNDLE, folder / "bundle"),
        orbit(FRAMES, 2)[0],
        orbit(FRAMES, 3)[0],
    )
    bag = write(folder / "run", camera_messages(frames) + truth_messages(frames))
    other = write(folder / "other", camera_messages(others) + truth_messages(others))
    purse("label", bundle, bag, *BOARD_OPTIONS)
    purse("label", "--confirm", folder / "run.labels.json")
    errors = [
        found.poses_of(1).at(0).gap_to(frames[found.location.image].poses_of(1).at(0), np.zeros(3))
        for found in open_data(bag, DatasetOptions({"tugboat": 1}))
    ] * np.array([180 / np.pi, 1000])
    print(
        f"{len(errors)} labels; degrees and mm: median {np.median(errors, 0).round(2)}, worst {errors.max(0).round(2)}"
    )
    for name, options in (("its labels", []), ("exact poses", ["--truth", "/mocap/pose"])):
        purse("calibrate", bundle, bag, *options)
        purse("evaluate", bundle, other, "--json", folder / "figures.json")
        figures = json.loads((folder / "figures.json").read_text())["all"]
        print(
            f"Calibrated on {name}: coverage {figures['covered']:.1%} of {figures['frames']} frames, median bound "
            f"{np.degrees(figures['rotation_bound']):.1f}° and {1000 * figures['translation_bound']:.0f} mm"
        )
