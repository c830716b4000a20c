"""Measure coverage, accuracy and set size on labelled frames that did not set the threshold."""

import argparse
import math
import sys
from dataclasses import replace

from purse_ros.cli.options import (
    add_angle_and_distance,
    add_bundle,
    add_data,
    add_precision,
    add_running,
    between,
    chosen_objects,
    output,
    pose_source,
    run_data,
)

LIMIT_NOT_MET = 3  # the exit status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    add_data(parser, "+")
    add = parser.add_argument
    add("--epsilon", type=float, help="the allowed miss rate (default: 0.1)")
    add("--delta", type=float, help="the allowed share of calibrations that miss more often than epsilon")
    add(
        "--score",
        default="",
        help="pose (the default), ellipse, ball or vote; or radius, for --poses with no picture",
    )
    add("--per-keypoint", action="store_true", help="calibrate each keypoint alone")
    add(
        "--resplit",
        action="store_true",
        help="ignore the bundle's calibration, and calibrate on splits of DATA",
    )
    add("--split-by", choices=("frame", "time", "bag"), default="", help="what those splits keep together")
    add("--recorded", action="store_true", help="score the sets that the node published in the bag")
    add("--purses", default="", metavar="TOPIC", help="the same, where the bag has several nodes")
    add("--only", action="append", metavar="OBJECT", help="report on this object; may be repeated")
    add_angle_and_distance(
        parser, "--grasp", "the error that a grasp tolerates (default: 20 0.08)", (20.0, 0.08)
    )
    add(
        "--views",
        type=between(1, 8),
        default=1,
        metavar="N",
        help="report on sets fused from this many views",
    )
    add_angle_and_distance(
        parser,
        "--camera-error",
        "for --views, how far off a camera pose may be (default: 0.2 0.001; 0 0 for BOP)",
    )
    add_running(parser)
    add_precision(parser, "the one that the node would run in")
    add = parser.add_argument_group("files to write").add_argument
    add(
        "--report", type=output(".html", ".htm"), metavar="HTML", help="verdicts, advice, charts and pictures"
    )
    add("--json", type=output(".json"), help="every figure")
    add("--bop-results", type=output(".csv"), metavar="CSV", help="the estimates, for the BOP toolkit")
    limits = parser.add_argument_group(
        f"limits that each object must meet, or the exit status is {LIMIT_NOT_MET}"
    )
    limits.add_argument("--min-coverage", type=between(0.0, 1.0), metavar="SHARE")
    limits.add_argument("--min-answered", type=between(0.0, 1.0), metavar="SHARE")
    add_angle_and_distance(limits, "--max-bound", "the median certified bound, at the object's centre")


