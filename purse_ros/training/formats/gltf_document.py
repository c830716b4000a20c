"""A glTF file's JSON, and the arrays and pictures that it points to."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from purse_ros.training.formats.linked_files import decode_texture, read_linked

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}


class Document:
    def __init__(self, data: bytes, folder: Path) -> None:
        """`data` is GLB or JSON. Files that it names are looked for in `folder`."""
        binary = b""
        if data.startswith(b"glTF"):
            total, json_length = struct.unpack_from("<2I", data, 8)
            if len(data) < total:
                raise EOFError(f"it has {len(data)} of {total} bytes")
            data, binary = data[20 : 20 + json_length], data[28 + json_length :]
        self.json: dict[str, Any] = json.loads(data)
        self._folder, self._binary = folder, binary
        self._buffers: dict[int, bytes] = {}
        self._textures: dict[int, np.ndarray] = {}

    def view(self, index: int) -> bytes:
        view = self.json["bufferViews"][index]
        if (number := view["buffer"]) not in self._buffers:
            uri = self.json["buffers"][number].get("uri")
            self._buffers[number] = self._linked(uri) if uri else self._binary
        start = view.get("byteOffset", 0)
        return self._buffers[number][start : start + view["byteLength"]]

    def array(self, index: int, decoded: np.ndarray | None = None) -> np.ndarray:
        """An accessor's rows (N,D). `decoded` has the numbers of one that was compressed."""
        accessor = self.json["accessors"][index]
        component, width = accessor["componentType"], _WIDTHS[accessor["type"]]
        rows = self._rows(accessor, component, accessor["count"], width) if decoded is None else decoded
        if sparse := accessor.get("sparse"):
            replaced = self._rows(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)
            rows[replaced.ravel()] = self._rows(sparse["values"], component, sparse["count"], width)
        if accessor.get("normalized") and rows.dtype.kind in "iu":
            return np.maximum(rows / np.iinfo(rows.dtype).max, -1)
        return rows

    def texture(self, index: int) -> np.ndarray:
        texture = self.json["textures"][index]
        source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
        if source not in self._textures:
            image = self.json["images"][source]
            uri = image.get("uri", "data:")
            data = self._linked(uri) if "uri" in image else self.view(image["bufferView"])
            self._textures[source] = decode_texture(data, f"number {source}" if uri[:5] == "data:" else uri)
        return self._textures[source]

    def _rows(self, place: dict[str, Any], component: int, count: int, width: int) -> np.ndarray:
        dtype, view = np.dtype(_COMPONENTS[component]), place["bufferView"]
        stride = self.json["bufferViews"][view].get("byteStride") or width * dtype.itemsize
        offset, strides = place.get("byteOffset", 0), (stride, dtype.itemsize)
        return np.ndarray((count, width), dtype, self.view(view), offset, strides).copy()

    def _linked(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return read_linked(self._folder, unquote(uri))
