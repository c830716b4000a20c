"""Calibrate a bundle on labelled frames from the camera that it will run on."""

import argparse

from purse_ros.cli.options import add_bundle, add_data, add_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    add_data(parser)
    parser.add_argument("--simulated", action="store_true", help="the frames are renders")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from purse_ros.bundle import Bundle, bundle_folder
    from purse_ros.conformal.calibration import CALIBRATION, Rule
    from purse_ros.conformal.thresholds import least_epsilon
    from purse_ros.datasets.bop import BopFolder
    from purse_ros.evaluation.records import calibrate, record
    from purse_ros.evaluation.table import format_table
    from purse_ros.files import write_whole

    folder = bundle_folder(args.bundle)
    bundle, data = Bundle.load(folder), BopFolder(args.data, args.split)
    records = record(bundle, data, args.device)
    calibration = calibrate(bundle, records, args.simulated or data.simulated, np.random.default_rng(0))
    rows = [["object", "frames that show it", "with a set", "least epsilon"]]
    for model in bundle.objects:
        shown = sum(len(entry.sightings[model.name].truths) > 0 for entry in records)
        count = len(calibration.of(model.name, Rule().score))
        if not count:
            raise ValueError(
                f"{model.name} (id {model.bop_id}) is labelled in {shown} frames and found in none, so nothing was "
                "written. Add frames that show it, or train for longer."
            )
        rows.append([model.name, str(shown), str(count), f"{least_epsilon(count, None):g}"])
    print(format_table(rows))
    path = folder / CALIBRATION
    if path.exists():
        previous = path.with_suffix(".previous.json")
        write_whole(previous, path.read_bytes())
        print(f"Kept the calibration that was there as {previous}.")
    calibration.save(folder)
    print(
        f"Wrote {path} from {len(records)} distinct {'rendered' if calibration.simulated else 'real'} frames."
    )
    print("Any network can be calibrated, however poor. `purse evaluate` shows how large its sets are.")
