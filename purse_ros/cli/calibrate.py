"""Calibrate a bundle on labelled frames from the camera that it will run on."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from purse_ros.cli.options import (
    add_bundle,
    add_data,
    add_precision,
    add_running,
    dataset_options,
    output,
    run_data,
)

if TYPE_CHECKING:
    from purse_ros.bundle import Bundle
    from purse_ros.conformal.calibration import Calibration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    add_data(parser, "*")
    parser.add_argument(
        "--epsilon",
        type=float,
        default=0.1,
        help="write nothing unless the frames are enough for this (default: %(default)s)",
    )
    parser.add_argument(
        "--preview",
        type=output(".png"),
        metavar="PNG",
        help="draw the labels on a contact sheet, and stop there",
    )
    add_running(parser)
    add_precision(parser, "each that the device can run", nargs="+")


def run(args: argparse.Namespace) -> None:
    from purse_ros.bundle import Bundle, bundle_folder
    from purse_ros.calibrating.recipe import write_recipe
    from purse_ros.conformal.calibration_files import calibrated, calibration_file, replace_calibrations
    from purse_ros.networks.engines.engine import precisions
    from purse_ros.support.files import check_writable

    folder = bundle_folder(args.bundle)
    bundle = Bundle.load(folder)
    if not args.data:
        _follow_recipe(args, folder)
    check_writable(args.preview or calibration_file(folder, "float32"))
    if args.preview:
        return _preview(args, bundle)
    wanted = [each for asked in args.precision or [None] for each in precisions(args.device, asked)]
    recipe = write_recipe(vars(args), folder)
    calibrations = [
        replace(_calibrate(args, bundle, each, each == wanted[0]), recipe=recipe)
        for each in dict.fromkeys(wanted)
    ]

    dropped = set(calibrated(folder)).difference(wanted)
    for previous in replace_calibrations(folder, [each.save for each in calibrations]):
        print(f"Kept the calibration that was there as {previous}.")
    for precision in dropped:
        print(f"The bundle no longer runs in {precision}.")
    for calibration in calibrations:
        print(
            f"Wrote {calibration_file(folder, calibration.precision)} from {len(calibration.frames)} distinct "
            f"{'rendered' if calibration.simulated else 'real'} frames."
        )
    print("Any network can be calibrated, however poor. `purse evaluate` shows how large its sets are.")


def _follow_recipe(args: argparse.Namespace, folder: Path) -> None:
    """Take from the bundle's calibration whatever the command line leaves at its default."""
    from purse_ros.calibrating.recipe import read_recipe

    add_arguments(parser := argparse.ArgumentParser())
    defaults = vars(parser.parse_args(["BUNDLE"]))
    for name, value in read_recipe(folder).items():
        if getattr(args, name) == defaults[name]:
            setattr(args, name, value)


def _calibrate(args: argparse.Namespace, bundle: "Bundle", precision: str, describe: bool) -> "Calibration":
    from purse_ros.calibrating.calibrate import calibrate, frames_showing, label_warning
    from purse_ros.conformal.rule import Rule
    from purse_ros.conformal.thresholds import least_epsilon
    from purse_ros.support.tables import format_table

    rule = Rule(args.epsilon)
    runs = run_data(args, bundle, bundle.scores, precision, describe)
    calibration, records = (
        calibrate(bundle, runs, precision),
        [e for run in runs for e in run.records],
    )
    rows = [["object", "frames that show it", "with a set", "least epsilon"]]
    for model in bundle.objects:
        count = calibration.of(model.name, "pose").rows
        rows.append(
            [model.name, str(frames_showing(model, records)), str(count), f"{least_epsilon(count, None):g}"]
        )
    print(f"In {precision}:", format_table(rows), sep="\n", flush=True)
    for warning in filter(None, (label_warning(model, records) for model in bundle.objects if describe)):
        print(warning)
    for model in bundle.objects:
        try:
            rule.thresholds(model.name, calibration.of(model.name, rule.score))
        except ValueError as error:
            raise ValueError(
                f"nothing was written. {str(error).replace('raise epsilon', 'raise --epsilon')}"
            ) from error
    return calibration


def _preview(args: argparse.Namespace, bundle: "Bundle") -> None:
    from purse_ros.datasets.contact_sheet import SHEET_FRAMES, contact_sheet, evenly_spaced
    from purse_ros.datasets.sources import describe_truth, open_data
    from purse_ros.support.pictures import save_sheet

    count = max(3, SHEET_FRAMES // len(args.data))
    sources = [open_data(path, dataset_options(args, bundle)) for path in args.data]
    for data in sources:
        counts = "".join(f"; {number} {cause}" for cause, number in data.left_out.items())
        head = f"{data.path}: {len(data)} labelled frames of {len(data) + data.left_out.total()}{counts}."
        print(head, describe_truth(data), *data.remarks, sep="\n  ")
    frames = (frame for data in sources for frame in data.frames(evenly_spaced(data.positions, count)))
    save_sheet(args.preview, [contact_sheet(frames, bundle.objects)])
    print(
        f"Wrote {args.preview}. If each green outline sits on its object, run this again without --preview."
    )
