"""From the files and declarations that a user gives to the objects of a training job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from purse_ros.bundle import ObjectModel
from purse_ros.files import reading_json
from purse_ros.symmetry import Symmetry, turns_about
from purse_ros.training.mesh import Mesh
from purse_ros.training.mesh_files import METRES_PER_UNIT, SUFFIXES, read_mesh
from purse_ros.training.object_model import describe, surface_samples

MAX_OBJECTS = 64
_MAX_DISCRETE = 48
_DETAIL = 100  # cells along the diagonal: about a pixel of a crop


@dataclass(frozen=True)
class Source:
    path: Path
    units: str
    bop_id: int | None = None
    symmetry: Symmetry | None = None


def read_objects(
    paths: list[Path], units: str | None, names: list[str] | None, declared: list[str], keypoints: int
) -> tuple[tuple[ObjectModel, ...], list[Mesh]]:
    """`declared` holds symmetries as NAME=AXIS:ORDER, such as `mug=z:inf`."""
    sources = list(_sources(paths, units))
    if len(sources) > MAX_OBJECTS:
        raise ValueError(
            f"{len(sources)} meshes were given, and a bundle holds {MAX_OBJECTS}. Train several."
        )
    names = names or [source.path.stem for source in sources]
    if len(names) != len(sources) or len(set(names)) != len(names) or not all(names):
        raise ValueError(f"{len(sources)} meshes need as many different names, not {names}. Give --names.")
    turns = _parse_declarations(declared, names)
    ids = [source.bop_id or number for number, source in enumerate(sources, 1)]
    if len(set(ids)) != len(ids):
        raise ValueError(
            f"the meshes' BOP ids {ids} are not all different. Rename the files obj_000001 and so on."
        )
    models, meshes = [], []
    for name, bop_id, source in zip(names, ids, sources, strict=True):
        mesh = read_mesh(source.path, source.units)
        symmetry = (
            _declared_symmetry(name, turns[name], mesh) if turns[name] else source.symmetry or Symmetry()
        )
        models.append(describe(name, bop_id, mesh, symmetry, keypoints))
        meshes.append(mesh.simplified(_DETAIL))
    return tuple(models), meshes


def read_distractors(paths: list[Path], units: str | None) -> list[Mesh]:
    return [read_mesh(source.path, source.units).coarse for source in _sources(paths, units)]


def _sources(paths: list[Path], units: str | None) -> Iterator[Source]:
    for path in paths:
        if not path.exists():
            raise ValueError(f"{path} does not exist. Give a mesh file, or a folder of them.")
        folder = path if path.is_dir() else path.parent
        files = (
            sorted(f for f in path.glob("[!.]*") if f.suffix.lower() in SUFFIXES) if path.is_dir() else [path]
        )
        if not files:
            raise ValueError(
                f"{path} holds no mesh ({', '.join(SUFFIXES)}). For BOP, give the `models` folder."
            )
        for file in files:
            match = re.fullmatch(r"obj_(\d+)", file.stem)
            bop_id = int(match[1]) if match else None
            if bop_id is not None and (folder / "models_info.json").exists():
                with reading_json(folder / "models_info.json", "Restore it from the data set.") as info:
                    symmetry = _bop_symmetry(info[str(bop_id)])
                yield Source(file, "mm", bop_id, symmetry)
            elif units is None:
                raise ValueError(
                    f"{file} does not state its units. Give --units {'|'.join(METRES_PER_UNIT)}."
                )
            else:
                yield Source(file, units, bop_id)


def _bop_symmetry(info: dict[str, Any]) -> Symmetry:
    discrete = np.array([np.eye(4).ravel(), *info.get("symmetries_discrete", [])], float).reshape(-1, 4, 4)
    discrete[:, :3, :3] = Rotation.from_matrix(discrete[:, :3, :3]).as_matrix()
    discrete[:, :3, 3] *= METRES_PER_UNIT["mm"]
    continuous = info.get("symmetries_continuous", [])
    if len(continuous) > 1:
        raise ValueError("an object may have one axis of revolution, not several")
    if not continuous:
        return Symmetry(discrete)
    axis, offset = (np.array(continuous[0][key], float) for key in ("axis", "offset"))
    return Symmetry(discrete, axis / np.linalg.norm(axis), offset * METRES_PER_UNIT["mm"])


def _parse_declarations(declared: list[str], names: list[str]) -> dict[str, list[tuple[np.ndarray, float]]]:
    turns: dict[str, list[tuple[np.ndarray, float]]] = {name: [] for name in names}
    for text in declared:
        match = re.fullmatch(r"(.+)=([xyz]):([2-9]|[1-9]\d|inf)", text)
        if not match or match[1] not in names:
            raise ValueError(
                f"symmetry {text!r} is not NAME=AXIS:ORDER, such as {names[0]}=z:2 or {names[0]}=z:inf. "
                f"The names are {', '.join(names)}."
            )
        turns[match[1]].append((np.eye(3)["xyz".index(match[2])], float(match[3])))
    return turns


def _declared_symmetry(name: str, turns: list[tuple[np.ndarray, float]], mesh: Mesh) -> Symmetry:
    """The group that the turns generate, about the centroid of the surface, through which every axis passes."""
    samples, center = surface_samples(mesh, 20_000)
    axes = [axis for axis, order in turns if np.isinf(order)]
    generators = [
        turns_about(axis, center, np.array([2 * np.pi / order]))[0] for axis, order in turns if order < np.inf
    ]
    group = [np.eye(4)]
    for member in group:  # The list grows until it is closed.
        for product in (member @ generator for generator in generators):
            if not any(np.allclose(product, known, atol=1e-9) for known in group):
                group.append(product)
        if len(group) > _MAX_DISCRETE or len(axes) > 1:
            raise ValueError(
                f"{name} may have {_MAX_DISCRETE} symmetric copies and one `inf` axis. Declare fewer."
            )
    symmetry = Symmetry(np.array(group))
    if axes:
        symmetry = replace(symmetry, axis=axes[0], offset=center)
    moved = (
        samples[:200] @ symmetry.transforms[:, :3, :3].swapaxes(1, 2) + symmetry.transforms[:, None, :3, 3]
    )
    gap = np.quantile(KDTree(samples).query(moved)[0], 0.95, axis=1).max()
    if gap > 0.05 * mesh.diagonal:
        raise ValueError(
            f"{name} does not have the declared symmetry: it moves the surface by {gap * 1000:.0f} mm. "
            "Check the axis and the order."
        )
    return symmetry
