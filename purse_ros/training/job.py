"""A training job, stored whole so that it resumes without the mesh files or their readers."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from purse_ros.bundle import NetworkSettings, ObjectModel
from purse_ros.datasets.bop import BopFolder
from purse_ros.files import reading_json, write_json, write_whole
from purse_ros.rendering.mesh import Mesh
from purse_ros.training.backgrounds import paintings, read_photos
from purse_ros.training.real_frames import RealFrames
from purse_ros.training.scenes import Stage

JOB_FILE = "job.json"
_MESH_FILE = "meshes.safetensors"


@dataclass(frozen=True)
class Job:
    models: tuple[ObjectModel, ...]
    meshes: list[Mesh]  # one for each model, then the distractors
    backgrounds: Path | None
    upright: bool
    steps: int
    seed: int
    settings: NetworkSettings
    real: Path | None = None  # a BOP split to fine-tune on
    trained_frames: tuple[str, ...] = ()  # the digests of its frames, and of those that the first weights saw

    def stage(self) -> Stage:
        photos = read_photos(self.backgrounds) if self.backgrounds else []
        pictures = photos + paintings(len(photos) // 5 if photos else 100, np.random.default_rng(self.seed))
        count = len(self.models)
        return Stage(self.meshes[:count], self.meshes[count:], pictures, self.upright)

    def real_frames(self) -> RealFrames | None:
        return RealFrames(BopFolder(self.real), self.models, self.meshes) if self.real else None

    def save(self, folder: Path) -> None:
        arrays = {
            f"{index}.{name}": np.ascontiguousarray(getattr(mesh, name))
            for index, mesh in enumerate(self.meshes)
            for name in Mesh.__annotations__
        }
        write_whole(folder / _MESH_FILE, safetensors.numpy.save(arrays))
        description = {
            "objects": [model.to_json() for model in self.models],
            "meshes": len(self.meshes),
            "backgrounds": self.backgrounds and str(self.backgrounds),
            "real": self.real and str(self.real),
            "trained_frames": self.trained_frames,
            "upright": self.upright,
            "steps": self.steps,
            "seed": self.seed,
            "network": asdict(self.settings),
        }
        write_json(folder / JOB_FILE, description)

    @classmethod
    def load(cls, folder: Path) -> "Job":
        with reading_json(folder / JOB_FILE, "There is no run to resume; start one by giving meshes.") as job:
            arrays = safetensors.numpy.load((folder / _MESH_FILE).read_bytes())
            return cls(
                tuple(ObjectModel.from_json(value) for value in job["objects"]),
                [
                    Mesh(*(arrays[f"{i}.{name}"] for name in Mesh.__annotations__))
                    for i in range(job["meshes"])
                ],
                job["backgrounds"] and Path(job["backgrounds"]),
                job["upright"],
                job["steps"],
                job["seed"],
                NetworkSettings(**job["network"]),
                job["real"] and Path(job["real"]),
                tuple(job["trained_frames"]),
            )
