"""Publish a data set as a camera, on `image` and `camera_info`, once something subscribes."""

import argparse
import itertools

from purse_ros.cli.options import add_data, between, require_ros


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument(
        "--rate", type=between(0.01, 1000.0), default=5.0, help="in Hz (default: %(default)s)"
    )
    parser.add_argument("--loop", action="store_true", help="start over at the end, until interrupted")
    parser.add_argument(
        "--ros-args", nargs=argparse.REMAINDER, default=[], help="remappings, as for any node"
    )


def run(args: argparse.Namespace) -> None:
    require_ros()
    from purse_ros.datasets.bop import BopFolder
    from purse_ros.ros.replay import Replay
    from purse_ros.ros.running import ros_context

    data = BopFolder(args.data, args.split, need_labels=False)
    frames = itertools.chain.from_iterable(itertools.repeat(data)) if args.loop else data
    with ros_context(["--ros-args", *args.ros_args]):
        print(f"Published {Replay(data.bop_ids).play(frames, args.rate)} frames.")
