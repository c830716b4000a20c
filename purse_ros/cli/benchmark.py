"""Time each stage and the whole, through the library, the command line and the ROS graph."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from purse_ros.cli.options import add_device, add_precision, add_topics, between, dataset_options, output

_SIZES = {"vga": (640, 480), "1080p": (1920, 1080)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "bundle",
        metavar="BUNDLE",
        nargs="?",
        default="demo",
        help="a calibrated bundle (default: %(default)s)",
    )
    add(
        "data", metavar="DATA", nargs="?", type=Path, help="a bag or a BOP folder, to time as well as renders"
    )
    add("--split", default="test", help="a BOP folder's subfolder (default: %(default)s)")
    add("--frames", type=between(2, 300), default=30, help="of each kind (default: %(default)s)")
    add(
        "--objects",
        nargs="*",
        type=between(1, 40),
        default=[1, 8, 32],
        metavar="N",
        help="in a rendered frame; with no number, DATA alone is timed (default: 1 8 32)",
    )
    add("--sizes", nargs="+", choices=_SIZES, default=list(_SIZES), help="of rendered frames (default: both)")
    add(
        "--skip",
        nargs="+",
        choices=("cli", "ros", "features", "train"),
        default=[],
        help="what to leave out",
    )
    add("--epsilon", type=float, default=0.1, help="of the sets (default: %(default)s)")
    add_device(parser)
    add_precision(parser, "the one that the node would run in")
    add("--threads", type=between(0, 256), default=0, help="(default: one a core, up to 8)")
    add("--json", type=output(".json"), help="write every figure")
    add_topics(parser)


def run(args: argparse.Namespace) -> None:
    import signal
    import tempfile

    import numpy as np

    from purse_ros.benchmark.sections import sections
    from purse_ros.benchmark.timing import HEADING, YARDSTICK
    from purse_ros.bundle import bundle_folder
    from purse_ros.datasets.sources import open_data
    from purse_ros.estimator import Estimator
    from purse_ros.support.files import check_writable, write_json

    if not (args.data or args.objects):
        raise ValueError("there is nothing to time. Give DATA, or a number after --objects.")
    if args.depth and not args.data:
        raise ValueError("--depth times the depth images in DATA. Give some, as from `purse simulate`.")
    if args.span and not args.data:
        raise ValueError("--span is a part of a bag. Give that as DATA.")
    check_writable(args.json)
    for number in (signal.SIGTERM, signal.SIGHUP):  # They too must stop its processes and remove its frames.
        signal.signal(number, signal.default_int_handler)
    folder = bundle_folder(args.bundle)
    estimator = Estimator.load(
        folder, args.epsilon, device=args.device, precision=args.precision, threads=args.threads
    )
    if estimator.bundle.is_external:
        raise ValueError(
            "this bundle finds nothing by itself. Leave it out: `purse benchmark` times given poses too."
        )
    pipeline, grids = (
        estimator.pipeline,
        [(*_SIZES[size], count) for size in args.sizes for count in args.objects],
    )
    given = args.data and open_data(args.data, dataset_options(args, estimator.bundle), need_labels=False)
    options = {
        "bundle": str(folder.absolute()),
        "epsilon": args.epsilon,
        "device": pipeline.engine.device,
        "precision": pipeline.precision,
        "threads": pipeline.threads,
        "simulated": estimator.calibration.simulated,
    }
    print("{bundle}, on {device} in {precision}, with {threads} thread(s).".format(**options), flush=True)
    if "ros" not in args.skip and not find_spec("rclpy"):
        print("ROS 2 is not available, so the graph is left out.")
        args.skip.append("ros")
    estimator.warm_up()  # Compiles, the first time, what would otherwise count as start-up.
    unit, figures = None, []
    with tempfile.TemporaryDirectory() as scratch:
        for title, rows in sections(options, estimator, given, grids, args.frames, args.skip, Path(scratch)):
            print(f"\n{title}\n{HEADING}", flush=True)
            for row in rows:
                if row.name == YARDSTICK and row.seconds:
                    unit = float(np.median(row.seconds))
                print(row.line(unit), flush=True)
                figures.append({"section": title, **row.figures(unit)})
    if args.json:
        write_json(args.json, {**options, "rows": figures})
