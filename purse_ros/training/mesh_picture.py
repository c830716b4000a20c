"""A picture of a mesh as training draws it, with its frame's axes."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Pose
from purse_ros.geometry.camera import project
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.renderer import Canvas, Lighting
from purse_ros.objects.resting import standing_rotation
from purse_ros.support.pictures import PANEL_SIDE, captioned

# Degrees about the up axis, and above the horizon.
_VIEWS = {"from above": (-30, 25), "from behind": (150, 25), "from below": (60, -40)}
_DISTANCE = 3  # diagonals
_AXIS_COLORS = {"x": (255, 60, 60), "y": (40, 220, 40), "z": (80, 120, 255)}
_BACKGROUND = (0.42, 0.46, 0.52)
_LIGHTING = Lighting(np.full(3, 0.4), np.array([[-0.36, -0.48, -0.8]]), np.full((1, 3), 0.6))


def mesh_panels(mesh: Mesh, up_axis: str) -> list[np.ndarray]:
    """Views of the object standing upright. The axes start at the mesh's origin, which may be out of view."""
    focal, middle = 0.92 * _DISTANCE * PANEL_SIDE, PANEL_SIDE / 2
    matrix, panels = np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]]), []
    for caption, (azimuth, elevation) in _VIEWS.items():
        view = Rotation.from_euler("zx", [azimuth, 90 + elevation], degrees=True).as_matrix()
        rotation = view @ standing_rotation(up_axis)
        pose = Pose(rotation, (0, 0, _DISTANCE * mesh.diagonal) - rotation @ mesh.bounds.mean(axis=0))
        canvas = Canvas(matrix, PANEL_SIDE, PANEL_SIDE)
        canvas.draw(mesh, pose.as_matrix())
        canvas.shade(image := np.full((PANEL_SIDE, PANEL_SIDE, 3), _BACKGROUND, np.float32), _LIGHTING)
        panel = (255 * image.clip(0, 1)).astype(np.uint8)
        ends = np.vstack([np.zeros(3), np.eye(3)]) * 0.3 * mesh.diagonal
        _draw_axes(panel, project(ends, pose.rotation, pose.translation, matrix))
        panels.append(captioned(panel, caption))
    return panels


def _draw_axes(panel: np.ndarray, pixels: np.ndarray) -> None:
    """`pixels` (4,2) has the origin, and then each axis's tip."""
    if np.abs(pixels).max() < 10 * PANEL_SIDE:
        origin, *tips = pixels.round().astype(int).tolist()
        for (name, color), tip in zip(_AXIS_COLORS.items(), tips, strict=True):
            cv2.line(panel, origin, tip, color, 1, cv2.LINE_AA)
            cv2.putText(panel, name, tip, cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)
