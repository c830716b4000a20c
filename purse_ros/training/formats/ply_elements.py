"""The tables of numbers in a PLY file, as text or binary."""

import re
from typing import NamedTuple

import numpy as np

_TYPES = {
    **{"char": "i1", "short": "i2", "int": "i4", "float": "f4"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "double": "f8"},
}


class Element(NamedTuple):
    values: dict[str, np.ndarray]  # by property; a list property's rows are joined
    lengths: dict[str, np.ndarray]  # of each list property's rows


class _Property(NamedTuple):
    name: str
    declared: np.dtype
    stored: np.dtype
    stored_length: np.dtype | None  # for a list


def read_elements(data: bytes) -> tuple[str, dict[str, Element]]:
    """The header, and the elements that have rows, by name."""
    end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", data)
    if not end:
        raise EOFError("it has no PLY header")
    header, body = data[: end.start()].decode("utf-8-sig", "surrogateescape"), data[end.end() :]
    lines = [line.split() for line in header.splitlines() if line.strip()]
    encoding = next((words[1] for words in lines if words[0] == "format"), "")
    if encoding == "ascii":  # Text becomes binary in which every number is a double.
        body = np.array(body.split(), float).tobytes()

    def stored(name: str) -> np.dtype:
        if encoding == "ascii":
            return np.dtype(float)
        return np.dtype(_TYPES.get(name, name)).newbyteorder(">" if encoding == "binary_big_endian" else "<")

    tables: list[tuple[str, int, list[_Property]]] = []
    for keyword, *words in lines:
        if keyword == "element":
            tables.append((words[0], int(words[1]), []))
        elif keyword == "property":
            declared, length = np.dtype(_TYPES.get(words[-2], words[-2])), words[0] == "list" and words[1]
            tables[-1][2].append(
                _Property(words[-1], declared, stored(words[-2]), stored(length) if length else None)
            )
    elements, offset = {}, 0
    for name, count, properties in tables:
        if count and properties:
            elements[name], offset = _read_table(body, offset, count, properties)
    if body[offset:].strip():
        raise ValueError("it holds more than its header announces")
    return header, elements


def _read_table(body: bytes, offset: int, count: int, properties: list[_Property]) -> tuple[Element, int]:
    """The element and where it ends. Rows whose lists are as long as each other's are read together."""
    lists, runs, attempt = [each.name for each in properties if each.stored_length], [], count
    while count:
        layout = _row_layout(body, offset, properties)
        available = min(count, attempt, (len(body) - offset) // layout.itemsize)
        if available < 1:
            raise EOFError("it ends before all that its header announces")
        rows = np.frombuffer(body, layout, available, offset)
        for name in lists:
            if (differs := rows[f"{name} length"] != rows[f"{name} length"][0]).any():
                rows = rows[: differs.argmax()]
        runs.append(rows)
        offset, count, attempt = offset + rows.nbytes, count - len(rows), 16 * len(rows)
    values = {
        each.name: np.concatenate([rows[each.name].ravel() for rows in runs]).astype(each.declared)
        for each in properties
    }
    lengths = {name: np.concatenate([rows[f"{name} length"] for rows in runs]).astype(int) for name in lists}
    return Element(values, lengths), offset


def _row_layout(body: bytes, offset: int, properties: list[_Property]) -> np.dtype:
    """Of the row that starts at `offset`."""
    fields: list[tuple] = []
    for name, _, stored, stored_length in properties:
        if stored_length is None:
            fields.append((name, stored))
        else:
            length = int(np.frombuffer(body, stored_length, 1, offset + np.dtype(fields).itemsize)[0])
            fields += [(f"{name} length", stored_length), (name, stored, (length,))]
    return np.dtype(fields)
