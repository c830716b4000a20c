"""Calibrate a bundle on labelled frames from the camera that it will run on."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from purse_ros.cli.options import (
    add_bundle,
    add_data,
    add_precision,
    add_running,
    chosen_objects,
    dataset_options,
    output,
    pose_source,
    run_data,
)

if TYPE_CHECKING:
    from purse_ros.bundle import Bundle
    from purse_ros.conformal.calibration import Calibration
    from purse_ros.fusion.group_calibration import GroupCalibration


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
    parser.add_argument(
        "--only",
        action="append",
        metavar="OBJECT",
        help="the other objects keep the calibration that they have",
    )
    add_running(parser)
    add_precision(parser, "each that the device can run", nargs="+")


def run(args: argparse.Namespace) -> None:
    from purse_ros.bundle import Bundle, bundle_folder
    from purse_ros.calibrating.recipe import write_recipe
    from purse_ros.conformal.calibration_files import calibrated, calibration_file, replace_calibrations
    from purse_ros.fusion.group_calibration import group_file
    from purse_ros.support.files import check_writable

    folder = bundle_folder(args.bundle)
    bundle = Bundle.load(folder)
    wanted_kinds = _kinds(args, folder, bundle)
    check_writable(args.preview or calibration_file(folder, "float32"))
    if args.preview:
        return _preview(wanted_kinds[0], bundle)
    results = []
    for each in wanted_kinds:
        recipe, wanted = write_recipe(vars(each), folder), _precisions(each)
        for precision in wanted:
            calibration, groups = _calibrate(each, folder, bundle, precision, precision == wanted[0])
            results.append((replace(calibration, recipe=recipe), groups))

    calibrations = [calibration for calibration, _ in results]
    kinds = {each.depth for each in calibrations}
    made = {(each.precision, each.depth) for each in calibrations}
    dropped = {(each, kind) for kind in kinds for each in calibrated(folder, depth=kind)} - made
    for previous in replace_calibrations(folder, [each.save for each in calibrations], kinds):
        print(f"Kept the calibration that was there as {previous}.")
    for precision, depth in sorted(dropped):
        print(f"The bundle no longer runs in {precision}{' with depth' * depth}.")
    for calibration, groups in results:
        print(
            f"Wrote {calibration_file(folder, calibration.precision, calibration.depth)} from "
            f"{len(calibration.frames)} distinct {'rendered' if calibration.simulated else 'real'} frames."
        )
        groups.save(folder, calibration)
        if sizes := [f"{len(each.scores)} of {each.views} views of {each.name}" for each in groups.groups]:
            print(
                f"Wrote {group_file(folder, calibration)} for fused sets, with these groups: {', '.join(sizes)}."
            )
    if kinds == {True}:
        print(
            "The calibration by colour, which serves where depth fails, is as it was. Drop --depth to renew it."
        )
    elif kinds == {False} and calibrated(folder, depth=True):
        print("The calibration with depth is as it was. Add --depth to renew it.")
    print("Any estimator can be calibrated, however poor. `purse evaluate` shows how large its sets are.")


def _kinds(args: argparse.Namespace, folder: Path, bundle: "Bundle") -> list[argparse.Namespace]:
    """The arguments of each calibration to make: with depth, by colour alone, or both."""
    from purse_ros.conformal.calibration import Calibration

    if not args.data:
        args = _following_recipe(args, folder)
    known: Collection[str] = ()
    try:
        for precision in _precisions(args) if args.depth else ():
            known = Calibration.load(folder, bundle.fingerprint, [precision]).distances
            if set(chosen_objects(bundle, args.only)) - set(known):
                raise ValueError("a part was added since")
    except ValueError:  # Depth needs one by colour to fall back on.
        without = {"depth": False, "depth_image": "", "depth_info": "", "max_depth_gap": None}
        without |= {} if known else {"only": None}
        return [args, argparse.Namespace(**vars(args) | without)]
    return [args]


def _precisions(args: argparse.Namespace) -> list[str]:
    from purse_ros.networks.engines.engine import precisions

    return list(
        dict.fromkeys(each for asked in args.precision or [None] for each in precisions(args.device, asked))
    )


def _following_recipe(args: argparse.Namespace, folder: Path) -> argparse.Namespace:
    """Take from the bundle's calibration whatever the command line leaves at its default."""
    from purse_ros.calibrating.recipe import read_recipe

    add_arguments(parser := argparse.ArgumentParser())
    defaults, given = vars(parser.parse_args(["BUNDLE"])), vars(args)
    recipe = {
        name: value
        for name, value in read_recipe(folder, args.depth).items()
        if given[name] == defaults[name]
    }
    return argparse.Namespace(**given | recipe)


