"""glTF and GLB files. trimesh's reader ignores texture transforms, and the extensions that a file requires."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import DracoPy
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.training.formats.contents import Contents, Indexed, MeshFileError, Part
from purse_ros.training.formats.gltf_document import Document

_TRIANGLES, _STRIP, _FAN = 4, 5, 6  # Lower modes are points and lines.
_DRACO, _UV_TRANSFORM = "KHR_draco_mesh_compression", "KHR_texture_transform"
# The beginnings of the names of extensions that are read, or that change neither shape nor base colour.
_UNDERSTOOD = (
    _DRACO,
    _UV_TRANSFORM,
    "KHR_mesh_quantization",
    "EXT_texture_webp",
    "KHR_materials_",
    "KHR_lights_",
)


def read_gltf(path: Path) -> Contents:
    return Contents(scene_parts(Document(path.read_bytes(), path.parent)), 1.0, "y")


def scene_parts(document: Document) -> list[Part]:
    """The default scene's triangles, where its nodes place them."""
    content = document.json
    for name in content.get("extensionsRequired", ()):
        if not name.startswith(_UNDERSTOOD):
            raise MeshFileError(
                f"needs the glTF extension {name}, which is not read. Export it without that."
            )
    roots = content["scenes"][content.get("scene", 0)].get("nodes", []) if content.get("scenes") else []
    return [
        _part(document, primitive).transformed(matrix)
        for node, matrix in _placed(dict(enumerate(content.get("nodes", ()))), roots, np.eye(4))
        if "mesh" in node
        for primitive in _primitives(content["meshes"][node["mesh"]], node)
    ]


def _placed(
    unvisited: dict[int, dict], indices: list[int], parent: np.ndarray
) -> Iterator[tuple[dict, np.ndarray]]:
    """These nodes and their descendants, each with its transform into the scene."""
    for index in indices:
        node = unvisited.pop(index)  # A node has one parent, so a loop raises here.
        local = np.reshape(node.get("matrix", np.eye(4)), (4, 4)).T.astype(float)
        if "matrix" not in node:
            rotation = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix()
            local[:3] = np.column_stack([rotation * node.get("scale", 1), node.get("translation", (0, 0, 0))])
        yield node, parent @ local
        yield from _placed(unvisited, node.get("children", []), parent @ local)


def _primitives(mesh: dict[str, Any], node: dict[str, Any]) -> list[dict[str, Any]]:
    is_morphed = any(node.get("weights", mesh.get("weights", ())))
    if "skin" in node or is_morphed or "EXT_mesh_gpu_instancing" in node.get("extensions", ()):
        raise MeshFileError(
            "has a skin, morph targets or GPU instances, which are not read. Apply them, and export it again."
        )
    return [each for each in mesh["primitives"] if each.get("mode", _TRIANGLES) >= _TRIANGLES]


def _part(document: Document, primitive: dict[str, Any]) -> Part:
    attributes, corners = _geometry(document, primitive)
    color, uv, texture = _base_color(document, primitive, attributes)
    return Part.from_polygons(
        np.full(len(corners) // 3, 3),
        Indexed(attributes["POSITION"], corners),
        Indexed(np.broadcast_to(color, attributes["POSITION"].shape), corners),
        None if uv is None else Indexed(uv, corners),
        texture,
    )


def _geometry(document: Document, primitive: dict[str, Any]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The vertices' attributes by name, and three vertex indices for each triangle."""
    decoded, indices = {}, None
    if draco := primitive.get("extensions", {}).get(_DRACO):
        mesh = DracoPy.decode(document.view(draco["bufferView"]))
        by_id = {each["unique_id"]: each["data"] for each in mesh.attributes}
        decoded, indices = {name: by_id[number] for name, number in draco["attributes"].items()}, mesh.faces
    elif "indices" in primitive:
        indices = document.array(primitive["indices"])
    attributes = {
        name: document.array(accessor, decoded.get(name))
        for name, accessor in primitive["attributes"].items()
        if name.startswith(("POSITION", "COLOR_0", "TEXCOORD_"))
    }
    corners = np.arange(len(attributes["POSITION"])) if indices is None else np.ravel(indices).astype(int)
    mode, i = primitive.get("mode", _TRIANGLES), np.arange(len(corners) - 2)
    if draco or mode == _TRIANGLES:
        return attributes, corners
    order = (i, i + 1 + i % 2, i + 2 - i % 2) if mode == _STRIP else (i + 1, i + 2, 0 * i)
    return attributes, corners[np.column_stack(order).ravel()]


def _base_color(
    document: Document, primitive: dict[str, Any], attributes: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The material's factor times the vertices' colours, in sRGB; the texture coordinates; and the texture."""
    if "material" not in primitive and "COLOR_0" not in attributes:
        return np.full(3, np.nan), None, None
    material = document.json["materials"][primitive["material"]] if "material" in primitive else {}
    if older := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        factor, reference = older.get("diffuseFactor"), older.get("diffuseTexture")
    else:
        surface = material.get("pbrMetallicRoughness", {})
        factor, reference = surface.get("baseColorFactor"), surface.get("baseColorTexture")
    color = _srgb(np.array(factor or (1.0, 1.0, 1.0))[:3])
    if "COLOR_0" in attributes:
        # glTF's colours are linear, but trimesh writes a scan's sRGB colours there as they are.
        is_srgb = "trimesh" in document.json["asset"].get("generator", "")
        color = color * (attributes["COLOR_0"][:, :3] if is_srgb else _srgb(attributes["COLOR_0"][:, :3]))
    if reference is None:
        return color, None, None
    return color, _uv(reference, attributes), document.texture(reference["index"])


def _uv(reference: dict[str, Any], attributes: dict[str, np.ndarray]) -> np.ndarray:
    """The coordinates that a material's reference to a texture asks for, with v upwards."""
    transform = reference.get("extensions", {}).get(_UV_TRANSFORM, {})
    name = f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}"
    if name not in attributes:
        raise MeshFileError(f"has a texture without its coordinates, {name}. Export it with UVs.")
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    uv = attributes[name] * np.array(transform.get("scale", 1.0)) @ np.array([[cos, -sin], [sin, cos]])
    return (uv + transform.get("offset", 0)) * (1, -1) + (0, 1)


def _srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055)
