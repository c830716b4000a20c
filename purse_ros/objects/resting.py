"""How an object lies on a table, and from where a camera sees it in training. The mesh's own frame is never turned."""

import cv2
import numpy as np
from scipy.spatial import ConvexHull

from purse_ros.objects.mesh import Mesh

DEFAULT_UP_AXIS = "z"
STABLE, ANY = "stable", "any"  # ways to rest, beside standing on an axis such as `-y`
_X, _Z = np.eye(3)[[0, 2]]
_ALIKE = np.cos(np.radians(30))
_LEAST_CHANCE = (
    0.005  # of all the rests that are alike. An object that falls so seldom there is only balanced.
)


class Resting:
    def __init__(self, mesh: Mesh, kind: str) -> None:
        self._kind = kind
        if kind == STABLE:
            ups, self._shares = stable_rests(mesh)
            self._rotations = [_turn_to_z(up) for up in ups]
        else:
            self._rotations = [standing_rotation(DEFAULT_UP_AXIS if kind == ANY else kind)]

    def attitude(self, rng: np.random.Generator) -> np.ndarray:
        """A rotation from the mesh's frame into the table's, z up."""
        chosen = rng.choice(len(self._shares), p=self._shares) if self._kind == STABLE else 0
        return random_attitude(self._kind != ANY, rng) @ self._rotations[chosen]


def standing_rotation(up_axis: str) -> np.ndarray:
    """The rotation (3,3) that takes an axis such as `y` or `-z` to +z."""
    sign = -1 if up_axis.startswith("-") else 1
    return np.roll(np.eye(3), 2 - "xyz".index(up_axis[-1]), axis=0) * [[1], [sign], [sign]]


def stable_rests(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The directions (N,3) that point up when it lies on a facet of its hull, and each one's share of training.

    It lands on a facet as often as that is seen from its centre, and topples from there (Goldberg et al., 1999).
    """
    center = mesh.face_areas @ mesh.vertices[mesh.faces].mean(axis=1) / mesh.face_areas.sum()
    points = (mesh.vertices - center) / mesh.diagonal
    # A grain on each side gives a flat sheet a hull too.
    hull = ConvexHull(np.vstack([points, 1e-3 * np.eye(3), -1e-3 * np.eye(3)]), qhull_options="QJ")
    corners, normals = hull.points[hull.simplices], hull.equations[:, :3]

    # It topples over the edge that its centre is farthest beyond. Edge k, like neighbour k, is opposite corner k.
    starts = np.roll(corners, 1, axis=1)
    inward = np.cross(normals[:, None], np.roll(corners, 2, axis=1) - starts)
    inward *= np.sign((inward * (corners - starts)).sum(-1, keepdims=True))
    beyond = (inward * starts).sum(-1) / (np.linalg.norm(inward, axis=-1) + 1e-30)
    facets = np.arange(len(corners))
    ends = np.where(beyond.max(1) > 0, hull.neighbors[facets, beyond.argmax(1)], facets)
    for _ in range(len(ends).bit_length()):
        ends = ends[ends]

    rays = corners / np.linalg.norm(corners, axis=-1, keepdims=True)
    solid_angles = 2 * np.arctan2(abs(np.linalg.det(rays)), 1 + (rays * np.roll(rays, 1, 1)).sum((1, 2)))
    chances = np.bincount(ends, solid_angles, len(ends)) / solid_angles.sum()
    ups, chances = -normals[chances > 0], chances[chances > 0]

    # People also stand things as they would seldom fall, so rare rests get more than their chance.
    alike = np.array([chances[ups @ up > _ALIKE].sum() for up in ups])
    shares = chances / np.sqrt(alike) * (alike > _LEAST_CHANCE)
    return ups[shares > 0], shares[shares > 0] / shares.sum()


def random_attitude(upright: bool, rng: np.random.Generator) -> np.ndarray:
    """Any rotation, or one about z that is sometimes also tilted."""
    if not upright:
        quaternion = rng.normal(size=4)
        sine = np.linalg.norm(quaternion[:3])
        return _turn(quaternion[:3] / sine, 2 * np.arctan2(sine, quaternion[3]))
    tilt = rng.normal(0, 0.6) if rng.random() < 0.2 else 0.0
    first, last = rng.uniform(0, 2 * np.pi, 2)
    return _turn(_Z, last) @ _turn(_X, tilt) @ _turn(_Z, first)


def random_view(rng: np.random.Generator) -> np.ndarray:
    """The rotation from the table's frame into the camera's."""
    elevation = np.arcsin(rng.random()) if rng.random() < 0.7 else rng.uniform(0, np.pi / 2)
    roll = rng.normal(0, 0.35 if rng.random() < 0.85 else 1.1)
    return _turn(_Z, roll) @ _turn(_X, np.pi / 2 + elevation)


def _turn(axis: np.ndarray, angle: float) -> np.ndarray:
    return cv2.Rodrigues(angle * axis)[0]


def _turn_to_z(up: np.ndarray) -> np.ndarray:
    level = np.cross(up, np.eye(3)[abs(up).argmin()])
    level /= np.linalg.norm(level)
    return np.array([level, np.cross(up, level), up])
