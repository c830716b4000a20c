"""A bundle on disk: the manifest, and the networks and meshes that it names. `docs/formats.md` describes them."""

import hashlib
import shlex
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from purse_ros.conformal.scores import RADIUS, SCORES
from purse_ros.objects.mesh import pack_meshes, unpack_meshes
from purse_ros.objects.model import ObjectModel
from purse_ros.settings import Settings
from purse_ros.support.files import checksum, reading_json, upgraded, write_json, write_whole
from purse_ros.upgrades import MANIFEST_UPGRADES

FORMAT_VERSION = 4
MANIFEST = "manifest.json"
JOB_FILE = "job.json"  # in the folder of a training run
WEIGHTS, MATCHER, MESHES = "weights.safetensors", "matcher.safetensors", "meshes.safetensors"
DETECT, READ, MATCH = "detect", "read", "match"  # the graphs: detector, keypoint network, matcher
DEMO_BUNDLE = Path(__file__).parent / "demo_bundle"
MAX_OBJECTS = 64
BASE = Path(__file__).parent / "base"  # the weights from which a new bundle starts
_TRAINING, _BAG_SUFFIXES = ".training", (".mcap", ".db3", ".bag", ".zstd")
_REMEDY = "Copy the whole bundle again, or make one with `purse train`."


@dataclass(frozen=True)
class OnnxSettings:
    """How a user's heatmap networks are fed and read. They get (pixel / 255 - mean) / deviation."""

    mean: list[float]
    deviation: list[float]
    bgr: bool
    logits: bool  # The heatmaps still need a softmax.


@dataclass(frozen=True, eq=False)
class Bundle:
    objects: tuple[ObjectModel, ...]
    settings: Settings
    networks: dict[str, bytes]  # by file name
    trained_frames: tuple[str, ...] = ()  # digests of real frames, which may neither calibrate nor report
    onnx: OnnxSettings | None = None  # where the heatmaps come from the user's networks
    fingerprint: str = ""  # the checksum of the manifest that it was loaded from; a calibration is tied to it

    @property
    def scores(self) -> tuple[str, ...]:
        if self.is_external:
            return "pose", RADIUS
        return tuple(score for score in SCORES if score != "vote" or not self.onnx)

    @property
    def has_detector(self) -> bool:
        return WEIGHTS in self.networks

    @property
    def is_external(self) -> bool:
        """It has only the matcher, and takes another estimator's poses."""
        return not (self.onnx or self.has_detector)

    @property
    def graphs(self) -> list[str]:
        """The names of those that it may have. Parts that were added later have networks of their own."""
        indices = sorted({model.network for model in self.objects})
        return [MATCH, *(numbered(name, index) for index in indices for name in (DETECT, READ))]

    def slot(self, model: ObjectModel) -> int:
        """Which of its network's outputs is the object's."""
        return [each for each in self.objects if each.network == model.network].index(model)

    def serving(self, calibrated: Collection[str]) -> "Bundle":
        """Without the parts that were added since these were calibrated."""
        last = max((model.network for model in self.objects if model.name in calibrated), default=0)
        return replace(self, objects=tuple(model for model in self.objects if model.network <= last))

    def save(self, folder: Path) -> None:
        files = {**self.networks, MESHES: pack_meshes([model.mesh for model in self.objects])}
        for name, data in files.items():
            write_whole(folder / name, data)
        manifest = {
            "format_version": FORMAT_VERSION,
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
            **self.settings.to_json(),
            "onnx": self.onnx and asdict(self.onnx),
            "trained_frames": self.trained_frames,
            "objects": [model.to_json() for model in self.objects],
        }
        write_json(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        check_is_bundle(folder)
        with reading_json(folder / MANIFEST, _REMEDY) as stored:
            manifest = upgraded(stored, MANIFEST_UPGRADES, FORMAT_VERSION)
            files = {name: (folder / Path(name).name).read_bytes() for name in manifest["sha256"]}
            for name, data in files.items():
                if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
                    raise ValueError(f"{name} beside it is truncated or belongs to another bundle")
            meshes = unpack_meshes(files.pop(MESHES))
            return cls(
                tuple(ObjectModel.from_json(*each) for each in zip(manifest["objects"], meshes, strict=True)),
                Settings.from_json(manifest),
                files,
                tuple(manifest["trained_frames"]),
                manifest["onnx"] and OnnxSettings(**manifest["onnx"]),
                checksum(stored),
            )


def check_is_bundle(folder: Path) -> None:
    """Name what was given instead, if it is something that is often taken for a bundle."""
    if (folder / MANIFEST).exists():
        return
    out = folder.with_suffix("") if folder.suffix == _TRAINING else folder
    if (training_folder(out) / JOB_FILE).exists():
        if (out / MANIFEST).exists():
            raise ValueError(
                f"{folder} is the state of a training run. Give the bundle that it wrote, {out}."
            )
        raise ValueError(
            f"the training of {out} has not finished, or its bundle was moved away. Wait for it, or if it has "
            f"stopped, go on with: purse train --out {shlex.quote(str(out))} --resume"
        )
    remedy = "Give the folder that `purse train` or `purse adopt` wrote, and any DATA after it."
    if any(
        path.suffix in _BAG_SUFFIXES or path.name == "metadata.yaml" for path in (folder, *folder.glob("*"))
    ):
        raise ValueError(f"{folder} is a bag, not a bundle. {remedy}")
    if any(any(folder.glob(f"{'*/' * depth}scene_camera*.json")) for depth in range(3)):
        raise ValueError(f"{folder} is a BOP data set, not a bundle. {remedy}")
    if folder.is_file():
        raise ValueError(f"{folder} is a file, not a bundle. {remedy}")


def training_folder(out: Path) -> Path:
    """Where `purse train` keeps the run that writes the bundle `out`."""
    return Path(f"{out}{_TRAINING}")


def numbered(name: str, network: int) -> str:
    """A graph's or a file's name, for the networks with this index: `read`, `read.1`, `weights.1.safetensors`."""
    stem, dot, rest = name.partition(".")
    return f"{stem}.{network}{dot}{rest}" if network else name


def int8_file(graph: str) -> str:
    return f"{graph}.int8.onnx"


def onnx_file(index: int) -> str:
    return f"heatmaps_{index}.onnx"


def bundle_folder(name: str | Path) -> Path:
    """The folder that a user means: a path, or `demo` for the bundle inside the package."""
    return DEMO_BUNDLE if name == "demo" and not Path(name, MANIFEST).exists() else Path(name).expanduser()
