"""Whether a new view shows the object where earlier ones did. Views here are of the size of one frame's own set."""

import math
from collections.abc import Sequence

import numpy as np

from purse_ros.fusion.views import Average, CameraError, View
from purse_ros.geometry import angle_between

_SAME_PLACE = math.radians(2)  # A camera that has gone less far around the object repeats its errors.
_REPEATED_ANGLE = 0.7  # the share of a set's angle by which such a view's rotation may differ


def is_from_same_place(view: View, earlier: View) -> bool:
    return math.dist(view.camera, earlier.camera) < _SAME_PLACE * view.range


def disagreement(view: View, earlier: Sequence[View], error: CameraError) -> float:
    """How far the view is from the earlier ones' average, over both their radii. Above 1, the object has moved."""
    average = Average.of([each.aligned(view).allowing(error) for each in earlier])
    own = view.allowing(error)
    move = own.center - average.pose.apply(view.model.center)
    shape = np.linalg.inv(own.information) + np.linalg.inv(average.information)
    turn = angle_between(view.pose.rotation, average.pose.rotation) / math.hypot(own.angle, average.angle)
    return max(float(turn), math.sqrt(move @ np.linalg.solve(shape, move)))


def change(view: View, earlier: View) -> float:
    """The same for two views from one place, which tell a move along the line of sight as well as one across it."""
    turn, move = view.pose.gap_to(earlier.aligned(view).pose, view.model.center)
    angle = _REPEATED_ANGLE * math.hypot(view.angle, earlier.angle)
    return float(max(turn / angle, move / math.hypot(view.width, earlier.width)))
