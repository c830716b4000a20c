"""What `purse info` says of a mesh file."""

import numpy as np

from purse_ros.objects.mesh import Mesh
from purse_ros.objects.resting import DEFAULT_UP_AXIS
from purse_ros.objects.symmetry import Symmetry
from purse_ros.training.mesh_files import MeshFile
from purse_ros.training.object_model import sample_surface


def summarize_mesh(file: MeshFile, declared: Symmetry, undeclared: tuple[str, ...]) -> dict[str, str]:
    """Facts by their headings. `undeclared` has the symmetries that were noticed, as `--symmetry` takes them."""
    mesh, center = file.mesh, file.mesh.bounds.mean(axis=0)
    is_inside = (mesh.bounds[0] <= 0).all() and (mesh.bounds[1] >= 0).all()
    symmetries = [f"{count} poses, from models_info.json"] if (count := len(declared.transforms)) > 1 else []
    symmetries += [f"looks the same, or nearly, under {' and '.join(undeclared)}"] if undeclared else []
    return {
        "Size": f"{' × '.join(_millimetres(np.ptp(mesh.bounds, axis=0)))} mm along x, y and z",
        "Units": file.units,
        "Surface": f"{mesh.face_areas.sum() * 1e6:,.0f} mm² in {len(mesh.faces):,} triangles",
        "Colours": _describe_colors(mesh),
        "Origin": f"{'inside' if is_inside else 'outside'} the bounding box, "
        f"whose centre is at ({', '.join(_millimetres(center))}) mm",
        "Up axis": f"{file.up_axis}, as the file states"
        if file.up_axis
        else f"not stated, so {DEFAULT_UP_AXIS}",
        "Symmetry": "; ".join(symmetries) or "none found",
    }


def _describe_colors(mesh: Mesh) -> str:
    if np.isnan(mesh.colors).all():
        return (
            "none, so it is trained in random ones. It is found more often if `purse train` gets its --color"
        )
    if not mesh.has_colors:
        share = np.average(~np.isnan(mesh.colors[mesh.faces[:, 0], 0]), weights=mesh.face_areas)
        return f"on only {share:.0%} of the surface, so it is trained in random tints"
    red, green, blue = 255 * sample_surface(mesh, 2000)[1].mean(axis=0)
    textures = f", from {len(mesh.textures)} texture(s)" if len(mesh.textures) else ""
    return f"its own{textures}; on average RGB {red:.0f}, {green:.0f}, {blue:.0f}"


def _millimetres(metres: np.ndarray) -> list[str]:
    return [f"{value + 0:g}" for value in (metres * 1000).round(1)]
