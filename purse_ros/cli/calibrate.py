"""Calibrate a bundle on labelled frames from the camera that it will run on."""

import argparse
from dataclasses import replace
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
    from purse_ros.bundle import Bundle, ObjectModel
    from purse_ros.calibrating.records import Record
    from purse_ros.conformal.calibration import Calibration

_FAR_DEGREES, _FAR_SHARE = 30, 0.5  # The share is of the object's diameter.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    add_data(parser, several=True)
    parser.add_argument("--simulated", action="store_true", help="the frames are renders")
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
    from purse_ros.conformal.calibration import calibrated, calibration_file
    from purse_ros.networks.engines.engine import precisions
    from purse_ros.support.files import check_writable, write_whole

    folder = bundle_folder(args.bundle)
    bundle = Bundle.load(folder)
    check_writable(args.preview or calibration_file(folder, "float32"))
    if args.preview:
        return _preview(args, bundle)
    wanted = [each for asked in args.precision or [None] for each in precisions(bundle, args.device, asked)]
    calibrations = [_calibrate(args, bundle, each, each == wanted[0]) for each in dict.fromkeys(wanted)]

    # Every earlier calibration goes, or another device would run by the frames that these replace.
    for path in (calibration_file(folder, each) for each in calibrated(folder)):
        previous = path.with_suffix(".previous.json")
        write_whole(previous, path.read_bytes())
        print(f"Kept the calibration that was there as {previous}.")
    for precision in set(calibrated(folder)).difference(wanted):
        calibration_file(folder, precision).unlink()
        print(f"The bundle no longer runs in {precision}.")
    for calibration in calibrations:
        calibration.save(folder)
        print(
            f"Wrote {calibration_file(folder, calibration.precision)} from {len(calibration.frames)} distinct "
            f"{'rendered' if calibration.simulated else 'real'} frames."
        )
    print("Any network can be calibrated, however poor. `purse evaluate` shows how large its sets are.")


def _calibrate(args: argparse.Namespace, bundle: "Bundle", precision: str, describe: bool) -> "Calibration":
    import numpy as np

    from purse_ros.calibrating.records import calibrate
    from purse_ros.conformal.calibration import Rule
    from purse_ros.conformal.thresholds import least_epsilon
    from purse_ros.evaluation.table import format_table

    runs = run_data(args, bundle, bundle.scores, precision, describe)
    records, kinds = (
        [entry for each in runs for entry in each.records],
        {each.data.simulated for each in runs},
    )
    if len(kinds) > 1 and not args.simulated:
        raise ValueError("DATA mixes renders with real frames. Calibrate on the kind that the node will see.")
    calibration = calibrate(
        bundle, records, args.simulated or kinds.pop(), np.random.default_rng(0), precision
    )
    calibration = replace(
        calibration, origins=[{**each.summary(), "path": each.data.path.name} for each in runs]
    )
    rows = [["object", "frames that show it", "with a set", "least epsilon"]]
    for model in bundle.objects:
        shown = sum(len(entry.sightings[model.name].truths) > 0 for entry in records)
        count = len(calibration.of(model.name, Rule().score))
        if not count:
            remedy = (
                "Check the keypoints' order, and `purse adopt`'s --logits, --mean, --std and --bgr."
                if bundle.onnx
                else "Add frames that show it, or train for longer."
            )
            raise ValueError(
                f"{model.name} (id {model.bop_id}) is labelled in {shown} frames and found in none, so nothing was "
                f"written. {remedy}"
            )
        rows.append([model.name, str(shown), str(count), f"{least_epsilon(count, None):g}"])
    print(f"In {precision}:", format_table(rows), sep="\n", flush=True)
    for model in bundle.objects if describe else ():
        _doubt_labels(model, records)
    return calibration


def _doubt_labels(model: "ObjectModel", records: "list[Record]") -> None:
    """Another thing's pose calibrates as well as the object's own, and the promise is then about that thing."""
    import numpy as np

    from purse_ros.calibrating.records import Kept
    from purse_ros.geometry.symmetry import errors_modulo

    errors = []
    for sighting in (entry.sightings[model.name] for entry in records):
        truths = sighting.truths[:, :3, :3], sighting.truths[:, :3, 3]
        for each in sighting.predictions if sighting.distances else ():
            assert isinstance(each, Kept)
            angles, distances = errors_modulo(truths, each.fit[:2], model.symmetry.transforms)
            errors.append((np.degrees(angles[distances.argmin()]), distances.min()))
    degrees, metres = np.median(errors, axis=0)
    if degrees > _FAR_DEGREES or metres > _FAR_SHARE * model.diameter:
        print(
            f"Warning: {model.name}'s estimates lie a median {degrees:.0f}° and {metres:.2g} m from its labels. "
            "If the labels are wrong, so is the promise. Check them with --preview."
        )


def _preview(args: argparse.Namespace, bundle: "Bundle") -> None:
    from purse_ros.datasets.sources import describe_truth, open_data
    from purse_ros.evaluation.picture import SHEET_FRAMES, contact_sheet, evenly_spaced, save_sheet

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
