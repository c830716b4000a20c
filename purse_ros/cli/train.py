"""Train a bundle from meshes."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from purse_ros.cli.options import add_device, between

if TYPE_CHECKING:
    from purse_ros.objects.model import ObjectModel
    from purse_ros.training.objects import Objects

_STEPS_PER_OBJECT = 500  # 5 to 15 minutes on two cores
_KEYPOINTS = 16


def add_units(parser: Any) -> None:
    parser.add_argument(
        "--units",
        choices=("m", "cm", "mm", "in"),
        help="for PLY, OBJ and STL files, which do not state theirs",
    )


def add_up_axis(parser: Any) -> None:
    parser.add_argument(
        "--up-axis",
        choices=("x", "y", "z", "-x", "-y", "-z"),
        help="the axis that points up when an object stands, such as --up-axis=-z (default: the file's, or z)",
    )


def add_objects(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "meshes",
        metavar="MESH",
        nargs="*",
        type=Path,
        help="PLY, OBJ, STL, glTF, COLLADA, STEP or 3MF files, or a folder of them; package:// paths too",
    )
    add_units(parser)
    add(
        "--no-colors",
        action="store_true",
        help="the files' colours are not the objects': take them to have any",
    )
    add(
        "--color",
        action="append",
        default=[],
        metavar="[NAME=]COLOR",
        help="an object's one colour, such as yellow or 'box=#d0a020', in place of the file's; repeat it for more",
    )
    add(
        "--material",
        action="append",
        default=[],
        metavar="[NAME=]MATERIAL",
        help="metal, matte, or painted, which is the default and has any gloss; repeat it for more",
    )
    add("--names", nargs="+", help="a name for each mesh, in order (default: the files' names)")
    add(
        "--symmetry",
        action="append",
        default=[],
        metavar="NAME=AXIS:ORDER",
        help="a symmetry, such as box=z:2, can=z:inf or nut=0,0.6,0.8:6; repeat it for more",
    )


def read_given_objects(
    args: argparse.Namespace, keypoints: int | list[Path], taken_ids: Sequence[int] = ()
) -> "Objects":
    """Those that the options of `add_objects` describe."""
    from purse_ros.training.objects import read_objects

    described = args.meshes, args.units, args.names, args.symmetry
    return read_objects(*described, keypoints, not args.no_colors, args.color, args.material, taken_ids)


def check_unused(out: Path, remedy: str = "") -> None:
    from purse_ros.bundle import MANIFEST

    if (out / MANIFEST).exists() or out.is_file():
        raise ValueError(f"{out} already exists. {remedy or 'Move it away, or choose another --out.'}")


def print_objects(models: "tuple[ObjectModel, ...]") -> None:
    from purse_ros.objects.symmetry import near_symmetry_advice

    for model in models:
        print(
            f"{model.name}: BOP id {model.bop_id}, {model.diameter * 1000:.0f} mm across, "
            f"{len(model.symmetry.transforms)} symmetric pose(s), "
            f"{'its own' if model.mesh.has_colors else 'any'} colours, {model.material}"
        )
        if model.near_symmetry_options:
            print(near_symmetry_advice(model.name, model.near_symmetry_options), file=sys.stderr)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_objects(parser)
    add(
        "--out", required=True, type=Path, help="the bundle to write; the run's state is kept in OUT.training"
    )
    resting = parser.add_mutually_exclusive_group().add_argument
    resting(
        "--upright",
        action="store_true",
        help="the objects mostly stand on their up axis (default: they lie on a table in any stable pose)",
    )
    resting(
        "--any-orientation", action="store_true", help="they may be turned any way, as in a bin or a hand"
    )
    add_up_axis(parser)
    add("--backgrounds", type=Path, help="a folder of photographs (default: random paintings)")
    add("--distractors", nargs="+", type=Path, default=[], metavar="MESH", help="other meshes, for clutter")
    add(
        "--occlusion",
        type=between(0.0, 1.0),
        metavar="SHARE",
        help="of the scenes, with clutter right in front of the object (default: 0.15)",
    )
    add("--keypoints", type=between(4, 64), default=_KEYPOINTS, help="for each object (default: %(default)s)")
    add(
        "--add-to",
        metavar="BUNDLE",
        help="OUT also gets this bundle's objects, whose predictions and calibrations stay as they are",
    )
    add("--init", metavar="BUNDLE", help="start from this bundle's weights instead of the packaged ones")
    add(
        "--real",
        type=Path,
        metavar="SPLIT",
        help="also train on the labelled frames of a BOP split, such as data/train",
    )
    add("--seed", type=between(0, 2**32), default=0)
    add(
        "--steps",
        type=between(0, 10**8),
        help=f"the run's length, 32 scenes a step (default: {_STEPS_PER_OBJECT} for each object)",
    )
    add(
        "--detector-steps",
        type=between(0, 10**8),
        help="then replace the detector with one that is pruned from the keypoint network, "
        "and taught by it for this many steps (default: 0)",
    )
    add(
        "--matcher-steps",
        type=between(0, 10**8),
        help="then also train the matcher on these meshes (default: 0)",
    )
    add(
        "--minutes",
        type=between(0.0, float("inf")),
        default=float("inf"),
        help="save and stop after this long",
    )
    add("--resume", action="store_true", help="go on with the run for OUT; --steps may change its length")
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    from purse_ros.bundle import training_folder
    from purse_ros.networks.engines.engine import choose_device
    from purse_ros.training.adding import EXTENDED, check_matcher_stays, save_added
    from purse_ros.training.job import TrainingJob
    from purse_ros.training.loop import train

    out = args.out.resolve()
    state = training_folder(out)
    resume = f"purse train --out {shlex.quote(str(args.out))} --resume"
    device = choose_device(args.device)
    check_unused(
        args.out, "To train it for longer, move it away and give more --steps." if args.resume else ""
    )
    objects = (args.meshes, args.names, args.symmetry, args.no_colors, args.color, args.material)
    if not args.resume:
        _start(args, state, resume)
    elif any(
        (
            *objects,
            args.upright,
            args.any_orientation,
            args.up_axis,
            args.distractors,
            args.init,
            args.add_to,
            args.real,
            args.units,
            args.keypoints != _KEYPOINTS,
            args.seed,
        )
    ):
        raise ValueError(f"a resumed run keeps its objects and scenes. Run `{resume}`.")
    job = TrainingJob.load(state)
    if job.extends:
        check_matcher_stays(args.matcher_steps)
    if args.resume and (changes := _changes(args)):
        job = replace(job, **changes)
        job.save(state)
    print(f"Training {', '.join(model.name for model in job.models)} on {device}. If it stops: {resume}")
    bundle = train(job, state, device, args.minutes * 60)
    if bundle is None:
        print(f"Saved. Go on with: {resume}")
    else:
        if job.extends:
            save_added(bundle, state / EXTENDED, out)
        else:
            bundle.save(out)
        print(f"Wrote {args.out}. {state.name} is needed only to train it for longer.")
        print(f"Next: purse calibrate {shlex.quote(str(args.out))} DATA")


def _start(args: argparse.Namespace, state: Path, resume: str) -> None:
    from purse_ros.bundle import JOB_FILE, Bundle, bundle_folder, check_is_bundle
    from purse_ros.objects.resting import ANY, STABLE
    from purse_ros.settings import NetworkSettings
    from purse_ros.training.adding import check_addable, keep_extended
    from purse_ros.training.job import TrainingJob
    from purse_ros.training.loop import start
    from purse_ros.training.objects import read_distractors

    if (state / JOB_FILE).exists():
        raise ValueError(f"{state} holds a run already. Go on with `{resume}`, or remove that folder.")
    if not args.meshes:
        raise ValueError("give the meshes to train on, or --resume.")
    if args.up_axis and not args.upright:
        raise ValueError("--up-axis says how upright objects stand. Add --upright, or drop it.")
    if initial := args.init and bundle_folder(args.init):
        check_is_bundle(initial)
    extended = Bundle.load(bundle_folder(args.add_to)) if args.add_to else None
    others = extended.objects if extended else ()
    models, meshes, up_axes = read_given_objects(args, args.keypoints, [each.bop_id for each in others])
    if extended:
        check_addable(extended, models, args.matcher_steps)
    lying = ANY if args.any_orientation else STABLE
    models = tuple(
        replace(model, resting=(args.up_axis or axis) if args.upright else lying)
        for model, axis in zip(models, up_axes, strict=True)
    )
    print_objects(models)
    for model in models if args.upright else ():
        print(f"{model.name} stands with its {model.resting} axis up. --up-axis chooses another.")
    meshes += read_distractors(args.distractors, args.units) + [each.mesh.coarse for each in others]
    job = TrainingJob(
        models,
        meshes,
        None,
        not args.any_orientation,
        _STEPS_PER_OBJECT * len(models),
        0,
        args.seed,
        NetworkSettings(),
    )
    job = replace(job, real=args.real and args.real.resolve(), **_changes(args))
    if extended:
        job = replace(job, settings=extended.settings.network, extends=True)
        keep_extended(bundle_folder(args.add_to), state)
    start(job, state, initial)


def _changes(args: argparse.Namespace) -> dict[str, Any]:
    """Those options that were given, of the ones that a resumed run may change."""
    backgrounds = args.backgrounds and args.backgrounds.resolve()
    options = {
        "steps": args.steps,
        "detector_steps": args.detector_steps,
        "matcher_steps": args.matcher_steps,
        "occlusion": args.occlusion,
        "backgrounds": backgrounds,
    }
    return {name: value for name, value in options.items() if value is not None}
