"""Options that several verbs share."""

import argparse
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Number = TypeVar("Number", int, float)


def between(low: Number, high: Number) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = type(low)(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", help="cpu, cuda or cuda:N (default: CUDA where there is one)"
    )


def add_bundle(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or `demo` for the packaged one")


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", type=Path, help="a BOP folder")
    parser.add_argument("--split", default="test", help="its subfolder to read (default: %(default)s)")


def require_ros() -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise ValueError(
            "ROS 2 is not available. Source your distribution, or install this package's `ros` extra."
        )
