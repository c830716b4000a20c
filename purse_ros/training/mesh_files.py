"""From a mesh file of any format to one mesh, in metres and in the file's own frame."""

import math
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from purse_ros.objects.mesh import Mesh
from purse_ros.training.formats.contents import Contents, MeshFileError, Part
from purse_ros.training.formats.linked_files import MAX_FILE_BYTES

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
PLAUSIBLE_SIZES = (0.005, 3.0)  # metres, along the bounding box's diagonal
# A reader is imported only for a file of its format, since their libraries are slow to load.
_READERS = {
    ".ply": "ply:read_ply",
    ".obj": "obj:read_obj",
    ".stl": "stl:read_stl",
    ".glb": "gltf:read_gltf",
    ".gltf": "gltf:read_gltf",
    ".dae": "collada:read_collada",
    ".step": "step:read_step",
    ".stp": "step:read_step",
    ".3mf": "threemf:read_3mf",
}
SUFFIXES = tuple(_READERS)


@dataclass(frozen=True)
class MeshFile:
    mesh: Mesh
    units: str  # in which it was read
    up_axis: str | None  # where the file states one
    warnings: list[str]


def read_mesh(path: Path, units: str | None = None) -> MeshFile:
    """`units` are needed where the file states none."""
    try:
        contents = _read_contents(path)
        parts = [part for part in contents.parts if len(part.faces)]
        if not parts:
            raise MeshFileError("has no triangles. Export it as a surface mesh.")
        diagonal = float(np.linalg.norm(np.ptp(np.concatenate([part.vertices for part in parts]), axis=0)))
        scale, warnings = _choose_scale(diagonal, contents.metres_per_unit, units)
        mesh = Mesh.join([_in_metres(part, scale) for part in parts])
        if not mesh.face_areas.any():
            raise MeshFileError("has no surface: its triangles are all lines. Export it again.")
    except MeshFileError as error:
        raise ValueError(f"{path} {error}") from error
    warnings = [f"{path} {warning}" for warning in dict.fromkeys(contents.warnings + warnings)]
    return MeshFile(mesh, _unit_name(scale) or "m", contents.up_axis, warnings)


def _read_contents(path: Path) -> Contents:
    if path.suffix.lower() not in SUFFIXES:
        raise MeshFileError(f"is not a mesh that purse reads. Give one of {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise MeshFileError(f"is over {MAX_FILE_BYTES // 10**6} MB. Simplify the mesh.")
    with path.open("rb") as file:
        if file.read(30).startswith(b"version https://git-lfs"):
            raise MeshFileError("is a Git LFS pointer. Fetch the mesh with `git lfs pull`.")
    reader = resolve_name(f"purse_ros.training.formats.{_READERS[path.suffix.lower()]}")
    try:
        return reader(path)
    except (MeshFileError, PermissionError):
        raise
    except Exception as error:  # Parsers raise whatever they meet.
        cause = f"{type(error).__name__}: {error}"[:200]
        raise MeshFileError(f"is truncated or damaged ({cause}). Export it again.") from error


def _choose_scale(diagonal: float, stated: float | None, units: str | None) -> tuple[float, list[str]]:
    """Metres per unit, and any warning. Where the file and `units` disagree, only one may give a plausible size."""
    scales = {}  # by whose claim each is
    if stated is not None:
        scales[f"in the units that it states ({_unit_name(stated) or f'{stated:g} m'})"] = stated
    if units and (stated is None or _unit_name(stated) != units):
        scales[f"with --units {units}"] = METRES_PER_UNIT[units]
    if not scales:
        raise MeshFileError(
            f"does not state its units. It is {diagonal:.3g} of them across. Give --units {'|'.join(METRES_PER_UNIT)}."
        )
    low, high = PLAUSIBLE_SIZES
    sizes = "is " + ", and ".join(
        f"{diagonal * scale:.3g} m across {claim}" for claim, scale in scales.items()
    )
    plausible = [claim for claim, scale in scales.items() if low <= diagonal * scale <= high]
    if not plausible:
        raise MeshFileError(
            f"{sizes}; objects of {low} to {high} m are plausible. State its real units with --units."
        )
    if len(plausible) > 1:
        raise MeshFileError(
            f"{sizes}. If the file is right, drop --units. If not, export it in its real units."
        )
    warnings = [f"{sizes}. Only one is plausible, so it is read {plausible[0]}."] if len(scales) > 1 else []
    return scales[plausible[0]], warnings


def _unit_name(metres: float) -> str | None:
    return next(
        (name for name, each in METRES_PER_UNIT.items() if math.isclose(each, metres, rel_tol=1e-5)), None
    )


def _in_metres(part: Part, scale: float) -> Mesh:
    mesh = Mesh.plain(part.vertices * scale, part.faces, np.clip(part.colors, 0, 1))
    if part.uv is None or part.texture is None:
        return mesh
    return mesh.textured(np.nan_to_num(part.uv), part.texture)
