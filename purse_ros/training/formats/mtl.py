"""The materials of OBJ files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from purse_ros.training.formats.contents import MeshFileError

# An option before a texture's name, such as `-s 2 2 1` or `-clamp on`.
_OPTION = re.compile(r"-([a-z]+)((?:\s+(?:[-+]?[\d.]+(?:e[-+]?\d+)?|on|off|[rgbmlz])(?=\s))+)\s+")


@dataclass
class Material:
    folder: Path = Path()  # of its MTL file
    diffuse: np.ndarray | None = None
    texture: str = ""
    uv_scale: np.ndarray = field(default_factory=lambda: np.ones(2))
    uv_offset: np.ndarray = field(default_factory=lambda: np.zeros(2))


def statements(path: Path) -> Iterator[tuple[int, str, str]]:
    """The line number, the keyword in lower case and the rest, for each line of an OBJ or MTL file."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        continued = ""
        for number, line in enumerate(file, 1):
            line = continued + line.strip()
            continued = f"{line[:-1]} " if line.endswith("\\") and not line.startswith("#") else ""
            if not continued and len(words := line.split(None, 1)) == 2:
                yield number, words[0].lower(), words[1]


def read_mtl(path: Path) -> dict[str, Material]:
    materials, material = {}, Material()
    for number, keyword, rest in statements(path):
        try:
            if keyword == "newmtl":
                material = materials[rest] = Material(path.parent)
            elif keyword == "kd":
                material.diffuse = np.broadcast_to(np.array(rest.partition("#")[0].split()[:3], float), 3)
            elif keyword == "map_kd":
                _set_texture(material, rest)
        except ValueError as error:
            raise MeshFileError(
                f"needs {path.name}, whose line {number} has {rest[:60]!r}. Write numbers, with decimal points."
            ) from error
    return materials


def _set_texture(material: Material, text: str) -> None:
    while option := _OPTION.match(text):
        if option[1] in ("s", "o"):
            values = np.array(option[2].split()[:2], float)
            (material.uv_scale if option[1] == "s" else material.uv_offset)[: len(values)] = values
        text = text[option.end() :]
    material.texture = text
