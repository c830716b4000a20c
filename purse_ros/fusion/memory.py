"""The views that are kept of one instance, for as long as it stays where it is."""

from dataclasses import dataclass

from purse_ros.fusion.motion import change, disagreement, is_from_same_place
from purse_ros.fusion.selection import is_distinct, most_spread
from purse_ros.fusion.views import CameraError, View
from purse_ros.geometry import PoseCut
from purse_ros.perception.hypothesis import DepthOutcome

_MOST_KEPT = 24


@dataclass(frozen=True, eq=False)
class Look:
    """One frame's view of an instance."""

    unit: View  # at threshold 1
    own: View  # at ε, as the frame's own set is
    growth: float  # by which blur, range and labels have raised the thresholds
    depth: DepthOutcome
    void_reason: str
    stamp: float | None


class Memory:
    def __init__(self, error: CameraError, max_age: float) -> None:
        self._error, self._max_age = error, max_age
        self.clear()

    def clear(self) -> None:
        self._kept: list[Look] = []  # each from a direction of its own
        self._resting: Look | None = None  # the first from where the camera now is
        self._published: PoseCut | None = None

    def agrees_with(self, look: Look) -> bool:
        """Also forgets the views that are too old."""
        self._kept = [each for each in self._kept if not self._is_old(each, look.stamp)]
        if self._kept and disagreement(look.own, [each.own for each in self._kept], self._error) > 1:
            return False
        resting, published = self._from_same_place(look), self._published
        return not (resting and published) or change(look.own, resting.own, published) <= 1

    def group(self, look: Look, views: int) -> list[Look]:
        """The new look, and then the kept ones to fuse it with."""
        chosen = most_spread(look.unit.direction, [each.unit.direction for each in self._kept], views - 1)
        return [look, *(self._kept[number] for number in chosen)]

    def keep(self, look: Look, published: PoseCut) -> None:
        self._resting, self._published = self._from_same_place(look) or look, published
        if is_distinct(look.unit.direction, [each.unit.direction for each in self._kept]):
            self._kept = [*self._kept, look][-_MOST_KEPT:]

    def _from_same_place(self, look: Look) -> Look | None:
        return self._resting if self._resting and is_from_same_place(look.unit, self._resting.unit) else None

    def _is_old(self, look: Look, now: float | None) -> bool:
        return now is not None and look.stamp is not None and abs(now - look.stamp) > self._max_age
