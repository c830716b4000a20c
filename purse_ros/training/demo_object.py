"""The demo's object: a toy tugboat, 16 cm long, put together from simple solids."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.objects.mesh import Mesh
from purse_ros.training.shapes import BALL, BOX, CONE, CYLINDER, RING

BOP_ID = 1
_RED, _WHITE, _BLUE = (0.8, 0.14, 0.1), (0.92, 0.9, 0.85), (0.1, 0.3, 0.75)
_YELLOW, _GREEN, _BLACK = (0.95, 0.75, 0.1), (0.1, 0.6, 0.3), (0.1, 0.1, 0.12)
# solid, size (mm), turn (rotation vector, degrees), place (mm), colour
_PARTS = (
    (BOX, (110, 70, 30), (0, 0, 0), (-17, 0, -25), _RED),  # hull
    (BOX, (49.5, 49.5, 29.8), (0, 0, 45), (38, 0, -25), _RED),  # bow
    (BOX, (104, 62, 2), (0, 0, 0), (-16, 0, -9), _YELLOW),  # deck
    (BOX, (40, 44, 36), (0, 0, 0), (10, 0, 10), _WHITE),  # cabin
    (BOX, (2, 34, 14), (0, 0, 0), (30.5, 0, 17), _BLACK),  # window
    (BOX, (48, 52, 5), (0, 0, 0), (11, 0, 30), _BLUE),  # roof
    (CYLINDER, (22, 22, 52), (0, 0, 0), (-26, 0, 18), _BLUE),  # funnel
    (CYLINDER, (25, 25, 9), (0, 0, 0), (-26, 0, 46), _BLACK),
    (BOX, (18, 24, 16), (0, 0, 0), (-57, 16, 0), _GREEN),  # crate
    (RING, (26, 26, 36), (90, 0, 0), (-10, -37, -24), _WHITE),  # lifebuoy
    (CONE, (12, 12, 16), (0, 0, 0), (55, 0, -2), _WHITE),  # bollard
    (BALL, (12, 12, 12), (0, 0, 0), (22, 12, 38), _YELLOW),  # lamp
)


def tugboat() -> Mesh:
    return Mesh.join(
        [
            Mesh.plain(
                (Rotation.from_rotvec(np.radians(turn)).apply(solid.vertices * size) + place) / 1000,
                solid.faces,
                np.array(color),
            )
            for solid, size, turn, place, color in _PARTS
        ]
    )


def write_tugboat(path: Path) -> None:
    """In metres, in the format that the suffix names."""
    import trimesh

    mesh = tugboat()
    colors = np.rint(255 * mesh.colors).astype(np.uint8)
    trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colors, process=False).export(path)
