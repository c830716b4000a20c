"""What the matcher learns from: crops, each with templates of its object at wrong poses."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from torch.utils.data import Dataset

from purse_ros.geometry import Pose
from purse_ros.networks.grid import STRIDE
from purse_ros.networks.template import draw_template
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import Canvas, Finish
from purse_ros.objects.resting import random_attitude
from purse_ros.settings import RefinementSettings
from purse_ros.training.samples import Batches
from purse_ros.training.scenes import CLUTTER, Item

CROPS, TEMPLATES = 12, 2  # in a batch, and for each crop
_CLUTTER_SHARE = 0.2  # of the subjects, so that the matcher stays good for any mesh
_FARTHEST = 24.0  # pixels; a point that is farther from its template counts as not seen
_CLOSE, _FAR = 0.45, 0.8  # radians of error, between which a pose goes from right to wrong
# The hardest wrong poses have about the right outline: the object turned by quarters about its own axes.
_FLIP_SHARE, _FLIPS = 0.2, Rotation.create_group("O").as_matrix()


class Pair(NamedTuple):
    template: np.ndarray  # (S,S,8) float16, since these are most of what a worker sends
    shown: np.ndarray  # (h,w) the template's cells on the object
    flow: np.ndarray  # (2,h,w)
    visible: np.ndarray  # (h,w)
    has_flow: bool
    presence: float


class Pairs(Dataset):
    def __init__(self, batches: Batches) -> None:
        self._batches = batches.framed(RefinementSettings.template_size, RefinementSettings.template_padding)

    def __getitem__(self, step: int) -> tuple[np.ndarray, Pair]:
        rng, stage = np.random.default_rng([self._batches.seed, step, 1]), self._batches.stage
        crops, pairs = [], []
        for number in range(CROPS):
            present, index = number % 6 > 0, int(rng.integers(len(stage.objects)))
            index = CLUTTER if present and rng.random() < _CLUTTER_SHARE else index
            image, (item, *_), canvas, visible = self._batches.shoot(index, present, rng)
            if not present:
                item = _in_place_of(item, stage.objects[index], index, rng)
            crops.append(image)
            model = self._batches.models[index] if present and index != CLUTTER else None
            flips = [_flipped(item, model, rng) if model else None for _ in range(TEMPLATES)]
            pairs.append([_pair(flip or item, canvas, visible, present and not flip, rng) for flip in flips])
        ordered = [pair for column in zip(*pairs, strict=True) for pair in column]
        return np.stack(crops), Pair._make(np.stack(field) for field in zip(*ordered, strict=True))


def _flipped(item: Item, model: ObjectModel, rng: np.random.Generator) -> Item | None:
    """Sometimes, the item turned so that it looks different."""
    flip, center = _FLIPS[rng.integers(len(_FLIPS))], item.mesh.bounds.mean(axis=0)
    alike = np.concatenate([model.symmetry.transforms, model.near_symmetries])[:, :3, :3]
    if rng.random() > _FLIP_SHARE or (alike * flip).sum((1, 2)).max() > 1 + 2 * np.cos(_FAR):
        return None
    return replace(item, pose=item.pose @ Pose(flip, center - flip @ center).as_matrix())


def _in_place_of(item: Item, mesh: Mesh, index: int, rng: np.random.Generator) -> Item:
    """The mesh, posed to cover about as much of the picture as the item does."""
    pose, extent = np.eye(4), np.linalg.norm(item.pose[:3, :3] * np.ptp(item.mesh.bounds, axis=0))
    pose[:3, :3] = Rotation.from_euler("x", rng.uniform(0.5, 1) * np.pi).as_matrix() @ random_attitude(
        True, rng
    )
    center = item.pose[:3] @ np.append(item.mesh.bounds.mean(axis=0), 1)
    pose[:3, 3] = center * mesh.diagonal / extent - pose[:3, :3] @ mesh.bounds.mean(axis=0)
    return Item(index, mesh, pose, item.finish)


def _pair(item: Item, canvas: Canvas, visible: np.ndarray, present: bool, rng: np.random.Generator) -> Pair:
    size, matrix = len(visible), canvas.camera_matrix
    center = item.pose[:3] @ np.append(item.mesh.bounds.mean(axis=0), 1)
    pitch = center[2] / matrix[0, 0]
    scale = np.exp(rng.uniform(np.log(0.2), np.log(1.4)))
    turn = rng.normal(0, scale * np.array([0.24, 0.24, 0.13])) * (1 if rng.random() < 0.9 else 5 / scale)
    error = np.eye(4)
    error[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
    shift = np.append(rng.normal(0, 4 * pitch * scale, 2), center[2] * rng.normal(0, 0.07 * scale))
    error[:3, 3] = center + shift - error[:3, :3] @ center

    # A mesh's colours are never quite the real ones.
    gain, offset = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.04, 3)), rng.normal(0, 0.02, 3)
    if item.index == CLUTTER:
        gain, offset = gain * item.finish.gain, offset + item.finish.offset
    known = (item.index == CLUTTER or item.mesh.has_colors) and not item.finish.mirror and rng.random() < 0.9
    mesh = item.mesh.medium if rng.random() < 0.6 else item.mesh.coarse
    drawn = draw_template(
        mesh, error @ item.pose, matrix, size, Finish(gain, offset, 0, 1) if known else None
    )
    if known:
        blotches = rng.normal(0, rng.uniform(0, 0.35), (*rng.integers(4, 20, 2), 1)).astype(np.float32)
        drawn.image[..., :3] += cv2.resize(blotches, (size, size))[..., None] * drawn.image[..., 6:7]

    points = (drawn.points - error[:3, 3]) @ error[:3, :3]
    pixels = (points @ matrix[:2].T / np.maximum(points[..., 2:], 1e-3)).astype(np.float32)
    flow = (np.moveaxis(pixels, -1, 0) - STRIDE * np.indices(drawn.shown.shape)[::-1]) * drawn.shown
    nearness = cv2.dilate(canvas.inverse_depth * visible, np.ones((3, 3)))
    in_front = cv2.remap(nearness, pixels, None, cv2.INTER_NEAREST) * (points[..., 2] - 12 * pitch)
    lengths = np.hypot(*flow)
    seen = drawn.shown & (in_front > 0) & (in_front < 1) & (lengths < _FARTHEST)
    close = present * np.interp(np.linalg.norm(turn), (_CLOSE, _FAR), (1, 0))
    return Pair(
        drawn.image.astype(np.float16), drawn.shown, flow.astype(np.float32), seen, present, float(close)
    )
