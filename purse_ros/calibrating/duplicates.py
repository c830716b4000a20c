"""Telling near-duplicates: frames that look alike and show an object in nearly one pose are one sample of it."""

import base64
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from purse_ros.bundle import ObjectModel
from purse_ros.datasets.rows import to_row

_SIZE = (16, 12)
_NEAR_ANGLE, _NEAR_SHARE = np.radians(3), 0.03  # The share is of the object's distance.
_ALIKE, _ALIKE_WITHOUT_OBJECT = 0.8, 0.95  # correlations of thumbnails
_SAME_LEVELS = 2  # Encoding a picture again changes no cell of its thumbnail by more.
_WARY_MARGIN = 1.25


@dataclass(frozen=True)
class Appearance:
    thumbnail: np.ndarray  # (192,) grey levels; NaN where the picture was not recorded
    views: (
        np.ndarray
    )  # (objects,7): the nearest instance's centre and quaternion; 0 if absent, NaN if not counted

    @classmethod
    def of(
        cls, rgb: np.ndarray, models: tuple[ObjectModel, ...], truths: list[np.ndarray | None]
    ) -> "Appearance":
        views = np.zeros((len(models), 7))
        for view, model, poses in zip(views, models, truths, strict=True):
            if poses is None:
                view[:] = np.nan
            elif len(poses):
                nearest = poses[poses[:, 2, 3].argmin()]
                view[:] = to_row(nearest)
                view[:3] += nearest[:3, :3] @ model.center
        if not rgb.size:
            return cls(np.full(np.prod(_SIZE), np.nan, np.float32), views)
        small = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), _SIZE, interpolation=cv2.INTER_AREA)
        return cls(small.ravel().astype(np.float32), views)

    @property
    def counted(self) -> np.ndarray:
        return ~np.isnan(self.views[:, 0])

    def without(self, objects: np.ndarray) -> "Appearance":
        return Appearance(self.thumbnail, np.where(objects[:, None], np.nan, self.views))

    def to_json(self) -> dict[str, Any]:
        views = [
            view.round(5).tolist() if kept else None
            for view, kept in zip(self.views, self.counted, strict=True)
        ]
        return {
            "thumbnail": base64.b64encode(self.thumbnail.astype(np.uint8).tobytes()).decode(),
            "views": views,
        }

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Appearance":
        thumbnail = np.frombuffer(base64.b64decode(value["thumbnail"]), np.uint8).astype(np.float32)
        return cls(thumbnail, np.array([view or [np.nan] * 7 for view in value["views"]], float))


class DuplicateIndex:
    """The looks so far. A `wary` one, for keeping a calibration's frames out, also catches what only just missed
    being thinned, and a copy whose label was turned, say by a symmetry."""

    def __init__(self, objects: int, wary: bool = False) -> None:
        self._wary, self._margin, self._count = wary, _WARY_MARGIN if wary else 1.0, 0
        self._thumbnails, self._patterns = np.zeros((2, 1, np.prod(_SIZE)), np.float32)
        self._views = np.zeros((1, objects, 7))

    def add(self, appearance: Appearance) -> None:
        if self._count == len(self._views):
            self._thumbnails, self._patterns, self._views = (
                np.concatenate([part, part]) for part in (self._thumbnails, self._patterns, self._views)
            )
        row = self._count
        self._thumbnails[row], self._patterns[row], self._views[row] = (
            appearance.thumbnail,
            _pattern(appearance),
            appearance.views,
        )
        self._count += 1

    def repeats(self, appearance: Appearance) -> np.ndarray:
        """For each object, whether an earlier frame is nearly the same sample of it."""
        unlikeness = (1 - self._patterns[: self._count] @ _pattern(appearance)) / self._margin
        alike = np.flatnonzero(~(unlikeness > 1 - _ALIKE))  # With no picture, the poses decide.
        views, own = self._views[alike], appearance.views
        same = (abs(self._thumbnails[alike] - appearance.thumbnail).max(axis=1) <= _SAME_LEVELS)[:, None]
        distances = np.linalg.norm(own[:, :3], axis=1)
        in_place = (
            np.linalg.norm(views[..., :3] - own[:, :3], axis=2) <= self._margin * _NEAR_SHARE * distances
        )
        unturned = abs((views[..., 3:] * own[:, 3:]).sum(axis=2)) >= np.cos(self._margin * _NEAR_ANGLE / 2)
        empty = (distances == 0) & (unlikeness[alike, None] <= 1 - _ALIKE_WITHOUT_OBJECT)
        return (in_place & (unturned | (same & self._wary) | empty)).any(axis=0)


def _pattern(appearance: Appearance) -> np.ndarray:
    """A unit vector whose products are correlations. The last term makes blank pictures alike."""
    pattern = appearance.thumbnail - appearance.thumbnail.mean() + 0.5
    return pattern / np.linalg.norm(pattern)
