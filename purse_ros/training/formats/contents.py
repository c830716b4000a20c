"""What every format's reader returns."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from purse_ros.training.formats.polygons import triangulate


class MeshFileError(ValueError):
    """A refusal that says what to do. Its message reads on from the mesh file's name."""


class Indexed(NamedTuple):
    """An attribute of polygons' corners."""

    values: np.ndarray  # (N,D)
    indices: np.ndarray  # (C,) a row of `values` for each corner


@dataclass(frozen=True)
class Part:
    """Triangles of one material, in the file's units."""

    vertices: np.ndarray  # (V,3)
    faces: np.ndarray  # (F,3)
    colors: np.ndarray | float = np.nan  # (V,3) or (3,), sRGB in [0,1]; NaN where the file has none
    uv: np.ndarray | None = None  # (V,2), with v upwards
    texture: np.ndarray | None = None

    @classmethod
    def from_polygons(
        cls,
        sizes: np.ndarray,
        positions: Indexed,
        colors: Indexed | np.ndarray | float = np.nan,
        uv: Indexed | None = None,
        texture: np.ndarray | None = None,
    ) -> "Part":
        """`sizes` counts each polygon's corners. Corners that share all their indices become one vertex."""
        vertex = np.zeros(sizes.sum(), np.int64)
        for values, indices in (each for each in (positions, colors, uv) if isinstance(each, Indexed)):
            if ((indices < 0) | (indices >= len(values))).any():
                raise IndexError("a face refers to a vertex that is not there")
            _, first, vertex = np.unique(vertex * len(values) + indices, True, True)

        def at_vertices(attribute: Indexed) -> np.ndarray:
            return attribute.values[attribute.indices[first]].astype(float)

        vertices = at_vertices(positions)
        if not np.isfinite(vertices).all():
            raise MeshFileError("has vertices that are not finite. Export it again.")
        return cls(
            vertices,
            vertex[triangulate(vertices[vertex], sizes)],
            at_vertices(colors) if isinstance(colors, Indexed) else colors,
            uv and at_vertices(uv),
            texture,
        )

    @classmethod
    def from_triangles(cls, vertices: np.ndarray, faces: np.ndarray) -> "Part":
        return cls.from_polygons(np.full(len(faces), 3), Indexed(vertices, faces.ravel()))

    def transformed(self, matrix: np.ndarray) -> "Part":
        """A mirror image's faces are reversed, so that they still face outwards."""
        linear = matrix[:3, :3]
        faces = self.faces[:, ::-1] if np.linalg.det(linear) < 0 else self.faces
        return replace(self, vertices=self.vertices @ linear.T + matrix[:3, 3], faces=faces)


@dataclass(frozen=True)
class Contents:
    parts: list[Part]
    metres_per_unit: float | None = None  # None where the file does not state it
    up_axis: str | None = None  # likewise
    warnings: list[str] = field(default_factory=list)  # Each reads on from the file's name.


def untextured_colors(painted: Indexed | None, diffuse: np.ndarray | None) -> Indexed | np.ndarray | float:
    """Vertex colours come before a material's, unless they are all alike: exporters write such blank layers."""
    if painted is not None and (diffuse is None or np.ptp(painted.values, axis=0).any()):
        return painted
    return np.nan if diffuse is None else diffuse
