"""Pictures to put behind and onto the rendered objects."""

from pathlib import Path

import cv2
import numpy as np

from purse_ros.support.pictures import read_picture

MAX_PHOTOS = 2000
_LONGER_SIDE = 640
_SUFFIXES = (".jpg", ".jpeg", ".png")


def read_photos(folder: Path) -> list[np.ndarray]:
    """Up to MAX_PHOTOS photographs from a folder and its subfolders, as RGB."""
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    if not paths:
        raise ValueError(
            f"{folder} is not a folder of JPEG or PNG photographs. Give --backgrounds one that is."
        )
    photos = []
    for path in paths[:: -(-len(paths) // MAX_PHOTOS)]:
        rgb = read_picture(path)
        if rgb is None:
            raise ValueError(f"{path} cannot be read as a picture. Remove or replace it.")
        scale = _LONGER_SIDE / max(rgb.shape)
        size = [max(1, round(side * scale)) for side in rgb.shape[1::-1]]
        photos.append(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    return photos


def paintings(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Stand-ins for photographs: overlapping shapes of all sizes, under uneven light."""
    pictures = []
    for _ in range(count):
        picture = np.full((400, 400, 3), random_color(rng) * 255, np.uint8)
        for size in np.sort(5 / rng.uniform(0.02, 1, rng.integers(30, 400)))[::-1]:
            paint_shape(picture, rng.uniform(0, 400, 2), size, random_color(rng), rng)
        light = cv2.resize(rng.uniform(0.6, 1.1, (12, 12)), (400, 400), interpolation=cv2.INTER_CUBIC)
        pictures.append(np.clip(picture * light[..., None], 0, 255).astype(np.uint8))
    return pictures


def random_color(rng: np.random.Generator) -> np.ndarray:
    """RGB in [0,1]. Greys, black and white are as common as they are indoors."""
    saturation = rng.random() if rng.random() < 0.7 else 0.05
    grey = np.clip(rng.uniform(-0.1, 1.1), 0.03, 0.95)
    return saturation * rng.random(3) ** 1.5 + (1 - saturation) * grey


def paint_shape(
    picture: np.ndarray, center: np.ndarray, size: float, color: np.ndarray, rng: np.random.Generator
) -> None:
    ink = (color * 255).tolist()
    corners = (center + rng.uniform(-size, size, (rng.integers(3, 6), 2))).astype(np.int32)
    kind = rng.integers(4)
    if kind == 0:
        box = (center.tolist(), (size * rng.uniform(0.3, 2, 2)).tolist(), rng.uniform(0, 180))
        cv2.ellipse(picture, box, ink, -1, cv2.LINE_AA)
    elif kind == 1:
        cv2.polylines(picture, [corners], False, ink, int(1 + rng.random() * size / 6), cv2.LINE_AA)
    else:
        cv2.fillConvexPoly(picture, cv2.convexHull(corners), ink, cv2.LINE_AA)


def paint_print(picture: np.ndarray, center: np.ndarray, size: float, rng: np.random.Generator) -> None:
    """A slanted sheet of dark blocks on a light ground, like lettering, keys or a printed tag."""
    blocks = rng.random(rng.integers(4, 16, 2)) < rng.uniform(0.3, 0.7)
    grey = np.where(np.pad(blocks, 1), rng.integers(0, 50), rng.integers(170, 256)).astype(np.uint8)
    sheet = cv2.cvtColor(grey.repeat(8, axis=0).repeat(8, axis=1), cv2.COLOR_GRAY2RGB)
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), size / 64)[:, :2] * [
        [1],
        [rng.uniform(0.4, 1)],
    ]
    warp = np.column_stack([linear, center - linear @ sheet.shape[1::-1] / 2])
    cv2.warpAffine(sheet, warp, picture.shape[1::-1], picture, borderMode=cv2.BORDER_TRANSPARENT)


def random_patch(
    pictures: list[np.ndarray],
    width: int,
    height: int,
    rng: np.random.Generator,
    spans: tuple[int, int] = (110, 520),
) -> np.ndarray:
    """A turned and perhaps mirrored or recoloured part of one of the pictures, between `spans` pixels across."""
    picture = pictures[rng.integers(len(pictures))]
    angle = rng.uniform(-np.pi, np.pi)
    zoom = np.exp(rng.uniform(*np.log(spans))) / max(width, height)
    linear = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear[:, 0] *= rng.choice([-1, 1]) * rng.uniform(0.7, 1.3)
    shift = rng.uniform(0.1, 0.9, 2) * picture.shape[1::-1] - linear @ (width / 2, height / 2)
    patch = cv2.warpAffine(
        picture,
        np.column_stack([linear, shift]),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )
    channels = np.eye(3)[rng.permutation(3)] if rng.random() < 0.4 else np.eye(3)
    saturation = rng.uniform(0.7, 2.0)
    return cv2.transform(patch, (saturation * channels + (1 - saturation) / 3) * rng.uniform(0.6, 1.25))
