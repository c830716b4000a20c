"""Label a bag in which the objects stand still and the camera moves, or declare it free of them."""

import argparse
import math
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from purse_ros.cli.options import (
    add_angle_and_distance,
    add_device,
    add_poses,
    add_topics,
    between,
    dataset_options,
    output,
    pose_source,
)

if TYPE_CHECKING:
    from purse_ros.bundle import Bundle
    from purse_ros.datasets.labels_file import StillObject
    from purse_ros.labelling.board import Board
    from purse_ros.labelling.recording import StillRecording

_MARKER_SHARE = 0.75


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", nargs="?", help="a bundle's folder; it needs no calibration")
    add("data", metavar="BAG", nargs="?", type=Path)
    add("--out", type=Path, metavar="JSON", help="(default: BAG.labels.json, where other verbs find it)")
    add("--replace", action="store_true", help="write over labels that are there")
    add("--confirm", type=Path, metavar="JSON", help="accept these labels, having seen their contact sheet")
    add_angle_and_distance(
        parser, "--label-error", "how far the labels may be off, at least (default: 1 0.002)"
    )
    group = parser.add_argument_group("the camera's motion")
    either, add = group.add_mutually_exclusive_group().add_argument, group.add_argument
    either(
        "--fixed-frame",
        default="",
        metavar="SOURCE",
        help="a TF frame or pose topic that the objects rest in",
    )
    either("--board", type=_squares, metavar="COLUMNSxROWS", help="a ChArUco board's squares, such as 7x5")
    add(
        "--square",
        type=between(0.002, 0.5),
        metavar="METRES",
        help="a square's side, as measured on the print",
    )
    add(
        "--marker",
        type=between(0.001, 0.5),
        metavar="METRES",
        help=f"(default: {_MARKER_SHARE} of the square)",
    )
    add("--dictionary", default="5X5_250", help="OpenCV's name for the markers (default: %(default)s)")
    add("--legacy-board", action="store_true", help="it has an even number of rows, and starts with a marker")
    add("--print-board", type=output(".pdf"), metavar="PDF", help="write that board to print, and stop")
    add = parser.add_argument_group("the objects' poses").add_argument
    add(
        "--page",
        type=output(".html", ".htm"),
        metavar="HTML",
        help="write a page on which to mark points, and stop",
    )
    add("--marks", type=Path, metavar="FILE", help="those points (default: fit the network's estimates)")
    add("--views", type=between(6, 10_000), help="frames to fit (default: 100), or to show on the page (12)")
    add("--only", action="append", metavar="OBJECT", help="label this object; may be repeated")
    add(
        "--absent",
        nargs="*",
        metavar="OBJECT",
        help="declare that no frame shows these, or any of the objects",
    )
    add_topics(parser)
    add_poses(parser)
    add_device(parser)


def _squares(text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"(\d+) ?[xX×] ?(\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text} is not like 7x5")
    return int(size[1]), int(size[2])


def run(args: argparse.Namespace) -> None:
    from purse_ros.datasets.labels_file import Labels

    if args.confirm:
        replace(Labels.load(args.confirm), confirmed=True).save(args.confirm)
        return print(f"Confirmed {args.confirm}.")
    if args.print_board:
        _board(args).save_pdf(args.print_board)
        return print(f"Wrote {args.print_board}. Print it at 100%, mount it flat, and measure its squares.")
    if not args.data:
        raise ValueError("give a BUNDLE and a BAG.")
    return _label(args)


