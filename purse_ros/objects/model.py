"""What a bundle knows of one object."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from purse_ros.objects.mesh import Mesh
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
    up_axis: str = (
        "z"  # such as `-y`, on which it mostly stood in training; empty where it lay in any orientation
    )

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
        facts = {"name": self.name, "bop_id": self.bop_id, "diameter": self.diameter, "up_axis": self.up_axis}
        return {**facts, "symmetry": self.symmetry.to_json(), **points}

    @classmethod
    def from_json(cls, value: dict[str, Any], mesh: Mesh) -> "ObjectModel":
        return cls(
            mesh=mesh,
            name=str(value["name"]),
            bop_id=int(value["bop_id"]),
            diameter=float(value["diameter"]),
            symmetry=Symmetry.from_json(value["symmetry"]),
            up_axis=str(value.get("up_axis", cls.up_axis)),
            **{key: np.array(value[key], float).reshape(-1, 3) for key in ("keypoints", "surface", "hull")},
        )
