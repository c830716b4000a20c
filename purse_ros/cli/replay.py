"""Publish a data set as a camera, on `image` and `camera_info`, once something subscribes; or write it as a bag."""

import argparse
import itertools
from pathlib import Path

from purse_ros.cli.options import add_data, between, dataset_options, require_ros


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--rate", type=between(0.01, 1000.0), help="in Hz (default: a bag's own, or else 5)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--loop", action="store_true", help="start over at the end, until interrupted")
    add("--record", type=Path, metavar="BAG", help="write a new bag in place of publishing; needs no ROS")
    parser.add_argument(
        "--ros-args", nargs=argparse.REMAINDER, default=[], help="remappings, as for any node"
    )


def run(args: argparse.Namespace) -> None:
    if not args.record:
        require_ros()
    from purse_ros.datasets.bags.writer import write_bag
    from purse_ros.datasets.sources import open_data
    from purse_ros.support.progress import progress

    data = open_data(args.data, dataset_options(args, None), need_labels=False)
    for remark in data.remarks:
        print(f"{data.path}: {remark}")
    if args.record:
        count = write_bag(
            args.record, progress(data, "recording", "frame"), data.bop_ids, data.simulated, args.rate
        )
        truth = (
            f"truth for the ids {data.bop_ids}" if data.bop_ids else "no poses; --truth ID=SOURCE adds them"
        )
        return print(f"Wrote {count} frames to {args.record}, with {truth}.")

    from purse_ros.ros.replay import Replay
    from purse_ros.ros.running import ros_context

    frames = itertools.chain.from_iterable(itertools.repeat(data)) if args.loop else data
    with ros_context(["--ros-args", *args.ros_args]):
        print(f"Published {Replay(data.bop_ids, data.simulated).play(frames, args.rate)} frames.")
