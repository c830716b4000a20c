"""A bundle on disk: the manifest, and the networks and meshes that it names. `docs/formats.md` describes them."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.conformal.scores import SCORES
from purse_ros.objects.mesh import Mesh, pack_meshes, unpack_meshes
from purse_ros.objects.symmetry import Symmetry
from purse_ros.support.files import checksum, reading_json, write_json, write_whole

FORMAT_VERSION = 3
_READABLE = (2, FORMAT_VERSION)
MANIFEST = "manifest.json"
WEIGHTS, MATCHER, MESHES = "weights.safetensors", "matcher.safetensors", "meshes.safetensors"
DETECT, READ, MATCH = "detect", "read", "match"  # the passes through the networks
INT8_FILES = {name: f"{name}.int8.onnx" for name in (DETECT, READ, MATCH)}
DEMO_BUNDLE = Path(__file__).parent / "demo_bundle"
_REMEDY = "Copy the whole bundle again, or make one with `purse train`."


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """What is known of one object at run time, in metres in its own frame."""

    name: str
    bop_id: int
    keypoints: np.ndarray  # (K,3)
    surface: np.ndarray  # (M,3) points drawn evenly from the surface
    hull: np.ndarray  # (H,3) corners of a convex polytope that encloses the mesh
    mesh: Mesh  # a simplified copy
    diameter: float
    symmetry: Symmetry

    @cached_property
    def center(self) -> np.ndarray:
        return self.keypoints.mean(axis=0)

    @property
    def vertices(self) -> np.ndarray:
        return self.mesh.coarse.vertices

    @property
    def faces(self) -> np.ndarray:
        return self.mesh.coarse.faces

    def to_json(self) -> dict[str, Any]:
        points = {name: getattr(self, name).tolist() for name in ("keypoints", "surface", "hull")}
        facts = {"name": self.name, "bop_id": self.bop_id, "diameter": self.diameter}
        return {**facts, "symmetry": self.symmetry.to_json(), **points}

    @classmethod
    def from_json(cls, value: dict[str, Any], mesh: Mesh) -> "ObjectModel":
        return cls(
            mesh=mesh,
            name=str(value["name"]),
            bop_id=int(value["bop_id"]),
            diameter=float(value["diameter"]),
            symmetry=Symmetry.from_json(value["symmetry"]),
            **{key: np.array(value[key], float).reshape(-1, 3) for key in ("keypoints", "surface", "hull")},
        )


@dataclass(frozen=True)
class NetworkSettings:
    crop_size: int = 112  # pixels a side
    crop_padding: float = 1.25  # the crop's side over the object's longer side
    detector_pixels: int = 320 * 240  # the area to which a frame is resized for the detector
    min_confidence: float = 0.11  # from which a set is published; doubtful ones get large sets

    def __post_init__(self) -> None:
        if not (isinstance(self.min_confidence, int | float) and 0.01 <= self.min_confidence <= 0.9):
            raise ValueError(
                f"min_confidence is {self.min_confidence!r}, and must be a number from 0.01 to 0.9"
            )


@dataclass(frozen=True)
class OnnxSettings:
    """How a user's heatmap networks are fed and read. They get (pixel / 255 - mean) / deviation."""

    mean: list[float]
    deviation: list[float]
    bgr: bool
    logits: bool  # The heatmaps still need a softmax.
    padding: float  # as `crop_padding`


@dataclass(frozen=True, eq=False)
class Bundle:
    objects: tuple[ObjectModel, ...]
    settings: NetworkSettings
    networks: dict[str, bytes]  # by file name
    trained_frames: tuple[str, ...] = ()  # digests of real frames, which may neither calibrate nor report
    onnx: OnnxSettings | None = None  # where the heatmaps come from the user's networks
    fingerprint: str = ""  # the checksum of the manifest that it was loaded from; a calibration is tied to it

    @property
    def scores(self) -> tuple[str, ...]:
        return tuple(score for score in SCORES if score != "vote" or not self.onnx)

    @property
    def has_int8(self) -> bool:
        return INT8_FILES[MATCH] in self.networks

    def save(self, folder: Path) -> None:
        files = {**self.networks, MESHES: pack_meshes([model.mesh for model in self.objects])}
        for name, data in files.items():
            write_whole(folder / name, data)
        manifest = {
            "format_version": FORMAT_VERSION,
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
            "network": asdict(self.settings),
            "onnx": self.onnx and asdict(self.onnx),
            "trained_frames": self.trained_frames,
            "objects": [model.to_json() for model in self.objects],
        }
        write_json(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        with reading_json(folder / MANIFEST, _REMEDY) as manifest:
            if manifest["format_version"] not in _READABLE:
                raise ValueError(
                    f"its format is {manifest['format_version']}, and this purse_ros reads {_READABLE}; "
                    "a newer one needs a newer purse_ros, and an older one is converted by repeating its "
                    "`purse train` with `--init OLD --steps 0 --out NEW`"
                )
            files = {name: (folder / Path(name).name).read_bytes() for name in manifest["sha256"]}
            for name, data in files.items():
                if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
                    raise ValueError(f"{name} beside it is truncated or belongs to another bundle")
            meshes = unpack_meshes(files.pop(MESHES))
            return cls(
                tuple(ObjectModel.from_json(*each) for each in zip(manifest["objects"], meshes, strict=True)),
                NetworkSettings(**manifest["network"]),
                files,
                tuple(manifest["trained_frames"]),
                manifest["onnx"] and OnnxSettings(**manifest["onnx"]),
                checksum(manifest),
            )


def onnx_file(index: int) -> str:
    return f"heatmaps_{index}.onnx"


def bundle_folder(name: str | Path) -> Path:
    """The folder that a user means: a path, or `demo` for the bundle inside the package."""
    return DEMO_BUNDLE if name == "demo" and not Path(name, MANIFEST).exists() else Path(name).expanduser()
