"""The one rule for when a view of an object is new. Calibration counts frames by it, and the drift alarm evidence."""

from collections import defaultdict, deque

import numpy as np

from purse_ros.geometry import Pose
from purse_ros.objects.model import ObjectModel

_REMEMBERED = 20  # Frames of separate scenes would share a viewpoint with one of many more by chance.
_LEAST_MOVE = 0.15  # of the camera about the object, as a share of their distance: about 9°


class Viewpoints:
    """Where the camera stood, in each object's own frame. Panning, rolling and changing light do not move it."""

    def __init__(self) -> None:
        self._recent = defaultdict[str, deque[np.ndarray]](lambda: deque(maxlen=_REMEMBERED))

    def is_new(self, model: ObjectModel, pose: Pose) -> bool:
        viewpoint = _viewpoint(model, pose)
        moves = np.linalg.norm(np.reshape(self._recent[model.name], (-1, 3)) - viewpoint, axis=1)
        return bool((moves > _LEAST_MOVE * np.linalg.norm(viewpoint)).all())

    def add(self, model: ObjectModel, pose: Pose) -> None:
        self._recent[model.name].append(_viewpoint(model, pose))


def _viewpoint(model: ObjectModel, pose: Pose) -> np.ndarray:
    return pose.inverse().translation - model.center
