"""Telling a new view of an object from more of the same. Video repeats itself, and a repeat is no evidence."""

from collections import defaultdict, deque

import cv2
import numpy as np

from purse_ros.monitor.features import surest
from purse_ros.perception.prediction import Prediction

_THUMBNAIL = np.array([64, 48])
_PICTURES, _VIEWPOINTS = 1000, 20  # that are remembered
_LEAST_CHANGE = 0.1  # of the pixels around the object, as a share of the frame's brightness
_LEAST_MOVE = 0.15  # of the camera around the object, as a share of their distance: about 9°


class Novelty:
    """A view is new if both its viewpoint and its pixels are.

    Viewpoints rule out a camera that pans or creeps. Pixels rule out a parked one whose estimate jumps about, and
    a recording that loops.
    """

    def __init__(self) -> None:
        self._pictures = np.full((_PICTURES, *_THUMBNAIL[::-1]), np.inf, np.float32)
        self._viewpoints: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=_VIEWPOINTS))
        self._count = 0

    def new_objects(self, rgb: np.ndarray, predictions: list[Prediction]) -> set[str]:
        """The names of the objects whose surest detection is a new view, which is then remembered."""
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, _THUMBNAIL.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32)
        picture, names = small / (small.mean() + 5), set()
        for name, seen in surest(predictions).items():
            viewpoint = seen.pose.inverse().translation - seen.model.center
            moves = (np.linalg.norm(viewpoint - earlier) for earlier in self._viewpoints[name])
            has_moved = min(moves, default=np.inf) > _LEAST_MOVE * np.linalg.norm(viewpoint)
            if has_moved and self._has_changed(picture, seen.peaks / grey.shape[::-1]):
                self._viewpoints[name].append(viewpoint)
                names.add(name)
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
