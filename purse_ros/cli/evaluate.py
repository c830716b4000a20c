"""Measure coverage, accuracy and set size on labelled frames that did not set the threshold."""

import argparse
import math

from purse_ros.cli.options import add_bundle, add_data, add_device, between

_SPLITS, _MEASURED_SPLITS = 200, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    add_data(parser)
    add = parser.add_argument
    add("--epsilon", type=float, default=0.1, help="the allowed miss rate (default: %(default)s)")
    add("--delta", type=float, help="the allowed share of calibrations that miss more often than epsilon")
    add("--score", default="", help="pose (the default), ellipse, ball or vote")
    add("--per-keypoint", action="store_true", help="calibrate each keypoint alone")
    add(
        "--resplit",
        action="store_true",
        help="ignore the bundle's calibration, and calibrate on splits of DATA",
    )
    add(
        "--grasp",
        nargs=2,
        type=between(0.0, 1000.0),
        default=(20.0, 0.08),
        metavar=("DEGREES", "METRES"),
        help="the error that a grasp tolerates (default: 20 0.08)",
    )
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np
    from tqdm import tqdm

    from purse_ros.bundle import Bundle, bundle_folder
    from purse_ros.conformal.calibration import CALIBRATION, Calibration, Rule
    from purse_ros.datasets.bop import BopFolder
    from purse_ros.evaluation.metrics import Grasp, Tally, evaluate, random_splits
    from purse_ros.evaluation.records import record
    from purse_ros.evaluation.table import format_figures

    rule, folder = Rule(args.epsilon, args.delta, args.score, args.per_keypoint), bundle_folder(args.bundle)
    bundle, data = Bundle.load(folder), BopFolder(args.data, args.split)
    calibrated = (folder / CALIBRATION).exists() and not args.resplit
    stored = Calibration.load(folder, bundle.fingerprint) if calibrated else None
    records = record(bundle, data, args.device, (rule.score,))

    seen = set(stored.frames) if stored else set()
    fresh = [entry for entry in records if entry.digest not in seen]
    if stored and fresh:
        reused = len(records) - len(fresh)
        trials = [(stored, fresh)]
        method = f"Testing the stored calibration on {len(fresh)} frames; {reused} that made it are left out."
    else:
        trials = random_splits(bundle, records, _SPLITS, np.random.default_rng(0))
        held_out = len(trials[0][1])
        method = (
            f"{'These frames made the calibration, so it is not used. ' if stored else ''}Means over {_SPLITS} random "
            f"splits: {len(records) - held_out} frames calibrate and the other {held_out} report."
        )
    print(method, flush=True)
    grasp = Grasp(math.radians(args.grasp[0]), args.grasp[1])
    tallies = [
        evaluate(model, trials, rule, grasp, _MEASURED_SPLITS)
        for model in tqdm(bundle.objects, desc="objects", leave=False, disable=None)
    ]
    figures = {model.name: tally.figures() for model, tally in zip(bundle.objects, tallies, strict=True)}
    if len(tallies) > 1:
        figures["(all)"] = Tally.pooled(tallies).figures()
    print(
        f"Score {rule.score}, {'per keypoint' if rule.per_keypoint else 'joint'}, epsilon {rule.epsilon:g}"
        f"{f', delta {rule.delta:g}' if rule.delta else ''}; grasp tolerance {args.grasp[0]:g}°, {args.grasp[1]:g} m.\n"
    )
    print(format_figures(figures))
