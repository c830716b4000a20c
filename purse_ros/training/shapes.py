"""Simple solids, for clutter and for the demo object. Each fits the unit cube about the origin."""

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.objects.mesh import Mesh


def revolve(profile: list[tuple[float, float]], sides: int) -> Mesh:
    """Sweep (radius, height) points about the z axis."""
    radius, height = np.array(profile).T
    angles = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    vertices = np.stack(
        np.broadcast_arrays(
            np.outer(radius, np.cos(angles)), np.outer(radius, np.sin(angles)), height[:, None]
        ),
        axis=-1,
    )
    grid = np.arange(vertices.size // 3).reshape(vertices.shape[:2])
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)
    return Mesh.plain(vertices.reshape(-1, 3), np.vstack([quads[:, :3], quads[:, [0, 2, 3]]]))


def _prism(radius: float, sides: int) -> Mesh:
    return revolve([(0, -0.5), (radius, -0.5), (radius, 0.5), (0, 0.5)], sides)


_ARC = np.linspace(0, np.pi, 13)
BOX = _prism(np.sqrt(0.5), 4)
CYLINDER = _prism(0.5, 28)
BALL = revolve([(np.sin(angle) / 2, np.cos(angle) / 2) for angle in _ARC], 24)
CONE = revolve([(0, -0.5), (0.5, -0.5), (0.15, 0.5), (0, 0.5)], 24)
RING = revolve([(0.42 + 0.08 * np.cos(2 * angle), 0.1 * np.sin(2 * angle)) for angle in _ARC], 24)
BOWL = revolve([(0, -0.5), (0.3, -0.5), (0.45, -0.1), (0.5, 0.5), (0.46, 0.5), (0.3, -0.3), (0, -0.4)], 24)
SOLIDS = (BOX, BOX, CYLINDER, BALL, CONE, RING, BOWL)


def gadget(rng: np.random.Generator) -> Mesh:
    """A few solids stuck together and bent: a thing, but no particular one."""
    parts = []
    for _ in range(rng.integers(2, 6)):
        solid = SOLIDS[rng.integers(len(SOLIDS))] if rng.random() < 0.6 else BALL
        turn = Rotation.from_quat(rng.normal(size=4))
        vertices = turn.apply(solid.vertices * rng.uniform(0.15, 0.8, 3)) + rng.normal(0, 0.17, 3)
        shade = rng.uniform(0.85, 1.1) if rng.random() < 0.8 else rng.uniform(0.1, 1.3)
        parts.append(Mesh.plain(vertices, solid.faces, shade))
    joined = Mesh.join(parts)
    bend = 0.04 * np.sin(joined.vertices @ rng.normal(0, 5, (3, 3)))
    return Mesh.plain(joined.vertices + bend, joined.faces, joined.colors)
