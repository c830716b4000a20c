"""Cutting polygons into triangles."""

import mapbox_earcut
import numpy as np


def triangulate(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(F,3) indices into `corners` (C,3), which lists one polygon after another, with `sizes` corners each."""
    starts, triangles = np.cumsum(sizes) - sizes, [np.zeros((0, 3), int)]
    for size in np.unique(sizes[sizes >= 3]):
        polygons = starts[sizes == size, None] + np.arange(size)
        triangles += [polygons] if size == 3 else _cut(corners, polygons)
    return np.concatenate(triangles)


def _cut(corners: np.ndarray, polygons: np.ndarray) -> list[np.ndarray]:
    """A fan from the first corner serves, unless one of its triangles faces backwards and so covers a notch."""
    fan = np.array([(0, i, i + 1) for i in range(1, polygons.shape[1] - 1)])
    spokes = corners[polygons] - corners[polygons[:, :1]]
    fan_normals = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normals = fan_normals.sum(axis=1)
    is_concave = (np.einsum("ptx,px->pt", fan_normals, normals) < 0).any(axis=1)
    concave = zip(polygons[is_concave], spokes[is_concave], normals[is_concave], strict=True)
    return [
        polygons[~is_concave][:, fan].reshape(-1, 3),
        *(polygon[_clip_ears(outline, normal)] for polygon, outline, normal in concave),
    ]


def _clip_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
    triangles = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    a, b, c = outline[triangles].swapaxes(0, 1)
    return triangles if np.cross(b - a, c - a).sum(axis=0) @ normal > 0 else triangles[:, ::-1]
