"""The planners' queries. Each answers from the sets of one frame, or says why it cannot."""

from collections.abc import Callable, Sized
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node

from purse_ros.estimate import Estimate
from purse_ros.geometry import Answer, Verdict
from purse_ros.ros import messages
from purse_ros.ros.history import History, Status, Unanswerable
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach

MAX_POSES = 10_000
MAX_DIRECTIONS = 64

Query = Callable[[Any, Any], Callable[[list[Estimate]], None]]
"""Reads and checks a request, and returns what fills in the response from the object's sets."""


class Services:
    def __init__(self, node: Node, names: list[str], history: History) -> None:
        self._node, self._names, self._history = node, names, history
        for kind, name, query in (
            (CheckMembership, "~/check_membership", _membership),
            (CheckTolerance, "~/check_tolerance", _tolerance),
            (CheckClearance, "~/check_clearance", _clearance),
            (GetReach, "~/get_reach", _reach),
        ):
            node.create_service(kind, name, partial(self._serve, query))

    def _serve(self, query: Query, request: Any, response: Any) -> Any:
        if hasattr(response, "witness"):
            response.witness = messages.pose_message(None)
        try:
            if request.object_name not in self._names:
                raise Unanswerable(Status.UNKNOWN_OBJECT, f"the objects are {', '.join(self._names)}.")
            answer = query(request, response)
            answer(self._sets(request, response))
            response.status = Status.OK
        except Unanswerable as error:
            response.status, response.message = error.status, str(error)
        except messages.MalformedPose as error:
            response.status, response.message = Status.MALFORMED_POSE, str(error)
        except ValueError as error:
            response.status, response.message = Status.BAD_REQUEST, str(error)
        return response

    def _sets(self, request: Any, response: Any) -> list[Estimate]:
        now = self._node.get_clock().now().nanoseconds / 1e9
        result = self._history.find(messages.nanoseconds(request.header.stamp), now)
        response.header = result.header
        if request.header.frame_id not in ("", result.header.frame_id):
            raise Unanswerable(
                Status.WRONG_FRAME_ID, f"queries must be in the frame {result.header.frame_id!r}."
            )
        estimates = [estimate for estimate in result.estimates if estimate.name == request.object_name]
        if not estimates:
            raise Unanswerable(Status.NOT_DETECTED, f"{request.object_name} was not detected in that frame.")
        response.guarantee = messages.guarantee_message(estimates[0].guarantee)
        if all(estimate.empty for estimate in estimates):
            raise Unanswerable(
                Status.EMPTY, f"the set of {request.object_name} is empty: its true pose was missed."
            )
        return estimates


def _membership(request: CheckMembership.Request, response: Any) -> Callable[[list[Estimate]], None]:
    _check_count("poses", request.poses, 0, MAX_POSES)
    poses = messages.read_poses(request.poses)

    def answer(estimates: list[Estimate]) -> None:
        margins = np.max([estimate.purse.margins(*poses) for estimate in estimates], axis=0)
        response.inside, response.margins = (margins >= 0).tolist(), messages.floats(margins)

    return answer


def _tolerance(request: CheckTolerance.Request, response: Any) -> Callable[[list[Estimate]], None]:
    (rotation,), (translation,) = messages.read_poses([request.pose])

    def gap(estimate: Estimate) -> float:
        return float(np.linalg.norm(estimate.pose[1] - translation)) if estimate.pose else np.inf

    def answer(estimates: list[Estimate]) -> None:
        _give(
            min(estimates, key=gap).within(rotation, translation, request.max_angle, request.max_distance),
            response,
        )

    return answer


def _clearance(request: CheckClearance.Request, response: Any) -> Callable[[list[Estimate]], None]:
    _check_count("normals", request.normals, 1, MAX_DIRECTIONS)
    normals, offsets = messages.read_vectors(request.normals), np.array(request.offsets)

    def answer(estimates: list[Estimate]) -> None:
        answers = [estimate.clear_of(normals, offsets) for estimate in estimates]
        worst_first = (Verdict.FAILS, Verdict.UNDECIDED, Verdict.HOLDS)
        _give(min(answers, key=lambda each: worst_first.index(each.verdict)), response)

    return answer


def _reach(request: GetReach.Request, response: Any) -> Callable[[list[Estimate]], None]:
    _check_count("directions", request.directions, 1, MAX_DIRECTIONS)
    directions = messages.read_vectors(request.directions)
    if not np.allclose(np.linalg.norm(directions, axis=1), 1, rtol=0, atol=0.01):
        raise ValueError("each direction must be of unit length, so that its reach is in metres.")

    def answer(estimates: list[Estimate]) -> None:
        reaches = [estimate.reach(directions) for estimate in estimates]
        attained = np.array([reach.attained for reach in reaches])
        response.reaches = messages.floats(np.max([reach.upper for reach in reaches], axis=0))
        response.attained = messages.floats(attained.max(axis=0))
        response.witnesses = [
            messages.pose_message(reaches[best].witnesses[index])
            for index, best in enumerate(attained.argmax(axis=0))
        ]

    return answer


def _give(answer: Answer, response: Any) -> None:
    response.verdict, response.witness = (
        getattr(response, answer.verdict.name),
        messages.pose_message(answer.witness),
    )


def _check_count(name: str, items: Sized, least: int, most: int) -> None:
    if not least <= len(items) <= most:
        raise ValueError(f"a request may have {least} to {most} {name}, not {len(items)}.")
