"""A training job, stored whole so that it resumes without the mesh files or their readers."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from purse_ros.bundle import JOB_FILE, MESHES
from purse_ros.datasets.bop import BopFolder
from purse_ros.objects.mesh import Mesh, pack_meshes, unpack_meshes
from purse_ros.objects.model import ObjectModel
from purse_ros.settings import NetworkSettings
from purse_ros.support.files import reading_json, write_json, write_whole
from purse_ros.training.backgrounds import paintings, read_photos
from purse_ros.training.real_frames import RealFrames
from purse_ros.training.scenes import Stage


@dataclass(frozen=True)
class TrainingJob:
    models: tuple[ObjectModel, ...]
    meshes: list[Mesh]  # one for each model, then the distractors
    backgrounds: Path | None
    upright: bool
    steps: int
    matcher_steps: int
    seed: int
    settings: NetworkSettings
    real: Path | None = None  # a BOP split to fine-tune on
    trained_frames: tuple[str, ...] = ()  # the digests of its frames, and of those that the first weights saw
    detector_steps: int = 0  # With any, the detector is made anew from the keypoint network.
    occlusion: float = 0.15  # the share of the scenes with clutter right in front of the object
    extends: bool = False  # Its objects are added to a bundle, of which the run keeps a copy.

    def photos(self) -> list[np.ndarray]:
        return read_photos(self.backgrounds) if self.backgrounds else []

    def stage(self) -> Stage:
        photos = self.photos()
        pictures = photos + paintings(len(photos) // 5 if photos else 100, np.random.default_rng(self.seed))
        count = len(self.models)
        resting, materials = [each.resting for each in self.models], [each.material for each in self.models]
        return Stage(self.meshes[:count], self.meshes[count:], pictures, self.upright, resting, materials)

    def real_frames(self) -> RealFrames | None:
        return RealFrames(BopFolder(self.real), self.models, self.meshes) if self.real else None

    def save(self, folder: Path) -> None:
        write_whole(folder / MESHES, pack_meshes(self.meshes))
        description = {
            "objects": [model.to_json() for model in self.models],
            "backgrounds": self.backgrounds and str(self.backgrounds),
            "real": self.real and str(self.real),
            "trained_frames": self.trained_frames,
            "upright": self.upright,
            "steps": self.steps,
            "detector_steps": self.detector_steps,
            "matcher_steps": self.matcher_steps,
            "occlusion": self.occlusion,
            "extends": self.extends,
            "seed": self.seed,
            "network": asdict(self.settings),
        }
        write_json(folder / JOB_FILE, description)

    @classmethod
    def load(cls, folder: Path) -> "TrainingJob":
        with reading_json(folder / JOB_FILE, "There is no run to resume; start one by giving meshes.") as job:
            meshes = unpack_meshes((folder / MESHES).read_bytes())
            return cls(
                tuple(
                    ObjectModel.from_json(value, meshes[i].medium) for i, value in enumerate(job["objects"])
                ),
                meshes,
                job["backgrounds"] and Path(job["backgrounds"]),
                job["upright"],
                job["steps"],
                job["matcher_steps"],
                job["seed"],
                NetworkSettings(**job["network"]),
                job["real"] and Path(job["real"]),
                tuple(job["trained_frames"]),
                job.get("detector_steps", 0),  # Older runs store none of these.
                job.get("occlusion", 0.0),
                job.get("extends", False),
            )
