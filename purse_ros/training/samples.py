"""Labelled training batches: close crops for the keypoints, and wide tiles for the detector."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from torch.utils.data import Dataset

from purse_ros.geometry.camera import project
from purse_ros.networks.boxes import bounding_square
from purse_ros.networks.grid import CELL_OFFSET, STRIDE, cell_pixels
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import Canvas
from purse_ros.settings import NetworkSettings
from purse_ros.training.augment import photograph
from purse_ros.training.backgrounds import random_patch
from purse_ros.training.real_frames import RealFrames
from purse_ros.training.scenes import CLUTTER, Item, Scene, Stage

CROPS, TILES = 24, 8  # in a batch
_MIN_VISIBLE = 0.2
_REAL_SHARE = 0.4  # of the scenes, where there are real frames
_TILE_SIZE = 112
_TILE_OBJECT_SIZES = (30, 115)  # pixels, along the first object's diagonal


class Crop(NamedTuple):
    image: np.ndarray  # (S,S,3) uint8
    asked: int  # the index of the object that is asked for
    shown: bool  # whether the crop frames that object
    presence: np.ndarray  # (objects,) 1, 0, or -1 for either
    keypoints: np.ndarray  # (D,K,2) pixels, for each symmetric copy
    mask: np.ndarray  # (h,w)
    coordinates: np.ndarray  # (D,3,h,w)


class Tile(NamedTuple):
    image: np.ndarray  # (S,S,3) uint8
    classes: np.ndarray  # (h,w)
    boxes: np.ndarray  # (3,h,w) centre and side, in pixels
    weights: np.ndarray  # (h,w), larger on small objects


class Batches(Dataset):
    """Batch i depends on the seed and i alone, so a resumed run sees new scenes."""

    def __init__(
        self,
        stage: Stage,
        models: tuple[ObjectModel, ...],
        settings: NetworkSettings,
        seed: int,
        real: RealFrames | None = None,
        occlusion: float = 0.0,
    ) -> None:
        """`occlusion` is the share of the scenes that get clutter right in front of their subject."""
        self.stage, self.models, self._settings, self.seed = stage, models, settings, seed
        self._real, self._occlusion = real, occlusion
        self._copies = max(len(model.symmetry.discrete) for model in models)
        side = settings.crop_size // STRIDE
        self._cells = np.column_stack([cell_pixels(side, side), np.ones(side**2)]).reshape(side, side, 3)

    def __getitem__(self, step: int) -> tuple[Crop, Tile, np.ndarray]:
        """Crops, tiles, and a picture with none of the objects."""
        rng = np.random.default_rng([self.seed, step])
        crops = [self._crop(int(rng.integers(len(self.models))), i % 4 > 0, rng) for i in range(CROPS)]
        return Crop._make(_stacked(crops)), *self.tiles(rng)

    def tiles(self, rng: np.random.Generator) -> tuple[Tile, np.ndarray]:
        """The detector's part of a batch: the tiles and the picture."""
        tiles = [self._tile(rng) for _ in range(TILES)]
        side = 4 * _TILE_SIZE
        photo = random_patch(self.stage.pictures, side, side, rng, (300, 800)) / np.float32(255)
        return Tile._make(_stacked(tiles)), photograph(photo, 1.0, rng)

    def framed(self, size: int, padding: float) -> "Batches":
        """The same scenes in other crops."""
        settings = replace(self._settings, crop_size=size, crop_padding=padding)
        return Batches(self.stage, self.models, settings, self.seed, self._real, self._occlusion)

    def _neighbours(self, count: int, object_share: float, rng: np.random.Generator) -> list[int]:
        objects = rng.integers(len(self.models), size=count)
        return np.where(rng.random(count) < object_share, objects, CLUTTER).tolist()

    def _real_scene(self, index: int, rng: np.random.Generator) -> Scene | None:
        if self._real is None or index == CLUTTER or rng.random() > _REAL_SHARE:
            return None
        return self._real.scene(index, rng)

    def _sometimes_occluded(self, scene: Scene, rng: np.random.Generator) -> Scene:
        return self.stage.occluded(scene, rng) if rng.random() < self._occlusion else scene

    def _radiance(self, scene: Scene, canvas: Canvas, scale: float, rng: np.random.Generator) -> np.ndarray:
        if scene.photo is None:
            return self.stage.paint(canvas, scene, scale, rng)
        view = scene.photo.projection @ np.linalg.inv(canvas.camera_matrix)
        return scene.photo.pixels.crop(view, len(canvas.owner)) / np.float32(255)

    def _crop(self, index: int, shown: bool, rng: np.random.Generator) -> Crop:
        return self._labelled_crop(index, shown, *self.shoot(index, shown, rng))

    def shoot(
        self, index: int, shown: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[Item], Canvas, np.ndarray]:
        """A crop of the object, or of something like it; the items, the subject first; and where it shows."""
        size = self._settings.crop_size
        neighbours = self._neighbours(int(rng.integers(1, 7)), min(0.4, 0.1 * len(self.models)), rng)
        distance = np.exp(rng.uniform(np.log(1.8), np.log(12)))
        subject = index if shown else CLUTTER
        mimic = index if index != CLUTTER and rng.random() < (0.1 if shown else 0.85) else None
        scene = self._real_scene(subject, rng) or self._sometimes_occluded(
            self.stage.arrange(subject, neighbours, distance, 0.5, rng, mimic), rng
        )
        first, *others = scene.items

        # Frame the first item as an imperfect detector would.
        x, y, side = _square(first, np.eye(3))
        error = 1.6 if rng.random() < 0.25 else 0.7
        focal = size / (side * self._settings.crop_padding * np.exp(error * rng.normal(0, 0.09)))
        center = (size - 1) / 2 - focal * (np.array([x, y]) + error * side * rng.normal(0, 0.055, 2))
        matrix = np.array([[focal, 0, center[0]], [0, focal, center[1]], [0, 0, 1]])

        # Leave out occluders until enough of the object shows.
        while True:
            canvas = Canvas(matrix, size, size)
            if shown or rng.random() < 0.75:
                canvas.draw(first.mesh, first.pose, first.finish)
            whole = np.count_nonzero(canvas.owner == 0)
            for item in others:
                canvas.draw(item.mesh.coarse, item.pose, item.finish)
            if not shown or scene.photo or np.count_nonzero(canvas.owner == 0) >= _MIN_VISIBLE * whole:
                break
            others = others[:-2]
        radiance = self._radiance(scene, canvas, 0.6 * size, rng)
        visible = (canvas.owner == 0) & shown
        if (not shown or np.count_nonzero(visible) > 0.7 * whole) and rng.random() < 0.25:
            cover = _random_blob(size, rng)
            radiance[cover] = random_patch(self.stage.pictures, size, size, rng)[cover] / np.float32(255)
            visible &= ~cover
        image = photograph(radiance, min(1.0, rng.uniform(0.45, 1.7)), rng)
        if rng.random() < 0.09:  # The crop reaches past the frame's edge.
            turns, depth = int(rng.integers(4)), rng.integers(size // 2)
            np.rot90(image, turns)[:depth], np.rot90(visible, turns)[:depth] = 0, False
        return image, [first, *others], canvas, visible

    def _labelled_crop(
        self,
        index: int,
        shown: bool,
        image: np.ndarray,
        items: list[Item],
        canvas: Canvas,
        visible: np.ndarray,
    ) -> Crop:
        (first, *others), model, matrix = items, self.models[index], canvas.camera_matrix
        presence = np.zeros(len(self.models), np.float32)
        for item in others:
            if item.index != CLUTTER:
                u, v, extent = _square(item, matrix) / len(image)
                if np.hypot(u - 0.5, v - 0.5) < 0.25 and 0.45 < extent < 1.4:
                    presence[item.index] = -1
        if shown:
            presence[index] = 1
        copies = model.symmetry.facing_copies(first.pose)
        copies = copies[np.arange(self._copies) % len(copies)]
        keypoints = project(model.keypoints, copies[:, :3, :3], copies[:, :3, 3], matrix)
        cells = np.s_[CELL_OFFSET::STRIDE, CELL_OFFSET::STRIDE]
        points = (
            self._cells @ np.linalg.inv(matrix).T / np.maximum(canvas.inverse_depth[cells], 1e-2)[..., None]
        )
        local = (points - copies[:, None, None, :3, 3]) @ copies[:, None, :3, :3]
        coordinates = np.moveaxis((local - model.center) * (2 / model.diameter), -1, 1)
        return Crop(
            image,
            index,
            shown,
            presence,
            keypoints.astype(np.float32),
            visible[cells],
            coordinates.astype(np.float32),
        )

    def _tile(self, rng: np.random.Generator) -> Tile:
        size, count = _TILE_SIZE, len(self.models)
        pixels = np.exp(rng.uniform(*np.log(_TILE_OBJECT_SIZES)))
        distance = rng.uniform(200, 500) / pixels
        neighbours = self._neighbours(int(rng.integers(4, 14)), min(0.6, 0.15 * count), rng)
        first = int(rng.integers(count)) if rng.random() < 0.9 else CLUTTER
        if scene := self._real_scene(first, rng):
            distance = scene.items[0].pose[2, 3] / scene.items[0].mesh.diagonal
        else:
            scene = self.stage.arrange(first, neighbours, distance, 0.35 * size / pixels, rng)
            scene = self._sometimes_occluded(scene, rng)
        focal, center = pixels * distance, size * rng.uniform(0.3, 0.7, 2)
        matrix = np.array([[focal, 0, center[0]], [0, focal, center[1]], [0, 0, 1]])

        # Frames reach the detector shrunk, so tiles are rendered at twice their size.
        canvas = Canvas(np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ matrix, 2 * size, 2 * size)
        for item in scene.items:
            canvas.draw(item.mesh.coarse, item.pose, item.finish)
        radiance = self._radiance(scene, canvas, 1.5 * pixels, rng)
        image = cv2.resize(photograph(radiance, 1.0, rng), (size, size), interpolation=cv2.INTER_AREA)

        owner = canvas.owner[2 * CELL_OFFSET :: 2 * STRIDE, 2 * CELL_OFFSET :: 2 * STRIDE]
        classes = np.full(owner.shape, count)
        boxes, weights = np.ones((3, *owner.shape), np.float32), np.ones(owner.shape, np.float32)
        for number, item in enumerate(scene.items):
            cells = owner == number
            if item.index != CLUTTER and cells.any():
                classes[cells], boxes[:, cells] = item.index, _square(item, matrix)[:, None]
                weights[cells] = np.clip(10 / np.sqrt(cells.sum()), 1, 3)
        return Tile(image, classes, boxes, weights)


class Tiles(Dataset):
    """Batches without their crops, for training a detector alone."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __getitem__(self, step: int) -> tuple[Tile, np.ndarray]:
        return self._batches.tiles(np.random.default_rng([self._batches.seed, step, 2]))


def _stacked(samples: Sequence[tuple]) -> list[np.ndarray]:
    return [np.stack(field) for field in zip(*samples, strict=True)]


def _square(item: Item, matrix: np.ndarray) -> np.ndarray:
    pixels = project(item.mesh.coarse.vertices, item.pose[:3, :3], item.pose[:3, 3], matrix)
    return bounding_square(pixels.clip(-1e4, 1e4))  # A neighbour may reach behind the camera.


def _random_blob(size: int, rng: np.random.Generator) -> np.ndarray:
    blob = np.zeros((size, size), np.uint8)
    corners = size * (rng.random(2) + rng.uniform(-0.35, 0.35, (6, 2)))
    cv2.fillConvexPoly(blob, cv2.convexHull(corners.astype(np.int32)), (1,))
    return blob > 0
