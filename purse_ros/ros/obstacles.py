"""Which envelopes a planning scene should hold: each instance's latest, until it is stale or its promise is void."""

import threading
from collections.abc import Callable, Iterable

from std_msgs.msg import Header

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.estimate import Estimate

# MoveIt's subscription keeps ten messages, and a removal that it drops is never sent again.
_REMOVALS_AT_ONCE = 5


class Obstacles:
    """One thread may update it while another sweeps. `is_current` says if a frame, by its stamp, may be acted on."""

    def __init__(
        self,
        add: Callable[[Header, Estimate], None],
        remove: Callable[[Estimate], None],
        is_current: Callable[[int], bool],
    ) -> None:
        self._add, self._remove, self._is_current = add, remove, is_current
        self._lock = threading.Lock()
        self._held: dict[int, tuple[int | None, Estimate]] = {}  # by id: the frame's stamp, or None once void

    def __len__(self) -> int:
        return len(self._held)

    def update(self, header: Header, estimates: Iterable[Estimate], adds: bool = True) -> None:
        """An instance that has no usable set in this frame, as when it is hidden, keeps its last envelope."""
        stamp = nanoseconds(header.stamp)
        for estimate in estimates:
            if not estimate.guarantee.in_force:
                self.void([estimate.id])
            elif adds and estimate.is_informative and self._is_current(stamp) and estimate.envelope:
                with self._lock:
                    self._held[estimate.id] = stamp, estimate
                    self._add(header, estimate)
        self.sweep()

    def void(self, ids: Iterable[int] | None = None) -> None:
        """Have `sweep` remove these instances, or all."""
        with self._lock:
            for each in self._held.keys() & (self._held if ids is None else ids):
                self._held[each] = None, self._held[each][1]

    def sweep(self) -> None:
        """Remove some of those that are due. Call it every tenth of a second or so."""
        with self._lock:
            due = [
                each for stamp, each in self._held.values() if stamp is None or not self._is_current(stamp)
            ]
            for estimate in due[:_REMOVALS_AT_ONCE]:
                del self._held[estimate.id]
                self._remove(estimate)
