"""Make a bundle around another estimator's poses, or around heatmap networks of your own."""

import argparse
import shlex
from pathlib import Path

from purse_ros.cli.options import between
from purse_ros.cli.train import add_objects, check_unused, print_objects, read_given_objects

_EXTERNAL_KEYPOINTS = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_objects(parser)
    add("--out", required=True, type=Path, help="the bundle to write")
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("--external", action="store_true", help="take another estimator's poses")
    either("--onnx", nargs="+", type=Path, help="a network for each mesh")
    add(
        "--keypoints",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="for each mesh, a line of x y z for each heatmap, in the mesh's frame and units",
    )
    add(
        "--detector",
        metavar="BUNDLE",
        help="crop with this bundle's detector (default: show the whole frame)",
    )
    add(
        "--padding",
        type=between(1.0, 4.0),
        default=1.25,
        help="a crop's side over the object's (default: 1.25)",
    )
    add("--mean", nargs=3, type=between(-1.0, 1.0), default=[0.0] * 3, help="taken from pixels in [0,1]")
    add("--std", nargs=3, type=between(1e-4, 10.0), default=[1.0] * 3, help="then divides them")
    add("--bgr", action="store_true", help="the channels, and --mean and --std, are in that order")
    add("--logits", action="store_true", help="the heatmaps still need a softmax over their cells")


def run(args: argparse.Namespace) -> None:
    from purse_ros.bundle import OnnxSettings, bundle_folder
    from purse_ros.training.adoption import adopt, adopt_external

    check_unused(args.out)
    if args.external and (args.keypoints or args.detector):
        raise ValueError("--external needs only the meshes. Drop --keypoints and --detector.")
    if args.onnx and not args.keypoints:
        raise ValueError("--onnx needs --keypoints, with the point of each heatmap.")
    keypoints = args.keypoints or _EXTERNAL_KEYPOINTS
    models = read_given_objects(args, keypoints).models
    if args.external:
        (bundle := adopt_external(models)).save(args.out)
        print_objects(bundle.objects)
        return print(
            f"Wrote {args.out}. Next: purse calibrate {shlex.quote(str(args.out))} DATA --poses SOURCE"
        )
    feeding = OnnxSettings(args.mean, args.std, args.bgr, args.logits)
    adopt(models, args.onnx, feeding, args.padding, args.detector and bundle_folder(args.detector)).save(
        args.out
    )
    print_objects(models)
    print(f"Wrote {args.out}. Calibrate it on frames that did not train your network:")
    print(f"purse calibrate {shlex.quote(str(args.out))} DATA")
