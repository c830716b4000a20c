"""Meshes as the renderer wants them: plain arrays, in metres."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import safetensors.numpy
from scipy.sparse import csr_array

TEXTURE_SIZE = 256
_CREASE = np.cos(np.radians(35))
_FLAT_CELLS = 4  # the least area of a flat face that simplification keeps flat, in cells of its grid
_PLANE_TOLERANCE = 0.002  # of a normal, and of a plane's offset over the diagonal
_SHADES = 4  # steps of each colour channel that stay apart on a flat face


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # (V,3) float32
    faces: np.ndarray  # (F,3) int32
    colors: np.ndarray  # (V,3) float32 in [0,1], multiplied by the texture; NaN where the file has no colour
    uv: np.ndarray  # (V,2) float32
    face_textures: np.ndarray  # (F,) int32 index into `textures`, or -1
    textures: np.ndarray  # (T,TEXTURE_SIZE,TEXTURE_SIZE,3) uint8

    @classmethod
    def plain(cls, vertices: np.ndarray, faces: np.ndarray, colors: np.ndarray | float = np.nan) -> "Mesh":
        return cls(
            np.array(vertices, np.float32, order="C"),
            np.array(faces, np.int32, order="C"),
            np.full((len(vertices), 3), colors, np.float32),
            np.zeros((len(vertices), 2), np.float32),
            np.full(len(faces), -1, np.int32),
            np.zeros((0, TEXTURE_SIZE, TEXTURE_SIZE, 3), np.uint8),
        )

    @classmethod
    def join(cls, parts: list["Mesh"]) -> "Mesh":
        first_vertices = np.cumsum([0] + [len(part.vertices) for part in parts]).tolist()
        numbers: dict[bytes, int] = {}  # Parts often share a texture, which is kept once.
        shifted = []
        for part, first in zip(parts, first_vertices, strict=False):
            own = [numbers.setdefault(texture.tobytes(), len(numbers)) for texture in part.textures]
            face_textures = np.array([*own, -1], np.int32)[part.face_textures]
            shifted.append((part.vertices, part.faces + first, part.colors, part.uv, face_textures))
        vertices, faces, colors, uv, face_textures = map(np.concatenate, zip(*shifted, strict=True))
        textures = np.frombuffer(bytearray().join(numbers), np.uint8).reshape(
            -1, TEXTURE_SIZE, TEXTURE_SIZE, 3
        )
        return cls(vertices, faces, colors, uv, face_textures, textures)

    def textured(self, uv: np.ndarray, texture: np.ndarray) -> "Mesh":
        return replace(
            self,
            uv=uv.astype(np.float32),
            face_textures=np.zeros_like(self.face_textures),
            textures=texture[None],
        )

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2,3): the least and greatest corner."""
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)], float)

    @cached_property
    def diagonal(self) -> float:
        return float(np.linalg.norm(self.bounds[1] - self.bounds[0]))

    @cached_property
    def has_colors(self) -> bool:
        return not np.isnan(self.colors).any()

    @cached_property
    def face_areas(self) -> np.ndarray:
        return np.linalg.norm(self._area_vectors, axis=1)

    @property
    def _area_vectors(self) -> np.ndarray:
        """(F,3): each face's normal, times its area."""
        a, b, c = self.vertices.astype(float)[self.faces].swapaxes(0, 1)
        return np.cross(b - a, c - a) / 2

    @cached_property
    def corner_normals(self) -> np.ndarray:
        """(F,3,3): at each face's corners, the mean normal of the faces there that meet it without a crease."""
        a, b, c = self.vertices[self.faces].swapaxes(0, 1)
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        corners = _group(self.vertices)[self.faces].ravel()
        owners = np.arange(len(corners)) // 3
        corner, face = csr_array((np.ones(len(corners)), (corners, owners)))[corners].nonzero()
        smooth = (normals[owners[corner]] * normals[face]).sum(axis=1) > _CREASE
        sums = [np.bincount(corner, column * smooth, len(corners)) for column in normals[face].T]
        return np.column_stack(sums).reshape(-1, 3, 3).astype(np.float32)

    @cached_property
    def coarse(self) -> "Mesh":
        """A cheaper copy, for where the object is small or incidental."""
        return self.simplified(40)

    @cached_property
    def medium(self) -> "Mesh":
        """The copy that a bundle keeps, to compare frames with."""
        return self.simplified(64)

    def simplified(self, cells: int) -> "Mesh":
        """Merge the vertices in each cell of a grid with `cells` along the diagonal, unless few would merge.

        Only vertices that lie on the same flat faces merge, so their mean stays on those faces.
        """
        if len(self.faces) < 2 * cells**2:
            return self
        planes = self._planes_at_vertices(_FLAT_CELLS * (self.diagonal / cells) ** 2)
        grid = np.floor((self.vertices - self.bounds[0]) * (cells / self.diagonal))
        cell = _group(np.column_stack([grid, planes]))
        # Vertices across a texture seam move together, but keep their own texture coordinates. On a flat face
        # they also keep their colours, or a neighbour's would spread over its long triangles.
        shades = np.rint(np.nan_to_num(self.colors, nan=-1) * _SHADES) * (planes > 0)[:, None]
        merged = _group(np.column_stack([cell, np.floor(self.uv * cells), shades]))
        corners = cell[self.faces]
        keep = (corners != np.roll(corners, 1, axis=1)).all(axis=1)
        return Mesh(
            _means(_means(self.vertices, cell)[cell], merged),
            merged[self.faces[keep]].astype(np.int32),
            _means(self.colors, merged),
            _means(self.uv, merged),
            self.face_textures[keep],
            self.textures,
        )

    def _planes_at_vertices(self, least_area: float) -> np.ndarray:
        """(V,): a number for each set of flat faces of at least this area that meet at a vertex; 0 for none."""
        normals = self._area_vectors / (self.face_areas[:, None] + 1e-30)
        offsets = (normals * (self.vertices[self.faces[:, 0]] - self.bounds[0])).sum(axis=1) / self.diagonal
        plane = _group(np.rint(np.column_stack([normals, offsets]) / _PLANE_TOLERANCE))
        is_large = np.bincount(plane, self.face_areas)[plane] >= least_area
        if not is_large.any():
            return np.zeros(len(self.vertices), np.int64)
        position = _group(self.vertices)
        touching = np.column_stack([position[self.faces[is_large]].ravel(), plane[is_large].repeat(3)])
        # A sum of random numbers, one for each plane, tells one set of planes from another.
        tags = np.random.default_rng(0).integers(1, 2**40, plane.max() + 1)
        sums = np.zeros(position.max() + 1, np.int64)
        at, planes = np.unique(touching, axis=0).T
        np.add.at(sums, at, tags[planes])
        return sums[position]


def pack_meshes(meshes: list[Mesh]) -> bytes:
    return safetensors.numpy.save(
        {
            f"{index}.{name}": np.ascontiguousarray(getattr(mesh, name))
            for index, mesh in enumerate(meshes)
            for name in Mesh.__annotations__
        }
    )


def unpack_meshes(data: bytes) -> list[Mesh]:
    arrays, names = safetensors.numpy.load(data), Mesh.__annotations__
    return [
        Mesh(*(arrays[f"{index}.{name}"] for name in names)) for index in range(len(arrays) // len(names))
    ]


def _group(keys: np.ndarray) -> np.ndarray:
    """Number the distinct rows in sorted order, as `np.unique` does more slowly."""
    varies = (keys != keys[:1]).any(axis=0)
    keys = keys[:, varies] if varies.any() else keys[:, :1]
    order = np.lexsort(keys.T[::-1])
    rows, groups = keys[order], np.zeros(len(keys), int)
    groups[order[1:]] = np.cumsum((rows[1:] != rows[:-1]).any(axis=1))
    return groups


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(groups, column) for column in values.T])
    return (sums / np.bincount(groups)[:, None]).astype(np.float32)
