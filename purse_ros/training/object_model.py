"""What a bundle keeps of a mesh: keypoints, surface points and an enclosing polytope."""

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection
from scipy.spatial.distance import pdist

from purse_ros.objects.mesh import Mesh
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import surface_colors
from purse_ros.objects.symmetry import Symmetry

_SURFACE_POINTS = 256
_HULL_PLANES = 48
_DECIMALS = 6


def describe(
    name: str, bop_id: int, mesh: Mesh, symmetry: Symmetry, keypoints: int | np.ndarray
) -> ObjectModel:
    """`keypoints` are given, or so many are spread over the surface."""
    vertices = mesh.vertices.astype(float)
    samples = sample_surface(mesh, 20_000)[0]
    chosen = samples[_farthest_points(samples, keypoints)] if isinstance(keypoints, int) else keypoints
    hull = _enclosing_polytope(vertices)
    extremes = vertices[[np.argmax(vertices @ direction) for direction in _spread_directions(500)]]
    chosen, surface, hull = (array.round(_DECIMALS) for array in (chosen, samples[:_SURFACE_POINTS], hull))
    return ObjectModel(
        name,
        bop_id,
        chosen,
        surface,
        hull,
        mesh.medium,
        float(pdist(extremes).max()),
        symmetry,
    )


def sample_surface(mesh: Mesh, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points drawn evenly from the surface, their colours, and the surface's exact centroid."""
    rng = np.random.default_rng(0)
    triangles = mesh.vertices[mesh.faces].astype(float)
    areas = np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1)
    faces = rng.choice(len(triangles), count, p=areas / areas.sum()).astype(np.int32)
    weights = rng.dirichlet(np.ones(3), count)
    points = np.einsum("nc,ncx->nx", weights, triangles[faces])
    return points, surface_colors(mesh, faces, weights), areas @ triangles.mean(axis=1) / areas.sum()


def _farthest_points(points: np.ndarray, count: int) -> list[int]:
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    chosen: list[int] = []
    for _ in range(count):
        chosen.append(int(distances.argmax()))
        to_newest = np.linalg.norm(points - points[chosen[-1]], axis=1)
        distances = np.minimum(distances, to_newest) if len(chosen) > 1 else to_newest
    return chosen


def _spread_directions(count: int) -> np.ndarray:
    """A Fibonacci lattice on the unit sphere."""
    z = 1 - (2 * np.arange(count) + 1) / count
    longitude = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(longitude), np.sqrt(1 - z**2) * np.sin(longitude), z])


def _enclosing_polytope(vertices: np.ndarray) -> np.ndarray:
    """Start from the bounding box, and keep cutting off the corner that stands farthest out from the mesh."""
    slack = 10.0 ** (1 - _DECIMALS)  # covers the rounding of the corners
    facets = ConvexHull(vertices, qhull_options="QJ").equations
    normals = [*np.eye(3), *-np.eye(3)]
    offsets = [(vertices @ normal).max() + slack for normal in normals]
    while True:
        halfspaces = np.column_stack([normals, np.negative(offsets)])
        corners = HalfspaceIntersection(halfspaces, vertices.mean(axis=0)).intersections
        outside = corners @ facets[:, :3].T + facets[:, 3]
        if len(normals) == _HULL_PLANES or outside.max() < 10 * slack:
            return corners
        normals.append(facets[outside.max(axis=0).argmax(), :3])
        offsets.append((vertices @ normals[-1]).max() + slack)
