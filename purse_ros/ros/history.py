"""The recent frames' sets, by stamp."""

from collections import deque
from dataclasses import dataclass

from std_msgs.msg import Header

from purse_ros.estimate import Estimate
from purse_ros.ros.messages import nanoseconds
from purse_ros.srv import CheckMembership

Status = CheckMembership.Response  # Every service has these same status codes.


class Unanswerable(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Result:
    header: Header
    arrival: float  # seconds, on the node's clock
    estimates: list[Estimate]


class History:
    """One thread may add while another finds."""

    def __init__(self, length: int, max_age: float) -> None:
        self._results: deque[Result] = deque(maxlen=length)
        self._max_age = max_age

    def add(self, result: Result) -> None:
        self._results.append(result)

    def find(self, stamp: int, now: float) -> Result:
        """The frame with this stamp in nanoseconds, or for zero the latest, if it is still fresh."""
        results = self._results.copy()
        if not results:
            raise Unanswerable(Status.NO_FRAME, "no frame has been processed yet.")
        if stamp == 0:
            age = now - results[-1].arrival
            if not 0 <= age <= self._max_age:
                raise Unanswerable(
                    Status.STALE, f"the latest frame is {age:.1f} s old; max_age is {self._max_age} s."
                )
            return results[-1]
        for result in reversed(results):
            if nanoseconds(result.header.stamp) == stamp:
                return result
        if stamp < nanoseconds(results[0].header.stamp):
            raise Unanswerable(Status.STALE, "that stamp is older than every frame that is kept.")
        raise Unanswerable(
            Status.NO_FRAME, "no frame with that stamp was processed. Use a stamp from ~/purses."
        )
