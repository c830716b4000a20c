"""From the files and declarations that a user gives to the objects of a training job."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from purse_ros.bundle import MANIFEST, MAX_OBJECTS
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import METAL, PAINTED
from purse_ros.objects.resting import DEFAULT_UP_AXIS
from purse_ros.objects.symmetry import Symmetry
from purse_ros.support.files import reading_json
from purse_ros.training.finishes import STEEL, parse_colors, parse_materials
from purse_ros.training.keypoint_files import read_keypoints
from purse_ros.training.mesh_files import SUFFIXES, MeshFile, read_mesh
from purse_ros.training.object_model import describe
from purse_ros.training.package_paths import resolve_package
from purse_ros.training.symmetries import Shape, from_bop, parse_declarations

TRAINING_DETAIL = 100  # cells along the diagonal: about a pixel of a crop


@dataclass(frozen=True)
class MeshSource:
    path: Path
    units: str | None
    bop_id: int | None = None
    symmetry: Symmetry | None = None

    def read(self) -> MeshFile:
        file = read_mesh(self.path, self.units)
        for warning in file.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
        return file


class Objects(NamedTuple):
    models: tuple[ObjectModel, ...]
    meshes: list[Mesh]  # as training draws them
    up_axes: tuple[str, ...]


def read_objects(
    paths: list[Path],
    units: str | None,
    names: list[str] | None,
    declared: list[str],
    keypoints: int | list[Path],
    keep_colors: bool = True,
    colors: Sequence[str] = (),
    materials: Sequence[str] = (),
    taken_ids: Sequence[int] = (),
) -> Objects:
    """`declared` holds symmetries as NAME=AXIS:ORDER, such as `mug=z:inf`.

    `keypoints` is how many to choose, or a file of them for each mesh. `finishes.py` reads the `colors` and
    `materials`. Meshes that have no BOP id are numbered on from the `taken_ids`.
    """
    sources = list(mesh_sources(paths, units))
    if not sources:
        raise ValueError("give a mesh for each object.")
    if not isinstance(keypoints, int) and len(keypoints) != len(sources):
        raise ValueError(f"{len(sources)} meshes need as many --keypoints files, not {len(keypoints)}.")
    if len(sources) > MAX_OBJECTS:
        raise ValueError(
            f"{len(sources)} meshes were given, and a bundle holds {MAX_OBJECTS}. Train several."
        )
    names = names or [source.path.stem for source in sources]
    if len(names) != len(sources) or len(set(names)) != len(names) or not all(names):
        raise ValueError(f"{len(sources)} meshes need as many different names, not {names}. Give --names.")
    turns = parse_declarations(declared, names)
    color_of, material_of = parse_colors(list(colors), names), parse_materials(list(materials), names)
    numbered = enumerate(sources, max(taken_ids, default=0) + 1)
    ids = [number if source.bop_id is None else source.bop_id for number, source in numbered]
    if len({*ids, *taken_ids}) != len(ids) + len(taken_ids):
        raise ValueError(
            f"the meshes' BOP ids {[*taken_ids, *ids]} are not all different. Rename the files obj_000001 and so on."
        )
    models, meshes, up_axes = [], [], []
    for index, (name, bop_id, source) in enumerate(zip(names, ids, sources, strict=True)):
        file = source.read()
        mesh = file.mesh if keep_colors else Mesh.plain(file.mesh.vertices, file.mesh.faces)
        material = material_of.get(name, PAINTED)
        if name in color_of or (material == METAL and not mesh.has_colors):
            mesh = Mesh.plain(mesh.vertices, mesh.faces, color_of.get(name, STEEL))
        shape = Shape(name, mesh)
        symmetry = shape.declared(turns[name]) if turns[name] else source.symmetry or Symmetry()
        options, near = shape.nearly_symmetric(turns[name], symmetry)
        points = (
            keypoints if isinstance(keypoints, int) else read_keypoints(keypoints[index], file.units, mesh)
        )
        model = describe(name, bop_id, mesh, symmetry, points)
        models.append(replace(model, material=material, near_symmetries=near, near_symmetry_options=options))
        meshes.append(mesh.simplified(TRAINING_DETAIL))
        up_axes.append(file.up_axis or DEFAULT_UP_AXIS)
    return Objects(tuple(models), meshes, tuple(up_axes))


def read_distractors(paths: list[Path], units: str | None) -> list[Mesh]:
    return [source.read().mesh.coarse for source in mesh_sources(paths, units)]


def names_meshes(path: Path) -> bool:
    """Whether a user who gives this path means a mesh or a folder of them, rather than a bundle."""
    path = resolve_package(path)
    if path.is_dir():
        return bool(_meshes_in(path)) and not (path / MANIFEST).exists()
    return path.suffix.lower() in SUFFIXES


def _meshes_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in SUFFIXES)


def mesh_sources(paths: list[Path], units: str | None) -> Iterator[MeshSource]:
    for path in map(resolve_package, paths):
        if not path.exists():
            raise ValueError(f"{path} does not exist. Give a mesh file, or a folder of them.")
        folder, files = (path, _meshes_in(path)) if path.is_dir() else (path.parent, [path])
        if not files:
            raise ValueError(
                f"{path} holds no mesh ({', '.join(SUFFIXES)}). For BOP, give the `models` folder."
            )
        for file in files:
            match = re.fullmatch(r"obj_(\d+)", file.stem)
            bop_id = int(match[1]) if match else None
            if bop_id is not None and (folder / "models_info.json").exists():
                with reading_json(folder / "models_info.json", "Restore it from the data set.") as info:
                    symmetry = from_bop(info[str(bop_id)])
                yield MeshSource(file, "mm", bop_id, symmetry)
            else:
                yield MeshSource(file, units, bop_id)
