"""COLLADA files, through pycollada."""

from collections.abc import Callable
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import collada
import numpy as np

from purse_ros.training.formats.contents import Contents, Indexed, MeshFileError, Part, untextured_colors
from purse_ros.training.formats.linked_files import read_texture

# Exporters often leave faults in these. They are dropped, so that any fault that remains can stop the reading.
_UNUSED = {
    *("library_animations", "library_cameras", "library_lights", "instance_camera", "instance_light"),
    *("ambient", "emission", "specular", "shininess", "reflective", "reflectivity"),
    *("transparent", "transparency", "index_of_refraction", "extra", "lines", "linestrips"),
}
_NOT_READ = {"ph": "polygons with holes", "instance_controller": "a skin or morph targets"}


def read_collada(path: Path) -> Contents:
    root = ElementTree.parse(path).getroot()
    for tag, what in _NOT_READ.items():
        if root.find(f".//{{*}}{tag}") is not None:
            raise MeshFileError(f"has {what}, which are not read. Export it as plain triangles.")
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag.rpartition("}")[2] not in _UNUSED]
    document = collada.Collada(BytesIO(ElementTree.tostring(root)))
    texture = cache(partial(read_texture, path.parent))
    parts = [
        _part(primitive, placed.materialnodebysymbol.get(primitive.material), texture).transformed(
            placed.matrix
        )
        for placed in (document.scene.objects("geometry") if document.scene else ())
        for primitive in placed.original.primitives
        if len(primitive)
    ]
    unit, up_axis = root.find("{*}asset/{*}unit"), root.findtext("{*}asset/{*}up_axis", "")
    metres = 1.0 if unit is None else float(unit.get("meter", 1))
    return Contents(parts, metres, {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}.get(up_axis.strip()))


def _part(primitive: Any, binding: Any, texture: Callable[[str], np.ndarray]) -> Part:
    """`binding` ties the primitive to its material, if it has one."""
    is_polygons = isinstance(primitive, collada.polylist.Polylist)
    sizes = np.array(primitive.vcounts, int) if is_polygons else np.full(len(primitive), 3)
    positions, diffuse = _input(primitive, "VERTEX", 3), binding and binding.target.effect.diffuse
    if positions is None:
        raise KeyError("VERTEX")
    if not isinstance(diffuse, collada.material.Map):
        color = None if diffuse is None else np.array(diffuse[:3])
        return Part.from_polygons(sizes, positions, untextured_colors(_input(primitive, "COLOR", 3), color))
    uv_set = next((number for name, _, number in binding.inputs if name == diffuse.texcoord), None)
    name, uv = unquote(diffuse.sampler.surface.image.path.strip()), _input(primitive, "TEXCOORD", 2, uv_set)
    if uv is None:
        raise MeshFileError(f"has no texture coordinates for {name}. Export it with UVs.")
    return Part.from_polygons(sizes, positions, 1.0, uv, texture(name))


def _input(primitive: Any, semantic: str, width: int, wanted_set: str | None = None) -> Indexed | None:
    """The wanted set of an attribute, or else its first."""
    inputs = primitive.sources.get(semantic)
    if not inputs:
        return None
    offset, _, _, _, source = next((each for each in inputs if each[3] == wanted_set), inputs[0])
    return Indexed(source.data[:, :width], primitive.index[..., offset].ravel().astype(int))
