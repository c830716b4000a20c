"""The recent frames' sets, by stamp."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile

from std_msgs.msg import Header

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.estimate import Estimate
from purse_ros.srv import CheckMembership

Status = CheckMembership.Response  # Every service has these same status codes.

_FORGOTTEN = "the frame is from before the call to ~/forget_views"
_UNSEEN = "the newest frame does not show this instance, so it may have moved"


class Unanswerable(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Result:
    header: Header
    arrival: float  # seconds, on the node's clock
    estimates: list[Estimate]
    repeated: bool = False  # Its picture had come before, under another stamp.
    failure: str = ""  # what inference raised
    labelled: set[str] = field(default_factory=set)  # the objects whose true poses have come
    ambiguous: bool = False  # Another picture had the same stamp.
    fused: list[Estimate] = field(default_factory=list)  # in the fixed frame
    unfused: str = ""  # why the frame has no fused sets
    pose_messages: int = 0  # from another estimator. A frame with more replaces one of the same stamp.
    stamp_fault: str = ""
    received: float = math.inf  # on the monotonic clock


def _picture(result: Result) -> tuple[str, list[float]]:
    """Equal for a picture that is sent again, as by a paused simulator, whatever the thresholds."""
    return result.header.frame_id, [each.confidence for each in result.estimates]


class History:
    """One thread may add while another finds."""

    def __init__(self, length: int) -> None:
        self._results: deque[Result] = deque(maxlen=length)
        self._refused: deque[tuple[int, tuple[int, str]]] = deque(maxlen=length)
        self._lock, self._cleared = threading.RLock(), 0.0
        self._views_forgotten = -math.inf  # on the monotonic clock
        self._last_refusal: tuple[int, str] | None = None  # since the latest result
        self.source_silence: Callable[[], str] = (
            str  # why another estimator's poses have stopped, if they have
        )
        self.on_clear: list[Callable[[], None]] = []

    @property
    def latest_stamp(self) -> int:
        with self._lock:
            return nanoseconds(self._results[-1].header.stamp) if self._results else 0

    @property
    def last_refusal(self) -> tuple[int, str] | None:
        """The status and the message, if the newest frame was dropped."""
        return self._last_refusal

    def add(self, result: Result, received: float) -> bool:
        """Keep a result, unless its frame was `received`, on the monotonic clock, before the last `clear`."""
        with self._lock:
            if received < self._cleared:
                return False
            stamp = nanoseconds(result.header.stamp)
            if self._results and stamp < self.latest_stamp:
                self._forget()  # A recording has looped.
            elif self._results and stamp == self.latest_stamp and not result.pose_messages > 1:
                last = self._results[-1]
                ambiguous = last.ambiguous or _picture(last) != _picture(result)
                result = replace(result, labelled=last.labelled, ambiguous=ambiguous)
            self._results.append(result)
            self._last_refusal = None
            return True

    def refuse(self, header: Header, reason: str, status: int) -> None:
        with self._lock:
            self._last_refusal = status, f"the frame was dropped: {reason}"
            self._refused.append((nanoseconds(header.stamp), self._last_refusal))

    def clear(self) -> None:
        with self._lock:
            self._cleared = time.monotonic()
            self._forget()

    def find(self, stamp: int) -> Result:
        """The frame with this stamp in nanoseconds, or for zero the latest."""
        with self._lock:
            try:
                return self._find(stamp)
            except Unanswerable:
                if refusal := dict(self._refused).get(stamp) if stamp else self._last_refusal:
                    raise Unanswerable(*refusal) from None
                raise

    def forget_views(self) -> None:
        """Void the fused sets of every frame that has come, also of those that are still being worked on."""
        self._views_forgotten = time.monotonic()

    def forgotten(self, result: Result) -> str:
        """Why the frame's views no longer count; empty if they do."""
        return _FORGOTTEN if result.received <= self._views_forgotten else ""

    def fused_now(self, result: Result) -> list[Estimate]:
        """The frame's fused sets. Each stays in force only while later frames show its instance standing still."""
        with self._lock:
            later = list(takewhile(lambda each: each is not result, reversed(self._results)))
        newest = later[0] if later else result
        reasons = {each.id: each.guarantee.void_reason for each in newest.fused}
        for frame in later:
            reasons |= {each.id: each.guarantee.void_reason for each in frame.fused if each.moved}
        forgotten, unseen = self.forgotten(result), newest.failure or newest.unfused or _UNSEEN
        return [
            replace(each, guarantee=each.guarantee.voided(forgotten or reasons.get(each.id, unseen)))
            for each in result.fused
        ]

    def _find(self, stamp: int) -> Result:
        results = self._results
        if not results:
            if silence := self.source_silence():
                raise Unanswerable(Status.SILENT_SOURCE, silence)
            raise Unanswerable(Status.NO_FRAME, "no frame has been processed yet.")
        if stamp == 0:
            return results[-1]
        for result in reversed(results):
            if nanoseconds(result.header.stamp) == stamp:
                if result.ambiguous:
                    raise Unanswerable(
                        Status.BAD_FRAME, "different frames have that stamp. Check the camera's clock."
                    )
                return result
        if stamp < nanoseconds(results[0].header.stamp):
            raise Unanswerable(Status.STALE, "that stamp is older than every frame that is kept.")
        raise Unanswerable(
            Status.NO_FRAME, "no frame with that stamp was processed. Use a stamp from ~/purses."
        )

    def _forget(self) -> None:
        self._results.clear()
        self._refused.clear()
        self._last_refusal = None
        for callback in self.on_clear:
            callback()
