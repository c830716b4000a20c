"""A bundle on disk: the manifest and the weights. `docs/formats.md` describes both."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.conformal.scores import SCORES
from purse_ros.files import checksum, reading_json, write_json, write_whole
from purse_ros.symmetry import Symmetry

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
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
    vertices: np.ndarray  # (V,3) float32, of a coarse copy of the mesh
    faces: np.ndarray  # (F,3) int32
    diameter: float
    symmetry: Symmetry

    @property
    def center(self) -> np.ndarray:
        return self.keypoints.mean(axis=0)

    def to_json(self) -> dict[str, Any]:
        points = {name: getattr(self, name).tolist() for name in ("keypoints", "surface", "hull")}
        facts = {"name": self.name, "bop_id": self.bop_id, "diameter": self.diameter}
        mesh = {"vertices": self.vertices.astype(float).round(6).tolist(), "faces": self.faces.tolist()}
        return {**facts, "symmetry": self.symmetry.to_json(), **points, **mesh}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "ObjectModel":
        vertices = np.array(value["vertices"], np.float32).reshape(-1, 3)
        faces = np.array(value["faces"], np.int32).reshape(-1, 3)
        if not 0 <= faces.min() <= faces.max() < len(vertices):
            raise ValueError("a face names a vertex that does not exist")
        return cls(
            vertices=vertices,
            faces=faces,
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
    min_confidence: float = 0.13  # from which a set is published; doubtful ones get large sets


@dataclass(frozen=True, eq=False)
class Bundle:
    objects: tuple[ObjectModel, ...]
    settings: NetworkSettings
    weights: bytes  # safetensors
    trained_frames: tuple[str, ...] = ()  # digests of real frames, which may neither calibrate nor report
    fingerprint: str = ""  # the checksum of the manifest that it was loaded from; a calibration is tied to it

    @property
    def scores(self) -> tuple[str, ...]:
        return SCORES

    def save(self, folder: Path) -> None:
        write_whole(folder / WEIGHTS, self.weights)
        write_json(folder / MANIFEST, self._manifest())

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        with reading_json(folder / MANIFEST, _REMEDY) as manifest:
            if manifest["format_version"] != FORMAT_VERSION:
                raise ValueError(
                    f"its format is {manifest['format_version']}, and this purse_ros reads {FORMAT_VERSION}; "
                    "a newer format needs a newer purse_ros"
                )
            weights = (folder / WEIGHTS).read_bytes()
            if hashlib.sha256(weights).hexdigest() != manifest["weights_sha256"]:
                raise ValueError(f"{WEIGHTS} beside it is truncated or belongs to another bundle")
            objects = tuple(ObjectModel.from_json(value) for value in manifest["objects"])
            settings, trained = NetworkSettings(**manifest["network"]), tuple(manifest["trained_frames"])
            return cls(objects, settings, weights, trained, checksum(manifest))

    def _manifest(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "weights_sha256": hashlib.sha256(self.weights).hexdigest(),
            "network": asdict(self.settings),
            "trained_frames": self.trained_frames,
            "objects": [model.to_json() for model in self.objects],
        }


def bundle_folder(name: str | Path) -> Path:
    """The folder that a user means: a path, or `demo` for the bundle inside the package."""
    return DEMO_BUNDLE if name == "demo" and not Path(name, MANIFEST).exists() else Path(name).expanduser()
