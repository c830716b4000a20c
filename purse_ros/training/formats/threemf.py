"""3MF files. trimesh's reader drops their colours, and build items that lie in another of the archive's files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

import numpy as np

from purse_ros.training.formats.contents import Contents, Indexed, MeshFileError, Part
from purse_ros.training.formats.linked_files import MAX_FILE_BYTES, decode_texture

_METRES_PER_UNIT = {
    "micron": 1e-6,
    "millimeter": 1e-3,
    "centimeter": 0.01,
    "inch": 0.0254,
    "foot": 0.3048,
    "meter": 1.0,
}
_MAX_PLACEMENTS = 10_000  # Components nest, so a tiny file can stand for billions of copies.
_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_UNDERSTOOD = re.compile(r"/(core|material|production|slice)/")  # in an extension's namespace
# Volumes that PrusaSlicer, Bambu Studio and OrcaSlicer store as meshes, though they are not printed.
_SLICER_VOLUMES = re.compile(
    rb'"(NegativeVolume|ParameterModifier|Support(Blocker|Enforcer)'
    rb'|negative_part|modifier_part|support_(blocker|enforcer))"'
)


def read_3mf(path: Path) -> Contents:
    with ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
            raise MeshFileError(f"unpacks to over {MAX_FILE_BYTES // 10**6} MB. Simplify the mesh.")
        package = _Package({_key(name): archive.read(name) for name in archive.namelist()})
    root = package.model(package.root_name)
    items = root.iterfind("{*}build/{*}item")
    parts = [part for item in items for part in package.placed(item, package.root_name)]
    return Contents(parts, _METRES_PER_UNIT[root.get("unit", "millimeter")], "z")


class _Package:
    def __init__(self, files: dict[str, bytes]) -> None:
        if any(name.endswith(".config") and _SLICER_VOLUMES.search(data) for name, data in files.items()):
            raise MeshFileError("has a slicer's modifiers or negative volumes. Export the part alone.")
        links = {each.attrib["Type"].rpartition("/")[2]: each for each in fromstring(files["_rels/.rels"])}
        self.root_name = _key(links["3dmodel"].attrib["Target"])
        self._files, self._models, self._placements = files, dict[str, Element](), 0

    def model(self, name: str) -> Element:
        if name not in self._models:
            model = self._models[name] = fromstring(self._files[name])
            for prefix in model.get("requiredextensions", "").split():
                namespace = re.findall(
                    rf"""xmlns:{re.escape(prefix)}=["']([^"']*)""".encode(), self._files[name]
                )
                if not _UNDERSTOOD.search(extension := namespace[0].decode()):
                    raise MeshFileError(
                        f"needs {extension}, which is not read. Export it as plain triangles."
                    )
        return self._models[name]

    def placed(self, reference: Element, model_name: str) -> list[Part]:
        """The object that a build item or a component refers to, where that places it."""
        self._placements += 1
        if self._placements > _MAX_PLACEMENTS:
            raise MeshFileError(f"places over {_MAX_PLACEMENTS:,} objects. Export one part.")
        model_name = _key(reference.get(_PATH, model_name))
        resources = {each.get("id"): each for each in self.model(model_name).iterfind("{*}resources/*")}
        target = resources[reference.attrib["objectid"]]
        if target.get("type") in ("support", "solidsupport"):
            return []
        parts = list(self._meshes(target, resources))
        for component in target.iterfind("{*}components/{*}component"):
            parts += self.placed(component, model_name)
        if "pid" in target.attrib and len(colors := _colors(resources[target.get("pid")])):
            # SolidWorks colours an object, and leaves the bodies that are its components without.
            color = colors[int(target.get("pindex", 0))]
            parts = [replace(part, colors=color) if np.isnan(part.colors).all() else part for part in parts]
        matrix = (
            np.array(reference.get("transform", "1 0 0 0 1 0 0 0 1 0 0 0").split(), float).reshape(4, 3).T
        )
        return [part.transformed(matrix) for part in parts]

    def _meshes(self, target: Element, resources: dict) -> Iterator[Part]:
        """A part for each group of colours or texture coordinates that the object's triangles use."""
        vertices = _numbers(target.findall("{*}mesh/{*}vertices/{*}vertex"), "x", "y", "z")
        groups = defaultdict(list)
        for triangle in target.iterfind("{*}mesh/{*}triangles/{*}triangle"):
            groups[triangle.get("pid", target.get("pid"))].append(triangle)
        for number, triangles in groups.items():
            sizes = np.full(len(triangles), 3)
            positions = Indexed(vertices, _numbers(triangles, "v1", "v2", "v3").astype(int).ravel())
            default = target.get("pindex", "0")
            rows = np.array(
                [each.get(p, each.get("p1", default)) for each in triangles for p in ("p1", "p2", "p3")], int
            )
            group = resources[number] if number else Element("none")
            if coordinates := group.findall("{*}tex2coord"):
                name = resources[group.attrib["texid"]].attrib["path"]
                texture = decode_texture(self._files[_key(name)], name)
                yield Part.from_polygons(
                    sizes, positions, 1.0, Indexed(_numbers(coordinates, "u", "v"), rows), texture
                )
            elif len(colors := _colors(group)):
                yield Part.from_polygons(sizes, positions, Indexed(colors, rows))
            else:  # It has no material, or a blend of several.
                yield Part.from_polygons(sizes, positions)


def _key(name: str) -> str:
    """An archive's names count in any case."""
    return unquote(name).lstrip("/").lower()


def _colors(group: Element) -> np.ndarray:
    """(N,3) from a group of colours or base materials. Any other resource has none."""
    codes = filter(None, (each.get("color") or each.get("displaycolor") for each in group))
    return np.array([list(bytes.fromhex(code[1:7])) for code in codes]) / 255


def _numbers(elements: list[Element], *names: str) -> np.ndarray:
    return np.array([each.attrib[name] for each in elements for name in names], float).reshape(-1, len(names))
