"""The planners' queries. Each answers from the sets of one frame, or says why it cannot."""

from collections.abc import Callable, Sized
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from geometry_msgs.msg import Pose as PoseMessage
from rclpy.qos import QoSProfile
from std_msgs.msg import Header

from purse_ros.datasets.message_codec import nanoseconds, xyz_xyzw
from purse_ros.estimate import Estimate, unaccounted
from purse_ros.geometry import Answer, Verdict
from purse_ros.geometry.poses import Pose
from purse_ros.ros import messages
from purse_ros.ros.freshness import Freshness
from purse_ros.ros.history import History, Result, Status, Unanswerable
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.transforms import Transforms
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach
from purse_ros.support.threads import right_of_way

if TYPE_CHECKING:
    from purse_ros.monitor import Monitor

MAX_POSES = 10_000
MAX_DIRECTIONS = 64
_WAITING = QoSProfile(depth=100)  # requests to one service; DDS drops any more without a word

Answerer = Callable[[dict[int, Estimate], Pose], None]
"""Fills in a response, from the object's sets by their index, and the pose of their TF frame in the query's."""

Query = Callable[[Any, Any], Answerer]
"""Reads and checks a request."""


class Services:
    def __init__(
        self,
        node: ManagedNode,
        monitor: "Monitor",
        history: History,
        transforms: Transforms,
        freshness: Freshness,
        fixed_frame: str,
    ) -> None:
        self._freshness, self._fixed_frame = freshness, fixed_frame
        self._node, self._monitor, self._history, self._transforms = node, monitor, history, transforms
        self._names = [model.name for model in monitor.estimator.bundle.objects]
        # Membership is many short NumPy calls. The others are long kernels, which run without the interpreter's lock.
        for kind, name, query, priority in (
            (CheckMembership, "~/check_membership", _membership, right_of_way),
            (CheckTolerance, "~/check_tolerance", _tolerance, nullcontext),
            (CheckClearance, "~/check_clearance", _clearance, nullcontext),
            (GetReach, "~/get_reach", _reach, nullcontext),
        ):
            node.create_service(kind, name, partial(self._serve, query, priority), qos_profile=_WAITING)

    def _serve(self, query: Query, priority: Callable[[], Any], request: Any, response: Any) -> Any:
        if hasattr(response, "witness"):
            response.witness = messages.pose_message(None)
        try:
            if self._node.state != "active":
                raise Unanswerable(Status.INACTIVE, f"the node is {self._node.state}. Activate it.")
            if request.object_name not in self._names:
                raise Unanswerable(Status.UNKNOWN_OBJECT, f"the objects are {', '.join(self._names)}.")
            with priority():
                answer = query(request, response)
                estimates, camera = self._sets(request, response)
                response.instances = list(estimates)
                answer(estimates, camera)
            # An answer is only as good as the worst set that it speaks for. The drift that rings an alarm began
            # before it, so the alarm voids earlier frames too.
            guarantee = min(
                (estimates[number].guarantee for number in response.instances), key=lambda each: each.in_force
            )
            response.ids = [estimates[number].id for number in response.instances]
            response.guarantee = messages.guarantee_message(guarantee.voided(self._monitor.void_reason))
            response.status = Status.OK
        except Unanswerable as error:
            response.status, response.message, response.instances = error.status, str(error), []
        except messages.MalformedPose as error:
            response.status, response.message = Status.MALFORMED_POSE, str(error)
        except ValueError as error:
            response.status, response.message = Status.BAD_REQUEST, str(error)
        except Exception as error:  # It would end the node, and leave the client waiting.
            response.status, response.message = Status.FAILED, repr(error)
            self._node.get_logger().error(f"A query failed: {error!r}", throttle_duration_sec=1.0)
        return response

    def _sets(self, request: Any, response: Any) -> tuple[dict[int, Estimate], Pose]:
        result = self._history.find(stamp := nanoseconds(request.header.stamp))
        response.header = result.header
        if stale := self._freshness.fault(result):
            if silence := self._history.source_silence():
                raise Unanswerable(Status.SILENT_SOURCE, silence)
            if not stamp and (refusal := self._history.last_refusal):
                raise Unanswerable(*refusal)
            raise Unanswerable(Status.STALE, f"{stale}.")
        if result.failure:
            raise Unanswerable(Status.FAILED, result.failure)
        header, sets = self._fused(result) if request.fused else (result.header, result.estimates)
        camera = self._transforms.camera_in(request.header.frame_id, header)
        response.header = Header(stamp=header.stamp, frame_id=request.header.frame_id or header.frame_id)
        estimates = {
            number: each
            for number, each in enumerate(sets)
            if each.name == request.object_name and request.id in (0, each.id)
        }
        if not estimates:
            which = f"{request.object_name} {request.id}" if request.id else request.object_name
            raise Unanswerable(Status.NOT_DETECTED, f"{which} was not detected in that frame.")
        if all(estimate.empty for estimate in estimates.values()):
            raise Unanswerable(
                Status.EMPTY, f"the set of {request.object_name} is empty: its true pose was missed."
            )
        return estimates, camera

    def _fused(self, result: Result) -> tuple[Header, list[Estimate]]:
        if not self._fixed_frame:
            raise ValueError("this node fuses no views. Set its parameter `fixed_frame`.")
        if result.unfused:
            raise Unanswerable(Status.WRONG_FRAME_ID, result.unfused)
        return Header(stamp=result.header.stamp, frame_id=self._fixed_frame), self._history.fused_now(result)


