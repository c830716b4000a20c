"""Say what a bundle holds and lacks, or how a mesh is read."""

import argparse
import shlex
from pathlib import Path

from purse_ros.cli.options import output
from purse_ros.cli.train import add_units, add_up_axis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="BUNDLE|MESH", help="a bundle's folder or `demo`; or a mesh, or a folder of them"
    )
    add = parser.add_argument_group("for a bundle").add_argument
    add("--epsilon", type=float, help="the miss rate to count frames for (default: 0.1)")
    add("--delta", type=float, help="the share of calibrations that may fall short of it")
    group = parser.add_argument_group("for a mesh")
    add_units(group)
    add_up_axis(group)
    group.add_argument("--picture", type=output(".png"), metavar="PNG", help="draw it as training will")


def run(args: argparse.Namespace) -> None:
    from purse_ros.bundle import bundle_folder
    from purse_ros.training.objects import names_meshes

    if args.path != "demo" and names_meshes(Path(args.path)):
        _refuse(args, ("epsilon", "delta"), "a mesh")
        _show_meshes(args)
    else:
        from purse_ros.calibrating.bundle_summary import summarize_bundle
        from purse_ros.conformal.rule import Rule

        rule = Rule(Rule.epsilon if args.epsilon is None else args.epsilon, args.delta)
        paragraphs = summarize_bundle(bundle_folder(args.path), rule)
        _refuse(args, ("units", "up_axis", "picture"), "a bundle")
        print(*paragraphs, sep="\n\n")


def _refuse(args: argparse.Namespace, names: tuple[str, ...], kind: str) -> None:
    for name in names:
        if getattr(args, name) is not None:
            raise ValueError(f"{args.path} is {kind}. Drop --{name.replace('_', '-')}.")


def _show_meshes(args: argparse.Namespace) -> None:
    import numpy as np

    from purse_ros.objects.resting import DEFAULT_UP_AXIS
    from purse_ros.objects.symmetry import Symmetry
    from purse_ros.support.files import check_writable
    from purse_ros.support.pictures import save_sheet
    from purse_ros.training.mesh_picture import mesh_panels
    from purse_ros.training.mesh_summary import summarize_mesh
    from purse_ros.training.objects import TRAINING_DETAIL, mesh_sources
    from purse_ros.training.symmetries import Shape

    check_writable(args.picture)
    command, rows = ["purse", "train", args.path, *(["--units", args.units] if args.units else [])], []
    for source in mesh_sources([Path(args.path)], args.units):
        file, declared = source.read(), source.symmetry or Symmetry()
        undeclared, _ = Shape(source.path.stem, file.mesh).nearly_symmetric([], declared)
        command += [word for text in undeclared for word in ("--symmetry", text)]
        facts = summarize_mesh(file, declared, undeclared)
        print(source.path, *(f"  {heading:<9} {fact}" for heading, fact in facts.items()), "", sep="\n")
        if args.picture:
            up_axis = args.up_axis or file.up_axis or DEFAULT_UP_AXIS
            rows.append(mesh_panels(file.mesh.simplified(TRAINING_DETAIL), up_axis))
    if args.picture:
        save_sheet(args.picture, [np.vstack(column) for column in zip(*rows, strict=True)])
        print(f"Wrote {args.picture}.")
    if "--symmetry" in command:
        print(
            "With --symmetry, a set does not say which of the like poses is the true one. "
            "Drop it if your robot must know, as for a part with a tab."
        )
    command += ["--upright", f"--up-axis={args.up_axis}"] if args.up_axis else []
    print(f"Next: {shlex.join(command)} --out BUNDLE")