def _label(args: argparse.Namespace) -> None:
    from purse_ros.bundle import Bundle, bundle_folder
    from purse_ros.conformal.scores import LabelError
    from purse_ros.datasets.bags.bag import Bag
    from purse_ros.datasets.contact_sheet import SHEET_FRAMES, contact_sheet
    from purse_ros.datasets.frame import Label
    from purse_ros.datasets.labels_file import Labels, StillObject, labels_path
    from purse_ros.labelling.marks_page import write_marking_page
    from purse_ros.labelling.recording import StillRecording
    from purse_ros.support.files import check_writable
    from purse_ros.support.pictures import save_sheet

    bundle, board = Bundle.load(bundle_folder(args.bundle)), _board(args) if args.board else None
    models = {model.name: model for model in bundle.objects}
    absent = [] if args.absent is None else args.absent or args.only or list(models)
    for name in {*absent, *(args.only or ())}.difference(models):
        raise ValueError(f"the bundle has no object {name!r}. Choose among {', '.join(models)}.")
    present = [name for name in args.only or models if name not in absent]
    if present and not (board or args.fixed_frame):
        raise ValueError(
            "say how the camera moves, with --board or --fixed-frame; or declare the objects --absent."
        )
    if absent and args.span:
        raise ValueError(
            "--absent speaks for the whole bag. Drop --span here, and give it to `purse evaluate`."
        )
    if args.page and not present:
        raise ValueError("no object is left to mark. Drop --absent.")
    bag = Bag(args.data, dataset_options(args, bundle), False, args.fixed_frame)
    path = args.out or labels_path(bag.path)
    if path.exists() and not (args.replace or args.page):
        raise ValueError(f"{path} exists. Add --replace to write over it.")
    check_writable(args.page or path)
    for remark in bag.remarks:
        print(f"{bag.path}: {remark}")
    objects = {
        name: StillObject(models[name].bop_id, None, LabelError(), {"pose": "declared absent"})
        for name in absent
    }
    if not present:
        Labels(bag.index.identity, True, objects, {}).save(path)
        return print(f"Wrote {path}: no frame shows {', '.join(absent)}.")

    scene = StillRecording(bag, board, args.fixed_frame)
    print(f"The camera's pose is known in {len(scene.poses)} of {len(bag)} frames.", flush=True)
    if args.page:
        views, command = scene.some(args.views or SHEET_FRAMES), _marks_command(args.argv)
        write_marking_page(args.page, [models[name] for name in present], views, bag.index.identity, command)
        return print(f"Open {args.page}, mark the points and save them. Then run: {command}")
    found = _find(args, bundle, scene, present)
    frames = (
        replace(
            frame,
            labels=tuple(
                Label(each.bop_id, (pose @ each.pose).as_matrix()) for each in found.values() if each.pose
            ),
        )
        for frame, pose in scene.some(SHEET_FRAMES)
    )
    sheet = path.with_name(f"{path.name.removesuffix('.json')}.sheet.png")
    save_sheet(sheet, [contact_sheet(frames, bundle.objects)])
    Labels(bag.index.identity, bool(args.marks), {**objects, **found}, scene.poses).save(path)
    print(f"Wrote {path} and {sheet}. Check that each green outline sits on its object.")
    if not args.marks:
        print(f"If so, run: purse label --confirm {shlex.quote(str(path))}")


def _marks_command(argv: list[str]) -> str:
    """The command line that wrote the page, with --marks in place of the page's own options."""
    own = argparse.ArgumentParser(add_help=False)
    for option in ("--page", "--views", "--marks"):
        own.add_argument(option)
    verb, *others = own.parse_known_args(argv)[1]
    return shlex.join(["purse", verb, "--marks", "marks.json", *others])


def _board(args: argparse.Namespace) -> "Board":
    from purse_ros.labelling.board import Board

    if not (args.board and args.square):
        raise ValueError("a board needs both --board and --square, such as --board 7x5 --square 0.035.")
    marker, dictionary = (
        args.marker or _MARKER_SHARE * args.square,
        args.dictionary.upper().removeprefix("DICT_"),
    )
    return Board(args.board[0], args.board[1], args.square, marker, dictionary, args.legacy_board)


def _find(
    args: argparse.Namespace, bundle: "Bundle", scene: "StillRecording", names: list[str]
) -> "dict[str, StillObject]":
    from purse_ros.labelling.fitting import describe_depth, estimate_views, fit_views
    from purse_ros.labelling.marks import fit_marks, read_marks
    from purse_ros.support.progress import progress

    models = {model.name: model for model in bundle.objects if model.name in names}
    if args.marks:
        marks = {
            name: each for name, each in read_marks(args.marks, bundle.objects).items() if name in models
        }
        if not marks:
            raise ValueError(f"{args.marks} marks none of {', '.join(names)}. Check --only and --absent.")
        numbers = sorted({mark.frame for each in marks.values() for mark in each})
        views = {frame.location.image: (frame, pose) for frame, pose in scene.views(numbers)}
        solutions = {name: fit_marks(models[name], each, views) for name, each in marks.items()}
    else:
        count = min(args.views or 100, len(scene.poses))
        estimates = estimate_views(
            bundle,
            progress(scene.some(count), "views", "frame", count),
            args.device,
            args.depth,
            pose_source(args, bundle),
        )
        solutions = {name: fit_views(model, estimates[name]) for name, model in models.items()}
        for name in solutions if args.depth else ():
            print(f"{name}: {describe_depth(models[name], estimates[name], solutions[name].pose)}")
    method = "marked points" if args.marks else "a fit of the network's estimates"
    stated, found = dataset_options(args, bundle).label_error if args.label_error else None, {}
    for name, solution in solutions.items():
        found[name] = each = scene.still_object(models[name], solution, method, stated)
        print(
            f"{name}: from {method} in {solution.views} views, with a residual of {solution.residual:.2f} px. Its "
            f"label error is {math.degrees(each.error.angle):.2g}° and {each.error.distance:.2g} m."
        )
    return found
