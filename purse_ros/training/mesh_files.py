"""Reading PLY, OBJ, GLB and STL files."""

from codecs import BOM_UTF8
from io import BytesIO
from pathlib import Path

import numpy as np
import trimesh

from purse_ros.objects.mesh import TEXTURE_SIZE, Mesh

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
SUFFIXES = (".ply", ".obj", ".glb", ".stl")
PLAUSIBLE_SIZES = (0.005, 3.0)  # metres, along the bounding box's diagonal
MAX_FILE_BYTES = 500_000_000


class _StrictResolver(trimesh.resolvers.FilePathResolver):
    """Remembers the materials and textures that are missing, since trimesh carries on without them."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.missing: list[str] = []

    def get(self, name: str) -> bytes:
        try:
            return super().get(name.replace("\\", "/")).removeprefix(BOM_UTF8)
        except (OSError, ValueError):
            self.missing.append(name)
            raise


def read_mesh(path: Path, units: str) -> Mesh:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path} is not a mesh that purse reads. Give one of {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Simplify the mesh.")
    resolver = _StrictResolver(path)
    try:
        file = BytesIO(path.read_bytes().removeprefix(BOM_UTF8))
        scene = trimesh.load_scene(file, path.suffix[1:].lower(), resolver=resolver, process=False)
        parts = [_convert(part, units) for part in scene.dump() if len(getattr(part, "faces", ()))]
    except Exception as error:  # trimesh's parsers raise whatever they meet
        raise ValueError(f"{path} is truncated or damaged ({error!r}). Export it again.") from error
    if resolver.missing:
        raise ValueError(f"{path} needs {resolver.missing[0]}, which is not beside it. Copy that file there.")
    if not parts:
        raise ValueError(f"{path} has no triangles. Export it as a surface mesh.")
    mesh = Mesh.join(parts)
    if not np.isfinite(mesh.vertices).all():
        raise ValueError(f"{path} has vertices that are not finite. Export it again.")
    low, high = PLAUSIBLE_SIZES
    if not low <= mesh.diagonal <= high:
        raise ValueError(
            f"{path} is {mesh.diagonal:.3g} m across if its units are {units}; objects of {low} to {high} m "
            "are plausible. State its real units with --units."
        )
    return mesh


def _convert(part: trimesh.Trimesh, units: str) -> Mesh:
    # trimesh reads a text PLY as far as it goes, whatever its header announces.
    if len(part.faces) < part.metadata.get("_ply_raw", {}).get("face", {}).get("length", 0):
        raise EOFError("some faces are missing")
    part.remove_unreferenced_vertices()
    visual = part.visual
    if visual.kind == "face":
        part.unmerge_vertices()  # Keeps colour edges sharp.
    vertices = part.vertices * METRES_PER_UNIT[units]
    if not isinstance(visual, trimesh.visual.TextureVisuals):
        return Mesh.plain(
            vertices, part.faces, visual.vertex_colors[:, :3] / 255 if visual.defined else np.nan
        )
    material = visual.material
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        image, factor = material.baseColorTexture, material.baseColorFactor
        color = 1.0 if factor is None else (factor[:3] / 255) ** (1 / 2.2)  # glTF's factors are linear.
    else:
        image = material.image
        # Given texture coordinates and no material, trimesh makes up a 2×2 image.
        if image is not None and image.size == (2, 2):
            return Mesh.plain(vertices, part.faces)
        color = material.diffuse[:3] / 255 if image is None else 1.0
    mesh = Mesh.plain(vertices, part.faces, color)
    if image is None or visual.uv is None:
        return mesh
    return mesh.textured(visual.uv, np.array(image.convert("RGB").resize((TEXTURE_SIZE, TEXTURE_SIZE))))