def _membership(request: CheckMembership.Request, response: Any) -> Answerer:
    flat = request.flat_poses
    if len(flat) % 7 or (flat and request.poses):
        raise ValueError("give either poses, or flat_poses with seven numbers for each pose.")
    _check_count("poses", request.poses or range(len(flat) // 7), 0, MAX_POSES)
    poses = messages.read_flat_poses(flat) if flat else messages.read_poses(request.poses)

    def answer(estimates: dict[int, Estimate], camera: Pose) -> None:
        seen = camera.inverse() @ poses
        margins = np.max([estimate.purse.margins(*seen) for estimate in estimates.values()], axis=0)
        if (margins < 0).any():
            _check_complete(estimates)
        response.inside, response.margins = (margins >= 0).tolist(), messages.floats(margins)

    return answer


def _tolerance(request: CheckTolerance.Request, response: Any) -> Answerer:
    pose = messages.read_poses([request.pose]).at(0)
    axes, point = grasp_frame = Pose.from_xyz_xyzw(
        xyz_xyzw(PoseMessage(position=request.point, orientation=request.axes))
    )
    if not grasp_frame.is_known:
        raise messages.MalformedPose("`point` must be finite, and `axes` a unit quaternion.")
    if request.max_offsets:
        _check_count("max_offsets", request.max_offsets, 3, 3)
    limits = {"point": point, "axes": axes, "max_offsets": request.max_offsets or [np.inf] * 3}

    def answer(estimates: dict[int, Estimate], camera: Pose) -> None:
        grasp = camera.inverse() @ pose
        poses = {number: each.pose for number, each in estimates.items() if each.pose}
        nearest = min(
            poses,
            key=lambda each: np.linalg.norm(grasp.moves_to(poses[each], estimates[each].center)),
            default=min(estimates),
        )
        response.instances = [nearest]
        _give(
            estimates[nearest].within(*grasp, request.max_angle, request.max_distance, **limits),
            camera,
            response,
        )

    return answer


def _clearance(request: CheckClearance.Request, response: Any) -> Answerer:
    _check_count("normals", request.normals, 1, MAX_DIRECTIONS)
    _check_count("offsets", request.offsets, len(request.normals), len(request.normals))
    normals, offsets = messages.read_vectors(request.normals), np.array(request.offsets)

    def answer(estimates: dict[int, Estimate], camera: Pose) -> None:
        obstacle = normals @ camera.rotation, offsets - normals @ camera.translation
        answers = [estimate.clear_of(*obstacle) for estimate in estimates.values()]
        worst_first = (Verdict.FAILS, Verdict.UNDECIDED, Verdict.HOLDS)
        worst = min(answers, key=lambda each: worst_first.index(each.verdict))
        if worst.verdict is Verdict.HOLDS:
            _check_complete(estimates)
        _give(worst, camera, response)

    return answer


def _reach(request: GetReach.Request, response: Any) -> Answerer:
    _check_count("directions", request.directions, 1, MAX_DIRECTIONS)
    directions = messages.read_vectors(request.directions)
    if not np.allclose(np.linalg.norm(directions, axis=1), 1, rtol=0, atol=0.01):
        raise ValueError("each direction must be of unit length, so that its reach is in metres.")

    def answer(estimates: dict[int, Estimate], camera: Pose) -> None:
        _check_complete(estimates)
        reaches = [estimate.reach(directions @ camera.rotation) for estimate in estimates.values()]
        start = directions @ camera.translation
        attained = start + [reach.attained for reach in reaches]
        response.reaches = messages.floats(start + np.max([reach.upper for reach in reaches], axis=0))
        response.attained = messages.floats(attained.max(axis=0))
        response.witnesses = [
            _witness(reaches[best].witnesses[index], camera)
            for index, best in enumerate(attained.argmax(axis=0))
        ]

    return answer


def _check_complete(estimates: dict[int, Estimate]) -> None:
    """Before an answer that says where no instance is."""
    if unresolved := unaccounted(estimates.values()):
        raise Unanswerable(
            Status.INCOMPLETE,
            f"the frame shows signs of {unresolved} more instance(s) with no set. Look from elsewhere.",
        )


def _give(answer: Answer, camera: Pose, response: Any) -> None:
    response.verdict, response.witness = (
        getattr(response, answer.verdict.name),
        _witness(answer.witness, camera),
    )


def _witness(pose: Pose | None, camera: Pose) -> Any:
    return messages.pose_message(pose and camera @ pose)


def _check_count(name: str, items: Sized, least: int, most: int) -> None:
    if not least <= len(items) <= most:
        allowed = f"{least} to {most}" if least < most else least
        raise ValueError(f"this request may have {allowed} {name}, not {len(items)}.")
