"""STEP files, which OpenCASCADE cuts into triangles."""

import re
from pathlib import Path

import cascadio
import numpy as np

from purse_ros.training.formats.contents import Contents, MeshFileError
from purse_ros.training.formats.gltf import scene_parts
from purse_ros.training.formats.gltf_document import Document

_MAX_GAP_MM, _MAX_ANGLE = 0.05, 0.3  # between a curved surface and its triangles; the angle is in radians
# An inch is defined through the millimetre, so it is looked for first.
_LENGTH_UNITS = (
    (rb"(?i)CONVERSION_BASED_UNIT\s*\(\s*'INCH'", 0.0254),
    (rb"\.MILLI\.\s*,\s*\.METRE\.", 0.001),
    (rb"\.CENTI\.\s*,\s*\.METRE\.", 0.01),
)


def read_step(path: Path) -> Contents:
    data = path.read_bytes()
    if b"END-ISO-10303-21" not in data:
        raise EOFError("it does not end as a STEP file does")
    if linked := re.search(rb"(?i)DOCUMENT_FILE\s*\(\s*'([^']*\.ste?p)'", data):
        name = linked[1].decode(errors="replace")
        raise MeshFileError(f"keeps parts in other files, such as {name}. Export the assembly as one file.")
    glb = cascadio.load(data, tol_linear=_MAX_GAP_MM, tol_angular=_MAX_ANGLE, merge_primitives=False)
    if not glb:
        raise ValueError("OpenCASCADE finds no solid or surface in it")
    parts = scene_parts(Document(glb, path.parent))  # one for each face
    lost = len(re.findall(rb"=\s*(?:ADVANCED_FACE|FACE_SURFACE)\b", data)) - len(parts)
    warning = f"has {lost} face(s) that OpenCASCADE cannot read. Look for holes with `purse info --picture`."
    # The triangles come in metres. They go back into the file's unit, in which users give keypoints.
    unit = next((metres for pattern, metres in _LENGTH_UNITS if re.search(pattern, data)), 1.0)
    to_unit = np.diag([1 / unit] * 3 + [1])
    return Contents(
        [part.transformed(to_unit) for part in parts], unit, warnings=[warning] if lost > 0 else []
    )