def _calibrate(
    args: argparse.Namespace, folder: Path, bundle: "Bundle", precision: str, describe: bool
) -> "tuple[Calibration, GroupCalibration]":
    import numpy as np

    from purse_ros.calibrating.advice import advice, seldom_found
    from purse_ros.calibrating.calibrate import calibrate, frames_showing, label_warning
    from purse_ros.calibrating.groups import calibrate_groups
    from purse_ros.calibrating.offsets import check_offsets
    from purse_ros.calibrating.runs import label_errors
    from purse_ros.conformal.rule import Rule
    from purse_ros.conformal.scores import RADIUS, RADIUS_ONLY
    from purse_ros.conformal.thresholds import least_epsilon
    from purse_ros.support.tables import format_table

    rule, source = Rule(args.epsilon), pose_source(args, bundle)
    depth = chosen_objects(bundle, args.only) if args.depth else []
    runs = run_data(args, bundle, bundle.scores, precision, describe, depth=depth, source=source)
    records = [entry for run in runs for entry in run.records]
    check_offsets(list(bundle.objects), records, source)
    # Parts that were added apart may be calibrated apart.
    shown = {model.network for model in bundle.objects if frames_showing(model, records)}
    only = [model.name for model in bundle.objects if model.network in shown]
    only = chosen_objects(bundle, args.only) if args.only else only
    for model in (
        each for each in bundle.objects if describe and each.name in only and frames_showing(each, records)
    ):
        for line in advice(bundle, model, records):
            print(line)
    calibration = replace(calibrate(bundle, runs, precision, depth, only), source=source)
    rule = replace(rule, score=calibration.default_score)
    models = [model for model in bundle.objects if model.name in calibration.distances]
    rows = [["object", "frames that show it", "with a set", "least epsilon"]]
    for model in models:
        count = calibration.of(model.name, rule.score).rows
        rows.append(
            [model.name, str(frames_showing(model, records)), str(count), f"{least_epsilon(count, None):g}"]
        )
    print(f"In {precision}{', with depth' * args.depth}:", format_table(rows), sep="\n", flush=True)
    if describe and rule.score == RADIUS:
        print(f"Warning: {RADIUS_ONLY}")
    for warning in filter(None, (label_warning(model, records) for model in models if describe)):
        print(warning)
    for model in models:
        try:
            rule.thresholds(model.name, calibration.of(model.name, rule.score))
        except ValueError as error:
            cause = str(error).replace("raise epsilon", "raise --epsilon")
            found, frames = calibration.of(model.name, rule.score).rows, frames_showing(model, records)
            raise ValueError(f"nothing was written. {cause}{seldom_found(found, frames, rule)}") from error
    groups = calibrate_groups(models, records, rule.score, label_errors(runs), np.random.default_rng(0))
    if len(models) < len(bundle.objects):
        return _with_the_others(calibration, groups, folder, bundle)
    return calibration, groups


def _with_the_others(
    new: "Calibration", groups: "GroupCalibration", folder: Path, bundle: "Bundle"
) -> "tuple[Calibration, GroupCalibration]":
    from purse_ros.calibrating.merging import merged
    from purse_ros.conformal.calibration import Calibration

    try:
        stored = Calibration.load(folder, bundle.fingerprint, [new.precision], new.depth)
    except ValueError:
        stored = new
    whole = merged(stored, new)
    if kept := [name for name in whole.distances if name not in new.distances]:
        print(f"These keep their calibration: {', '.join(kept)}.")
    if missing := [model.name for model in bundle.objects if model.name not in whole.distances]:
        if not new.depth and len(bundle.serving(whole.distances).objects) > len(whole.distances):
            raise ValueError(
                f"nothing was written, as {', '.join(missing)} would have no calibration in {new.precision}. "
                "Give frames of them too, without --only."
            )
        print(
            f"These {'will go by colour alone' if new.depth else 'wait for their frames'}: {', '.join(missing)}."
        )
    others = [each for each in groups.load(folder, stored).groups if each.name in kept]
    return whole, replace(groups, groups=others + groups.groups)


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
