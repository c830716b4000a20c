"""Wavefront OBJ files. trimesh's reader fills concave polygons in, and passes over faulty materials."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from purse_ros.training.formats.contents import Contents, Indexed, MeshFileError, Part, untextured_colors
from purse_ros.training.formats.linked_files import find_linked, read_texture
from purse_ros.training.formats.mtl import Material, read_mtl, statements

_NO_COLOR = [np.nan] * 3


@dataclass
class _Polygons:
    """Those of one material. Indices count from 1, and 0 stands for none."""

    sizes: list[int] = field(default_factory=list)
    vertices: list[int] = field(default_factory=list)
    uv: list[int] = field(default_factory=list)

    def add(self, corners: list[str], vertex_count: int, uv_count: int) -> None:
        """A corner is `v`, `v/vt`, `v//vn` or `v/vt/vn`. Negative indices count back from the latest."""
        if len(corners) < 3:
            return
        self.sizes.append(len(corners))
        for corner in corners:
            indices = corner.split("/")
            vertex, uv = int(indices[0]), int(indices[1] or 0) if len(indices) > 1 else 0
            self.vertices.append(vertex if vertex >= 0 else vertex_count + 1 + vertex)
            self.uv.append(uv if uv >= 0 else uv_count + 1 + uv)


def read_obj(path: Path) -> Contents:
    vertices, uv, groups, libraries = _parse(path)
    materials, warnings = _read_libraries(path.parent, libraries)
    if not warnings and (unknown := [name for name in groups if name and name not in materials]):
        warnings.append(f"uses the undefined material {unknown[0]!r}, so those faces have no colours.")
    positions, colors, texture = vertices[:, :3], vertices[:, 3:], cache(read_texture)
    if (colors > 1.5).any():  # Some scanners write 0 to 255.
        colors = colors / 255
    parts = []
    for name, polygons in groups.items():
        material, sizes = materials.get(name, Material()), np.array(polygons.sizes, int)
        corners = np.array(polygons.vertices, int) - 1
        if material.texture and any(polygons.uv):
            # Corners without texture coordinates take the first row: the texture's origin.
            coordinates = Indexed(uv * material.uv_scale + material.uv_offset, np.array(polygons.uv))
            picture = texture(material.folder, material.texture)
            parts.append(Part.from_polygons(sizes, Indexed(positions, corners), 1.0, coordinates, picture))
            continue
        if material.texture:
            warnings.append(f"has no texture coordinates for {material.texture!r}, so that is left out.")
        painted = None if np.isnan(colors).all() else Indexed(colors, corners)
        color = untextured_colors(painted, None if material.texture else material.diffuse)
        parts.append(Part.from_polygons(sizes, Indexed(positions, corners), color))
    return Contents(parts, warnings=warnings)


def _parse(path: Path) -> tuple[np.ndarray, np.ndarray, dict[str, _Polygons], list[str]]:
    """Positions with colours (V,6), texture coordinates, the polygons by material, and the MTL files' names."""
    vertices: list[tuple[float, ...]] = []
    uv, groups, libraries, material = [(0.0, 0.0)], defaultdict[str, _Polygons](_Polygons), [], ""
    for number, keyword, rest in statements(path):
        fields = rest.partition("#")[0].split()
        try:
            if keyword == "v":
                x, y, z, *more = map(float, fields)
                vertices.append((x, y, z, *(more[:3] if len(more) >= 3 else _NO_COLOR)))
            elif keyword == "f":
                groups[material].add(fields, len(vertices), len(uv) - 1)
            elif keyword == "vt":
                uv.append((float(fields[0]), float(fields[1]) if len(fields) > 1 else 0.0))
        except ValueError as error:
            raise MeshFileError(
                f"has {f'{keyword} {rest}'[:60]!r} in line {number}. Export it again, with decimal points."
            ) from error
        if keyword == "usemtl":
            material = rest
        elif keyword == "mtllib":
            libraries += re.split(r"(?i)(?<=\.mtl)\s+", rest)
        elif keyword == "surf":
            raise MeshFileError("has free-form surfaces, which are not read. Export it as polygons.")
    return np.array(vertices).reshape(-1, 6), np.array(uv), groups, libraries


def _read_libraries(folder: Path, names: list[str]) -> tuple[dict[str, Material], list[str]]:
    """The materials, and a warning for each file that is missing."""
    materials, warnings = dict[str, Material](), []
    for name in dict.fromkeys(names):
        if path := find_linked(folder, name):
            materials |= read_mtl(path)
        else:
            warnings.append(f"names {name!r}, which is not beside it, so it is read without those colours.")
    return materials, warnings
