"""Render labelled frames of a bundle's objects, with depth and camera poses."""

import argparse
import secrets
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from purse_ros.cli.options import add_bundle, between


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DATA", help="a new BOP folder, or with --arm a new bag")
    add("--frames", type=between(1, 1_000_000), default=100, help="(default: %(default)s)")
    add(
        "--arm", action="store_true", help="a wrist camera's way around one scene, and not independent scenes"
    )
    add("--any-orientation", action="store_true", help="(default: as the objects lay in training)")
    add("--seed", type=between(0, 2**32 - 1), help="(default: a new one each time)")


def run(args: argparse.Namespace) -> None:
    from purse_ros.bundle import Bundle, bundle_folder
    from purse_ros.datasets.bags.writer import FIXED_FRAME, write_bag
    from purse_ros.datasets.bop import write_scene
    from purse_ros.support.files import check_writable
    from purse_ros.support.progress import progress
    from purse_ros.training.simulator import Simulator

    models = Bundle.load(bundle_folder(args.bundle)).objects
    meshes = {model.bop_id: model.mesh for model in models}
    if args.out.exists():
        raise ValueError(f"{args.out} exists. Choose another name, or remove it.")
    check_writable(args.out)
    seed = secrets.randbits(32) if args.seed is None else args.seed
    resting, materials = [model.resting for model in models], [model.material for model in models]
    simulator = Simulator(meshes, not args.any_orientation, True, resting, materials)
    endless = simulator.arm(seed, args.frames) if args.arm else simulator.scenes(seed)
    frames = progress(islice(endless, args.frames), "rendering", "frame", args.frames)
    if args.arm:
        write_bag(args.out, frames, meshes, simulated=True)
    else:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(
            ".partial", ".", args.out.parent
        ) as scratch:  # It appears whole or not at all.
            write_scene(Path(scratch, "data", "test", "000001"), frames, simulated=True)
            Path(scratch, "data").rename(args.out)
    kind = f"a bag whose TF has the fixed frame {FIXED_FRAME}" if args.arm else "a BOP folder"
    print(f"Wrote {args.frames} frames of seed {seed} to {args.out}, {kind}.")
