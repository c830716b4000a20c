"""Whether a new view shows the object where earlier ones did. Views here are of the size of one frame's own set."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from purse_ros.fusion.views import Average, CameraError, View
from purse_ros.geometry import PoseCut, angle_between

_SAME_PLACE = math.radians(2)  # A camera that has gone less far around the object repeats its errors.
_REPEATED_ANGLE = 0.7  # the share of a set's angle by which such a view's rotation may differ
_BEYOND_SET = (
    1.25  # times the fused set's radii, which leaves room for noise on either side of a push by twice those
)
_LEAST_ANGLE = 1 / 3  # of a fused set, as a share of the newest view's


def is_from_same_place(view: View, earlier: View) -> bool:
    return math.dist(view.camera, earlier.camera) < _SAME_PLACE * view.range


def disagreement(view: View, earlier: Sequence[View], error: CameraError) -> float:
    """How far the view is from the earlier ones' average, over both their radii. Above 1, the object has moved."""
    average = Average.of([_blurred(each.aligned(view), error) for each in earlier])
    own = _blurred(view, error)
    move = own.center - average.pose.apply(view.model.center)
    shape = np.linalg.inv(own.information) + np.linalg.inv(average.information)
    turn = angle_between(view.pose.rotation, average.pose.rotation) / math.hypot(own.angle, average.angle)
    return max(float(turn), math.sqrt(move @ np.linalg.solve(shape, move)))


def _blurred(view: View, error: CameraError) -> View:
    """The camera's error adds in squares here. To allow for its worst case would hide real moves."""
    move = error.move_at(view.range)
    return replace(
        view,
        angle=math.hypot(view.angle, error.angle),
        distance=math.hypot(view.distance, move),
        across=math.hypot(view.across, move),
    )


def change(view: View, earlier: View, published: PoseCut) -> float:
    """The same for two views from one place, which tell a move along the line of sight as well as one across it.

    They also tell one that is small beside their own sets, but not beside the set that was `published` last.
    """
    turn, move = view.pose.gap_to(earlier.aligned(view).pose, view.model.center)
    angle = min(_REPEATED_ANGLE * math.hypot(view.angle, earlier.angle), _BEYOND_SET * published.angle)
    distance = min(math.hypot(view.width, earlier.width), _BEYOND_SET * published.distance)
    return float(max(turn / angle, move / distance))


def watchable(cut: PoseCut, newest: View) -> PoseCut:
    """No smaller than the newest view can watch over. Otherwise a push of twice its radius could go unseen."""
    return replace(
        cut, angle=max(cut.angle, _LEAST_ANGLE * newest.angle), distance=max(cut.distance, newest.width)
    )
