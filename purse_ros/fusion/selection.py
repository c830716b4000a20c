"""Which views to fuse, and where to look next. Both go by where the cameras stand, never by which sets are small."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from purse_ros.fusion.views import View

DISTINCT = math.radians(15)  # the least angle between the directions of two views that are fused
LEAST_ELEVATION = math.radians(
    30
)  # of a camera over the fixed frame's xy plane, so that it stays off a table
_AS_GOOD = 1.02  # Of directions whose sets are this nearly as small, the nearest is proposed.


def _spiral(count: int) -> np.ndarray:
    """Unit vectors spread evenly over the sphere."""
    heights, turns = np.linspace(-1, 1, count), math.pi * (3 - math.sqrt(5)) * np.arange(count)
    return np.column_stack(
        [np.sqrt(1 - heights**2) * np.cos(turns), np.sqrt(1 - heights**2) * np.sin(turns), heights]
    )


_DIRECTIONS = _spiral(400)  # about 10° apart


def is_distinct(direction: np.ndarray, others: Sequence[np.ndarray]) -> bool:
    return all(direction @ other < math.cos(DISTINCT) for other in others)


def most_spread(newest: np.ndarray, earlier: Sequence[np.ndarray], count: int) -> list[int]:
    """Up to `count` of the earlier directions, each as square as can be to the newest and to those before it."""
    chosen, taken = list[int](), [newest]
    while len(chosen) < count:
        overlaps = {
            number: np.square(np.array(taken) @ each).sum()
            for number, each in enumerate(earlier)
            if is_distinct(each, taken)
        }
        if not overlaps:
            break
        chosen.append(min(overlaps, key=overlaps.__getitem__))
        taken.append(earlier[chosen[-1]])
    return chosen


def spread(views: Sequence[View]) -> float:
    """The mean angle between the views' directions."""
    cosines = [first.direction @ second.direction for first, second in combinations(views, 2)]
    return float(np.arccos(np.clip(cosines, -1, 1)).mean())


def next_view(views: Sequence[View], count: int, least_elevation: float) -> np.ndarray:
    """The direction from which one more view like the first would leave the centre least uncertain.

    At most `count` views are fused, so the new one may push one of these out.
    """
    cosines = _DIRECTIONS @ np.array([each.direction for each in views]).T
    is_high = _DIRECTIONS[:, 2] >= math.sin(least_elevation)
    is_open = is_high & (cosines.max(axis=1) < math.cos(DISTINCT))
    is_open = is_open if is_open.any() else is_high
    added = views[0].information_from(_DIRECTIONS[is_open])
    kept = [
        sum(each.information for each in part)
        for part in combinations(views, min(len(views), max(count - 1, 1)))
    ]
    radii = np.linalg.eigvalsh(added + np.array(kept)[:, None])[..., 0].max(axis=0) ** -0.5
    return _DIRECTIONS[is_open][np.where(radii <= _AS_GOOD * radii.min(), cosines[is_open, 0], -2).argmax()]
