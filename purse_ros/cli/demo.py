"""Run a simulated camera, the node and the example planner, measure coverage, and look until a grasp is sure."""

import argparse
from pathlib import Path

from purse_ros.cli.options import between, require_ros


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--frames", type=between(1, 100_000), default=60, help="sets to check (default: %(default)s)")
    add("--epsilon", type=float, default=0.1, help="the allowed miss rate (default: %(default)s)")
    add("--no-depth", action="store_true", help="go by colour alone")
    add("--picture", type=Path, default=Path("purse_demo.png"), help="the PNG to save (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    require_ros()
    from purse_ros.ros.demo import run_demo

    run_demo(args.frames, args.epsilon, args.picture, not args.no_depth)
