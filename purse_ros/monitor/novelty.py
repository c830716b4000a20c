"""Telling a new view of an object from more of the same. Video repeats itself, and a repeat is no evidence."""

import cv2
import numpy as np

from purse_ros.monitor.viewpoints import Viewpoints
from purse_ros.perception.prediction import Prediction, surest

_THUMBNAIL = np.array([64, 48])
_PICTURES = 1000  # that are remembered
_LEAST_CHANGE = 0.1  # of the pixels around the object, as a share of the frame's brightness


class Novelty:
    """A view is new if both its viewpoint and its pixels are.

    Viewpoints rule out a camera that pans or creeps. Pixels rule out a parked one whose estimate jumps about, and
    a recording that loops.
    """

    def __init__(self) -> None:
        self._pictures = np.full((_PICTURES, *_THUMBNAIL[::-1]), np.inf, np.float32)
        self._viewpoints = Viewpoints()
        self._count = 0

    def new_objects(self, rgb: np.ndarray, predictions: list[Prediction]) -> set[str]:
        """The names of the objects whose surest detection is a new view, which is then remembered."""
        moved = [
            each for each in surest(predictions).values() if self._viewpoints.is_new(each.model, each.pose)
        ]
        if not moved:
            return set()
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, _THUMBNAIL.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32)
        picture, names = small / (small.mean() + 5), set()
        for each in moved:
            if self._has_changed(picture, each.peaks / grey.shape[::-1]):
                self._viewpoints.add(each.model, each.pose)
                names.add(each.model.name)
        if names:
            self._pictures[self._count % _PICTURES] = picture
            self._count += 1
        return names

    def _has_changed(self, picture: np.ndarray, places: np.ndarray) -> bool:
        """`places` (K,2) are the keypoints, as shares of the frame's width and height."""
        cells = np.clip(places * _THUMBNAIL, 0, _THUMBNAIL - 1).astype(int)
        (left, top), (right, bottom) = np.maximum(cells.min(axis=0) - 2, 0), cells.max(axis=0) + 3
        changes = self._pictures[: self._count, top:bottom, left:right] - picture[top:bottom, left:right]
        return bool((np.square(changes).mean(axis=(1, 2)) > _LEAST_CHANGE**2).all())
