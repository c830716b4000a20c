"""Sharpening a pose by moving the mesh's outline onto the object's edge in the crop.

Keypoints settle which pose it is, and the outline settles where exactly. Along lines across the outline, the edge
is where "object" turns into "background", going by the network's mask and by the colours on either side of it.
"""

import cv2
import numpy as np

from purse_ros.bundle import ObjectModel
from purse_ros.geometry.pnp import Observations, PoseFit, refine_pose, whiten
from purse_ros.geometry.raster import DepthBuffer
from purse_ros.network.inference import Reading
from purse_ros.network.model import CELL_OFFSET, STRIDE

_ROUNDS, _LINES = 3, 48
# In the crop's pixels:
_STEPS = np.arange(-10.0, 11.0)  # along a line, outwards
_EXPECTED_SHIFT, _LEAST_DEVIATION, _FARTHEST_EDGE = 5.0, 1.0, 8.0
_MASK_WEIGHT, _COLOR_WEIGHT = 0.2, 0.8


def follow_outline(
    model: ObjectModel, reading: Reading, fit: PoseFit, matrix: np.ndarray
) -> tuple[PoseFit, float]:
    """The sharper pose, and about the share of the outline that then lies on an edge."""
    size = len(reading.crop)
    cells = np.array([[STRIDE, 0, CELL_OFFSET], [0, STRIDE, CELL_OFFSET]], float)
    mask = cv2.warpAffine(reading.mask, cells, (size, size), borderMode=cv2.BORDER_REPLICATE).clip(-12, 12)
    probabilities = 1 / (1 + np.exp(-mask))
    evidence = _MASK_WEIGHT * mask.clip(-4, 4) + _COLOR_WEIGHT * _color_evidence(reading.crop, probabilities)
    keypoints = Observations(model.keypoints, reading.peaks, whiten(reading.moments))

    # The crop's own camera is the frame's, turned: projection = intrinsics @ turn.
    projection = np.linalg.inv(reading.view) @ matrix
    _, intrinsics, turn, *_ = cv2.RQDecomp3x3(projection)
    for _ in range(_ROUNDS):
        buffer = DepthBuffer(intrinsics / intrinsics[2, 2], size, size)
        buffer.add(model.vertices, model.faces, turn @ np.column_stack([fit.rotation, fit.translation]))
        silhouette = (buffer.owner == 0).astype(np.uint8)
        pixels, normals = _outline(silhouette)
        if not len(pixels):
            return fit, 0.0
        shifts, variances, seen = _find_edges(pixels, normals, evidence, mask)
        rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(buffer.camera_matrix).T @ turn
        points = (
            rays / buffer.inverse_depth[pixels[:, 1], pixels[:, 0], None] - fit.translation
        ) @ fit.rotation
        whiteners = np.zeros((len(pixels), 2, 2))
        whiteners[:, 0] = normals / np.sqrt(variances + _LEAST_DEVIATION**2)[:, None]
        edges = Observations(points, pixels + shifts[:, None] * normals, whiteners)
        both = Observations(
            *(np.concatenate([one, other[seen]]) for one, other in zip(keypoints, edges, strict=True))
        )
        fit = refine_pose(both, projection, fit.rotation, fit.translation, model.center)
    agreement = np.sum(seen / (1 + (shifts**2 + variances) / 4)) / _LINES
    return fit, float(agreement)


def _color_evidence(crop: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The log of how much likelier each pixel's colour is on the object than around it."""
    lightness, a, b = cv2.split(cv2.cvtColor(crop, cv2.COLOR_RGB2Lab).astype(np.int32))
    bins = (a // 8 * 32 + b // 8) * 11 + lightness // 24
    near = cv2.dilate(probabilities, np.ones((25, 25))) > 0.3
    shares = []
    for weights in (probabilities**3, (1 - probabilities) ** 3 * near):
        counts = np.bincount(bins.ravel(), weights.ravel(), 32 * 32 * 11).reshape(32, 32, 11)
        shares.append(cv2.GaussianBlur(counts, (3, 3), 0.6).ravel() / (weights.sum() + 1e-9) + 2e-4)
    return np.log(shares[0] / shares[1]).clip(-2, 2).astype(np.float32)[bins]


def _outline(silhouette: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced pixels (N,2) just inside the silhouette's edge, and the outward normals there."""
    contours = cv2.findContours(silhouette, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    pixels = np.vstack([np.zeros((0, 1, 2), np.int32), *contours])[:, 0]
    pixels = pixels[np.unique(np.arange(_LINES) * len(pixels) // _LINES)] if contours else pixels
    pixels = pixels[(pixels.min(axis=1) > 0) & (pixels.max(axis=1) < len(silhouette) - 1)]
    soft, (x, y) = cv2.GaussianBlur(silhouette.astype(np.float32), (0, 0), 1.5), pixels.T
    normals = np.column_stack([soft[y, x - 1] - soft[y, x + 1], soft[y - 1, x] - soft[y + 1, x]]).astype(
        float
    )
    return pixels, normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)


def _find_edges(
    pixels: np.ndarray, normals: np.ndarray, evidence: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and variance of the edge's place on each line, and whether the object shows there at all."""
    lines = (pixels[:, None] + _STEPS[:, None] * normals[:, None]).astype(np.float32)
    along, masked = (
        cv2.remap(image, lines[..., 0], lines[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for image in (evidence, mask)
    )
    weights = np.exp(along.cumsum(axis=1) - 0.5 * (_STEPS / _EXPECTED_SHIFT) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    shifts = weights @ _STEPS
    seen = (masked[:, _STEPS >= -6].max(axis=1) > 0) & (np.abs(shifts) < _FARTHEST_EDGE)
    return shifts, weights @ _STEPS**2 - shifts**2, seen
