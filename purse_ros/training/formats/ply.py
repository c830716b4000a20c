"""PLY files. trimesh's reader fills concave polygons in, and refuses binary files that mix polygons' sizes."""

import re
from pathlib import Path

import numpy as np

from purse_ros.training.formats.contents import Contents, Indexed, Part
from purse_ros.training.formats.linked_files import read_texture
from purse_ros.training.formats.ply_elements import Element, read_elements

_COLOR_NAMES = (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b"))
_UV_NAMES = (("texture_u", "texture_v"), ("s", "t"), ("u", "v"), ("texture_s", "texture_t"))


def read_ply(path: Path) -> Contents:
    header, elements = read_elements(path.read_bytes())
    if "face" not in elements:
        return Contents([])
    vertex, face = elements["vertex"], elements["face"]
    name = "vertex_indices" if "vertex_indices" in face.values else "vertex_index"
    sizes, corners = face.lengths[name], face.values[name].astype(int)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    positions = Indexed(np.column_stack([vertex.values[axis] for axis in "xyz"]), corners)

    textures, uv = re.findall(r"(?im)^comment\s+TextureFile\s+(.*\S)", header), _uv(vertex, face, corners)
    if textures and uv:
        numbers, parts = face.values.get("texnumber", np.zeros(len(sizes), int)), []
        for number in np.unique(numbers):
            chosen = numbers == number
            own_positions, own_uv = (Indexed(values, at[chosen[owners]]) for values, at in (positions, uv))
            texture = read_texture(path.parent, textures[number])
            parts.append(Part.from_polygons(sizes[chosen], own_positions, 1.0, own_uv, texture))
        return Contents(parts)
    colors = _colors(vertex, corners) or _colors(face, owners) or np.nan
    warnings = [f"has no texture coordinates for {name!r}, so that is left out." for name in textures]
    return Contents([Part.from_polygons(sizes, positions, colors)], warnings=warnings)


def _uv(vertex: Element, face: Element, corners: np.ndarray) -> Indexed | None:
    if "texcoord" in face.values and face.values["texcoord"].size == 2 * len(corners):
        values, indices = np.unique(face.values["texcoord"].reshape(-1, 2), axis=0, return_inverse=True)
        return Indexed(values, indices.ravel())
    at_vertices = _columns(vertex, _UV_NAMES)
    return None if at_vertices is None else Indexed(at_vertices, corners)


def _colors(element: Element, indices: np.ndarray) -> Indexed | None:
    colors = _columns(element, _COLOR_NAMES)
    if colors is None:
        return None
    white = 1 if colors.max() <= 1 and colors.dtype.kind == "f" else 255 if colors.max() <= 255 else 65535
    return Indexed(colors / white, indices)


def _columns(element: Element, spellings: tuple[tuple[str, ...], ...]) -> np.ndarray | None:
    for names in spellings:
        if element.values.keys() >= set(names):
            return np.column_stack([element.values[name] for name in names])
    return None
