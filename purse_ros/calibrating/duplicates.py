"""Telling near-duplicates: frames that look alike and show an object in nearly one pose are one sample of it."""

import base64
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from purse_ros.geometry import Pose
from purse_ros.objects.model import ObjectModel

_SIZE = (16, 12)
_NEAR_ANGLE, _NEAR_SHARE = np.radians(3), 0.03  # The share is of the object's distance.
_ALIKE, _ALIKE_WITHOUT_OBJECT = 0.8, 0.95  # correlations of thumbnails
_SAME_LEVELS = 2  # Encoding a picture again changes no cell of its thumbnail by more.
_WARY_MARGIN = 1.25
_NO_THUMBNAIL = np.full(np.prod(_SIZE), np.nan, np.float32)


@dataclass(frozen=True)
class Appearance:
    """What is kept of a frame to know its near-duplicates by."""

    thumbnail: np.ndarray  # (192,) grey levels; NaN where the picture was not recorded
    # (objects,7): the nearest instance's centre and quaternion. Zero if it is absent, and NaN if it is not counted.
    poses: np.ndarray

    @classmethod
    def of(cls, rgb: np.ndarray, models: tuple[ObjectModel, ...], truths: list[Pose | None]) -> "Appearance":
        poses = np.zeros((len(models), 7))
        for pose, model, instances in zip(poses, models, truths, strict=True):
            if instances is None:
                pose[:] = np.nan
            elif instances.size:
                nearest = instances.at(instances.translation[:, 2].argmin())
                pose[:] = Pose(nearest.rotation, nearest.apply(model.center)).as_xyz_xyzw()
        if not rgb.size:
            return cls(_NO_THUMBNAIL, poses)
        small = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), _SIZE, interpolation=cv2.INTER_AREA)
        return cls(small.ravel().astype(np.float32), poses)

    @property
    def counted(self) -> np.ndarray:
        return ~np.isnan(self.poses[:, 0])

    def without(self, objects: np.ndarray) -> "Appearance":
        return Appearance(self.thumbnail, np.where(objects[:, None], np.nan, self.poses))

    def to_json(self) -> dict[str, Any]:
        poses = [
            pose.round(5).tolist() if kept else None
            for pose, kept in zip(self.poses, self.counted, strict=True)
        ]
        return {
            "thumbnail": base64.b64encode(
                self.thumbnail[self.thumbnail >= 0].astype(np.uint8).tobytes()
            ).decode(),
            "views": poses,
        }

    @classmethod
    def from_json(cls, value: dict[str, Any], objects: int) -> "Appearance":
        """Objects that were added to the bundle since are not counted."""
        views = [*value["views"], *[None] * objects][:objects]
        thumbnail = np.frombuffer(base64.b64decode(value["thumbnail"]), np.uint8).astype(np.float32)
        return cls(
            thumbnail if thumbnail.size else _NO_THUMBNAIL,
            np.array([pose or [np.nan] * 7 for pose in views], float).reshape(-1, 7),
        )


class DuplicateIndex:
    """The appearances of the frames so far.

    A `wary` index keeps a calibration's frames out of an evaluation. It has a wider margin, and also catches a copy
    of a picture whose label was turned, say by a symmetry.
    """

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
            appearance.poses,
        )
        self._count += 1

    def repeats(self, appearance: Appearance) -> np.ndarray:
        """For each object, whether an earlier frame is nearly the same sample of it."""
        unlikeness = (1 - self._patterns[: self._count] @ _pattern(appearance)) / self._margin
        alike = np.flatnonzero(~(unlikeness > 1 - _ALIKE))  # With no picture, the poses decide.
        poses, own = self._views[alike], appearance.poses
        same = (abs(self._thumbnails[alike] - appearance.thumbnail).max(axis=1) <= _SAME_LEVELS)[:, None]
        distances = np.linalg.norm(own[:, :3], axis=1)
        in_place = (
            np.linalg.norm(poses[..., :3] - own[:, :3], axis=2) <= self._margin * _NEAR_SHARE * distances
        )
        unturned = abs((poses[..., 3:] * own[:, 3:]).sum(axis=2)) >= np.cos(self._margin * _NEAR_ANGLE / 2)
        empty = (distances == 0) & (unlikeness[alike, None] <= 1 - _ALIKE_WITHOUT_OBJECT)
        return (in_place & (unturned | (same & self._wary) | empty)).any(axis=0)


def _pattern(appearance: Appearance) -> np.ndarray:
    """A unit vector whose products are correlations. The last term makes blank pictures alike."""
    pattern = appearance.thumbnail - appearance.thumbnail.mean() + 0.5
    return pattern / np.linalg.norm(pattern)
