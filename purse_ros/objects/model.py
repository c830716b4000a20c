"""What a bundle knows of one object."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from purse_ros.objects.materials import METAL, PAINTED
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.resting import DEFAULT_UP_AXIS
from purse_ros.objects.symmetry import Symmetry


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """Points are in metres, in the mesh's own frame."""

    name: str
    bop_id: int
    keypoints: np.ndarray  # (K,3)
    surface: np.ndarray  # (M,3) points drawn evenly from the surface
    hull: np.ndarray  # (H,3) corners of a convex polytope that encloses the mesh
    mesh: Mesh  # a simplified copy
    diameter: float
    symmetry: Symmetry
    resting: str = DEFAULT_UP_AXIS  # how it lay in training: see `resting.py`
    material: str = PAINTED
    near_symmetries: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 4)))  # that are not declared
    near_symmetry_options: tuple[str, ...] = ()  # the `--symmetry` values that would declare them
    network: int = 0  # which of the bundle's detectors and keypoint networks knows it

    @property
    def has_known_colors(self) -> bool:
        """Metal shows its surroundings' instead."""
        return self.mesh.has_colors and self.material != METAL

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
        arrays = ("keypoints", "surface", "hull", "near_symmetries")
        facts = ("name", "bop_id", "diameter", "resting", "material", "near_symmetry_options", "network")
        return {
            **{key: getattr(self, key) for key in facts},
            "symmetry": self.symmetry.to_json(),
            **{key: getattr(self, key).tolist() for key in arrays},
        }

    @classmethod
    def from_json(cls, value: dict[str, Any], mesh: Mesh) -> "ObjectModel":
        return cls(
            mesh=mesh,
            name=str(value["name"]),
            bop_id=int(value["bop_id"]),
            diameter=float(value["diameter"]),
            symmetry=Symmetry.from_json(value["symmetry"]),
            resting=str(value.get("resting", cls.resting)),  # Format 3 has none of these five.
            material=str(value.get("material", cls.material)),
            near_symmetries=np.array(value.get("near_symmetries", []), float).reshape(-1, 4, 4),
            near_symmetry_options=tuple(value.get("near_symmetry_options", ())),
            network=int(value.get("network", cls.network)),
            **{key: np.array(value[key], float).reshape(-1, 3) for key in ("keypoints", "surface", "hull")},
        )
