"""Options that several verbs share."""

import argparse
import importlib.util
import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from purse_ros.bundle import Bundle
    from purse_ros.calibrating.runs import Run
    from purse_ros.conformal.source import PoseSource
    from purse_ros.datasets.options import DatasetOptions

Number = TypeVar("Number", int, float)
_PRECIOUS = (
    "labels.json",
    "marks.json",
    "manifest.json",
    "int8.json",
    "float32.json",
    "float16.json",
    "previous.json",
    "scene_gt.json",
    "scene_gt_info.json",
    "scene_camera.json",
)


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


def add_precision(parser: argparse.ArgumentParser, default: str, **options: Any) -> None:
    choices = ("int8", "float32", "float16")
    parser.add_argument("--precision", choices=choices, help=f"(default: {default})", **options)


def add_bundle(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or `demo` for the packaged one")


def chosen_objects(bundle: "Bundle", only: list[str] | None) -> list[str]:
    names = [model.name for model in bundle.objects]
    for name in set(only or ()).difference(names):
        raise ValueError(f"the bundle has no object {name!r}. Choose among {', '.join(names)}.")
    return [name for name in names if name in (only or names)]


def add_data(parser: argparse.ArgumentParser, count: str | None = None) -> None:
    """`count` is argparse's `nargs`."""
    help_text = "bags or BOP folders" if count else "a bag or a BOP folder"
    again = " (default: the data and options of the bundle's calibration)" if count == "*" else ""
    parser.add_argument("data", metavar="DATA", type=Path, nargs=count, help=help_text + again)
    parser.add_argument("--split", default="test", help="a BOP folder's subfolder (default: %(default)s)")
    parser.add_argument("--sensor", default="", metavar="NAME", help="needed where a BOP folder has several")
    add = add_topics(parser).add_argument
    add(
        "--truth",
        action="append",
        default=[],
        metavar="OBJECT=SOURCE",
        help="a pose topic or TF frame with that object's true pose; repeat it for each object and instance",
    )
    add("--labels", type=Path, metavar="JSON", help="what `purse label` wrote (default: BAG.labels.json)")


def add_topics(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument("--depth", action="store_true", help="use the depth images too")
    group = parser.add_argument_group("reading bags")
    add = group.add_argument
    add("--image", default="", metavar="TOPIC", help="needed where there are several, not counting depth")
    add("--camera-info", default="", metavar="TOPIC", help="(default: the one beside the image)")
    add("--depth-image", default="", metavar="TOPIC", help="for --depth, where there are several")
    add("--depth-info", default="", metavar="TOPIC", help="its camera info (default: the one beside it)")
    add(
        "--max-depth-gap",
        type=between(0.0, 3600.0),
        metavar="SECONDS",
        help="how far from an image's stamp its depth image's may be (default: 0.02)",
    )
    add(
        "--camera-frame",
        default="",
        metavar="FRAME",
        help="the optical frame (default: the image's frame_id)",
    )
    add(
        "--max-gap",
        type=between(0.0, 3600.0),
        default=0.1,
        metavar="SECONDS",
        help="how far from an image the poses on either side of it may be (default: %(default)s)",
    )
    add(
        "--span",
        nargs=2,
        type=between(0.0, 1e9),
        metavar=("FROM", "TO"),
        help="read only these seconds, counted from the bag's start",
    )
    return group


def add_poses(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "another estimator's poses, for a bundle from `adopt --external`"
    ).add_argument
    add(
        "--poses",
        action="append",
        default=[],
        metavar="[OBJECT=]SOURCE",
        help="a BOP results file, a topic, or tf:FRAME, which may be repeated",
    )
    add(
        "--offset",
        action="append",
        default=[],
        metavar="OBJECT=X,Y,Z,QX,QY,QZ,QW",
        help="the mesh's frame in the one that the source reports, in metres",
    )
    add(
        "--source-name",
        default="",
        metavar="NAME",
        help="(default: the topic, the frames or the file's method)",
    )


def pose_source(args: argparse.Namespace, bundle: "Bundle") -> "PoseSource":
    from purse_ros.conformal.source import PoseSource
    from purse_ros.geometry import Pose

    origin, offsets = dataset_options(args, bundle).poses, {}
    if bundle.is_external != bool(origin) or (not origin and (args.offset or args.source_name)):
        raise ValueError(
            "this bundle finds nothing by itself. Give another estimator's --poses."
            if bundle.is_external
            else "this bundle finds its own poses. Make one for another estimator's with `purse adopt --external`."
        )
    for name, _, text in (each.rpartition("=") for each in args.offset):
        with suppress(ValueError):
            offsets[name] = [float(number) for number in text.split(",")]
        if len(offsets.get(name, ())) != 7 or not Pose.from_xyz_xyzw(offsets[name]).is_known:
            raise ValueError("--offset takes OBJECT=X,Y,Z,QX,QY,QZ,QW, with a unit quaternion.")
    chosen_objects(bundle, list(offsets))
    return PoseSource(args.source_name or (origin.name if origin else ""), offsets)


def add_angle_and_distance(parser: Any, option: str, help_text: str, default: Any = None) -> None:
    metavar = ("DEGREES", "METRES")
    parser.add_argument(
        option, nargs=2, type=between(0.0, 1000.0), metavar=metavar, default=default, help=help_text
    )


def add_running(parser: argparse.ArgumentParser) -> None:
    add_angle_and_distance(parser, "--label-error", "how far the truth may be off; it widens calibrated sets")
    parser.add_argument("--simulated", action="store_true", help="the frames are renders")
    parser.add_argument(
        "--every-frame", action="store_true", help="the frames are independent: do not thin them"
    )
    parser.add_argument(
        "--fixed-frame",
        default="",
        metavar="FRAME",
        help="for a bag's camera poses (default: the root of its TF)",
    )
    add_device(parser)
    add_poses(parser)
    add = parser.add_argument_group("several data sets").add_mutually_exclusive_group().add_argument
    add("--workers", type=between(1, 256), help="local processes (default: one a core, at most 8)")
    add("--scheduler", metavar="ADDRESS", help="a Dask cluster whose workers see DATA at the same paths")


def dataset_options(args: argparse.Namespace, bundle: "Bundle | None") -> "DatasetOptions":
    """From whichever of the options the verb has."""
    from purse_ros.conformal.scores import LabelError
    from purse_ros.datasets.given_poses import Origin
    from purse_ros.datasets.options import DatasetOptions

    degrees, metres = getattr(args, "label_error", None) or (0.0, 0.0)
    if degrees > 180 or metres >= 1:
        raise ValueError(
            f"a label error of {degrees:g}° and {metres:g} m is implausible. Give degrees and metres."
        )
    if not args.depth and (args.depth_image or args.depth_info or args.max_depth_gap is not None):
        raise ValueError("--depth-image, --depth-info and --max-depth-gap need --depth. Add it.")
    labels, purses = getattr(args, "labels", None), getattr(args, "purses", "")
    objects = {model.name: model.bop_id for model in bundle.objects} if bundle else {}
    if args.span and args.span[0] >= args.span[1]:
        raise ValueError("--span takes the start and then the end, which must be later.")
    return DatasetOptions(
        objects,
        getattr(args, "split", ""),
        args.image,
        args.camera_info,
        args.camera_frame,
        tuple(getattr(args, "truth", ())),
        labels and labels.absolute(),
        LabelError(math.radians(degrees), metres),
        args.max_gap,
        args.span,
        getattr(args, "simulated", False),
        purses if purses or getattr(args, "recorded", False) else None,
        getattr(args, "sensor", ""),
        args.depth,
        args.depth_image,
        args.depth_info,
        DatasetOptions.max_depth_gap if args.max_depth_gap is None else args.max_depth_gap,
        Origin.parse(args.poses, objects) if getattr(args, "poses", None) else None,
        getattr(args, "fixed_frame", ""),
    )


def run_data(
    args: argparse.Namespace,
    bundle: "Bundle",
    scores: tuple[str, ...],
    precision: str,
    describe: bool = True,
    probe: Sequence = (),
    depth: Collection[str] = (),
    source: "PoseSource | None" = None,
    only: Collection[str] = (),
) -> "list[Run]":
    """Record every DATA, and say what became of its frames."""
    from purse_ros.calibrating.runs import RunOptions, run_all
    from purse_ros.conformal.source import PoseSource

    options = RunOptions(
        bundle,
        dataset_options(args, bundle),
        scores,
        args.device,
        not args.every_frame,
        precision,
        probe=list(probe),
        depth=tuple(depth),
        source=source or PoseSource(),
        only=tuple(only),
    )
    runs = run_all(options, list(dict.fromkeys(args.data)), args.workers, args.scheduler)
    if describe:
        print("\n".join(run.describe() for run in runs), flush=True)
    return runs


def output(*suffixes: str) -> Callable[[str], Path]:
    """A file to write. Its ending keeps a slip of the hand from replacing a bag, labels or a bundle's file."""

    def path(text: str) -> Path:
        name = Path(text).name.lower()
        if not name.endswith(suffixes) or Path(text).is_dir():
            raise argparse.ArgumentTypeError(f"{text} is not the name of a {suffixes[0]} file")
        if Path(text).exists() and name.endswith(_PRECIOUS):
            raise argparse.ArgumentTypeError(f"{text} is not to be replaced; choose another name")
        return Path(text)

    return path


def require_ros() -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise ValueError(
            "ROS 2 is not available. Source your distribution, or install this package's `ros` extra."
        )