def run(args: argparse.Namespace) -> int:
    from purse_ros.bundle import Bundle, bundle_folder
    from purse_ros.calibrating.offsets import check_offsets
    from purse_ros.calibrating.runs import label_errors
    from purse_ros.conformal.calibration import Calibration
    from purse_ros.conformal.calibration_files import PRECISIONS, calibrated
    from purse_ros.conformal.rule import Rule
    from purse_ros.conformal.source import PoseSource
    from purse_ros.datasets.bags.bag import Bag
    from purse_ros.evaluation.fused import FUSED_SPLITS, FusedEvaluation
    from purse_ros.evaluation.metrics import Grasp, evaluate
    from purse_ros.evaluation.plan import (
        MEASURED_SPLITS,
        SPLITS,
        depth_remarks,
        plan_estimated,
        plan_recorded,
        void_remarks,
    )
    from purse_ros.evaluation.results import Limits, Results
    from purse_ros.evaluation.table import format_figures
    from purse_ros.fusion.group_calibration import GroupCalibration
    from purse_ros.fusion.views import EXACT_CAMERA, USUAL_CAMERA, CameraError
    from purse_ros.networks.engines.engine import precisions
    from purse_ros.objects.symmetry import near_symmetry_advice
    from purse_ros.support.files import check_writable
    from purse_ros.support.progress import progress

    recorded, folder = bool(args.recorded or args.purses), bundle_folder(args.bundle)
    if recorded and (
        args.epsilon or args.delta or args.score or args.per_keypoint or args.resplit or args.depth
    ):
        raise ValueError(
            "recorded sets are as the node made them. Drop --recorded, or the options that change sets."
        )
    if args.views > 1 and (recorded or args.report or args.bop_results):
        raise ValueError(
            "--recorded, --report and --bop-results are of single frames. Drop them, or --views."
        )
    if args.camera_error and args.views == 1:
        raise ValueError("--camera-error is for fused sets. Add --views.")
    camera_error = args.camera_error and CameraError.checked(
        (math.radians(args.camera_error[0]), args.camera_error[1])
    )
    rule = Rule(0.1 if args.epsilon is None else args.epsilon, args.delta, args.score, args.per_keypoint)
    bundle, limits = Bundle.load(folder), Limits(args.min_coverage, args.min_answered, args.max_bound)
    names = chosen_objects(bundle, args.only)
    if rule.score not in bundle.scores:
        raise ValueError(f"the bundle has no score {rule.score!r}. Choose among {', '.join(bundle.scores)}.")
    offered = PRECISIONS if recorded else precisions(args.device, args.precision)
    uses_stored = recorded or (calibrated(folder, depth=args.depth) and not args.resplit)
    stored = Calibration.load(folder, bundle.fingerprint, offered, args.depth) if uses_stored else None
    precision = stored.precision if stored else offered[0]
    colour = Calibration.load(folder, bundle.fingerprint, [precision]) if stored and args.depth else None
    if stored and not args.only:  # A part that was added may still wait for its calibration.
        names = [model.name for model in bundle.serving((colour or stored).distances).objects]
        if waiting := [model.name for model in bundle.objects if model.name not in names]:
            print(f"These have no calibration yet, and are left out: {', '.join(waiting)}.")
    models = [model for model in bundle.objects if model.name in names]
    for model in (each for each in models if each.near_symmetry_options):
        print(near_symmetry_advice(model.name, model.near_symmetry_options))
    check_writable(args.json, args.bop_results, args.report)
    depth = (stored.distances if stored else names) if args.depth else ()
    source = PoseSource() if recorded else pose_source(args, bundle)
    if stored:
        if args.offset and source.offsets != stored.source.offsets:
            raise ValueError("the calibration has its own offsets. Drop --offset, or add --resplit.")
        source = replace(source, offsets=stored.source.offsets)
        rule = replace(rule, score=stored.default_score) if not (args.score or args.per_keypoint) else rule
    runs = run_data(
        args,
        bundle,
        (rule.score,),
        precision,
        probe=stored.probe if stored else (),
        depth=depth,
        source=source,
        only=names,
    )

    records = [entry for each in runs for entry in each.records]
    if not stored:
        check_offsets(models, records, source)
    splits = FUSED_SPLITS if args.views > 1 else SPLITS
    if recorded:
        each_stored = [
            Calibration.load(folder, bundle.fingerprint, [each], kind)
            for kind in (False, True)
            for each in calibrated(folder, depth=kind)
        ]
        trials, method = plan_recorded(records, each_stored)
    else:
        trials, method = plan_estimated(bundle, records, stored, args.split_by, colour, splits)
        method.append(
            f"Score {rule.score}, {'per keypoint' if rule.per_keypoint else 'joint'}, epsilon {rule.epsilon:g}"
            f"{f', delta {rule.delta:g}' if rule.delta else ''}, in {precision}{', with depth' * args.depth}."
        )
    if len(trials) > 1 and limits != Limits() and not args.resplit:
        raise ValueError(
            "limits need a stored calibration and frames that did not make it. Give other frames, or add --resplit."
        )
    method.append(f"Grasp tolerance {args.grasp[0]:g}°, {args.grasp[1]:g} m at the object's centre.")
    measure = evaluate
    if args.views > 1:
        groups = GroupCalibration.load(folder, stored) if stored and len(trials) == 1 else None
        error = camera_error or (
            USUAL_CAMERA if any(isinstance(run.data, Bag) for run in runs) else EXACT_CAMERA
        )
        fused = FusedEvaluation(records, label_errors(runs), args.views, error, groups)
        measure = fused.tally
        method.append(
            f"Sets are fused from {args.views} distinct views, with a camera error of {math.degrees(error.angle):g}° "
            f"and {error.distance:g} m. Each group counts as one frame."
        )
    print(*method, sep="\n", flush=True)
    grasp = Grasp(math.radians(args.grasp[0]), args.grasp[1])
    tallies = {
        model.name: measure(model, trials, rule, grasp, MEASURED_SPLITS)
        for model in progress(models, "sets", "object")
    }
    remarks = void_remarks(tallies.values()) + depth_remarks(names, records)
    results = Results(
        bundle, runs, trials, rule, grasp, method + remarks, tallies, limits, args.depth, args.views
    )
    print(*remarks, "", format_figures(results.figures), sep="\n", flush=True)

    if args.json:
        results.write_json(args.json)
    if args.report:
        from purse_ros.evaluation.report.page import write_report

        write_report(args.report, results)
    if args.bop_results:
        results.write_bop_results(args.bop_results)
    for failure in results.failures:
        print(f"purse evaluate: {failure}.", file=sys.stderr)
    return LIMIT_NOT_MET if results.failures else 0
