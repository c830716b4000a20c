"""Timing the node from another process, against a node that does nothing."""

import time
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray, PoseStamped, Vector3
from lifecycle_msgs.srv import GetState
from std_msgs.msg import Header
from std_srvs.srv import Empty

from purse_ros.benchmark.library import Workload
from purse_ros.benchmark.prober import RATE, Prober, Shot, probing
from purse_ros.benchmark.timing import Row, peak_megabytes, timed
from purse_ros.datasets.frame import Frame
from purse_ros.depth_images import as_millimetres
from purse_ros.estimator import Estimator
from purse_ros.geometry import Pose
from purse_ros.msg import Purse, PurseArray
from purse_ros.ros.messages import (
    camera_message,
    flat_poses,
    image_message,
    pose_message,
    pose_messages,
    read_samples,
)
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach

_POSES = 1000
_NODE, _ECHO = "purse_node", "echo"
_OPTICAL, _FIXED = "optical", "world"


def graph_rows(
    options: dict[str, Any], estimator: Estimator, workload: Workload, queries: bool
) -> Iterator[Row]:
    """`estimator` times the same frames without ROS."""
    shots = [_pictured(frame) for frame in workload]
    echoed = [{f"{_ECHO}/{topic}": message for topic, message in shot.items()} for shot in shots]
    with probing(f"{_NODE}/purses", f"{_ECHO}/purses") as prober:
        start, node = time.perf_counter(), prober.start("ros.node", **options)
        yield Row("ROS: start to first set", [prober.first_answer(shots[0]) - start])
        prober.start("benchmark.echo")
        prober.first_answer(echoed[0])

        ours, echoes, library = np.transpose(
            [
                [
                    prober.round_trip(shot),
                    prober.round_trip(echo),
                    timed(estimator, frame.rgb, frame.camera)[0],
                ]
                for shot, echo, frame in zip(shots, echoed, workload, strict=True)
            ]
        )
        yield Row("ROS: image to sets", ours, peak_megabytes(node))
        yield Row("  baseline: an empty echo node", echoes)
        yield Row("  above the echo's and the library's", ours - np.median(echoes) - library)
        yield _flow_row("ROS: image to sets", prober, shots, node)
        if queries:
            yield from _query_rows(prober, shots)


def feature_rows(options: dict[str, Any], external: str, frames: list[Frame]) -> Iterator[Row]:
    """A node for each feature in turn. `external` is the bundle that takes the frames' given poses."""
    nodes = {
        "with depth": ("purses", "depth", {}),
        "given poses": ("purses", "poses", {"bundle": external}),
        "fused": ("fused", "camera_pose", {"fixed_frame": _FIXED}),
    }
    messages = [(_companions(frame), _pictured(frame)) for frame in frames]
    for name, (output, topic, parameters) in nodes.items():
        shots = [{topic: companions[topic], **pictured} for companions, pictured in messages]
        with probing(f"{_NODE}/{output}") as prober:
            node = prober.start("ros.node", **options | parameters | {topic: topic})
            prober.first_answer(shots[0])
            prober.answers.clear()
            yield Row(f"ROS: {name}", [prober.round_trip(shot) for shot in shots], peak_megabytes(node))
            yield _flow_row(f"ROS: {name}", prober, shots, node)
            if count := sum(_lacks_input(each, topic == "depth") for _, each in prober.answers.values()):
                note = f"{count} of {len(prober.answers)}; see the transport profile in docs/cameras.md"
                yield Row("  of those, answered without a late input", note=note)


def _lacks_input(answer: PurseArray, needs_depth: bool) -> bool:
    """A set that failed, or that no picture checked, has no confidence."""
    without_depth = needs_depth and not any(each.guarantee.used_depth for each in answer.purses)
    return any(without_depth or np.isnan(each.confidence) for each in answer.purses)


def _pictured(frame: Frame) -> Shot:
    header = Header(frame_id=_OPTICAL)
    return {"camera_info": camera_message(frame.camera, header), "image": image_message(frame.rgb, header)}


def _companions(frame: Frame) -> Shot:
    depth, given = np.asarray(frame.depth), Pose.stack((frame.given or {}).values())
    header, camera = Header(frame_id=_OPTICAL), pose_message(Pose.from_matrix(np.asarray(frame.camera_pose)))
    return {
        "depth": image_message(as_millimetres(depth), header),
        "poses": PoseArray(header=header, poses=pose_messages(given)),
        "camera_pose": PoseStamped(header=Header(frame_id=_FIXED), pose=camera),
    }


def _flow_row(name: str, prober: Prober, shots: Sequence[Shot], node: int) -> Row:
    lags, count = prober.flow(shots)
    return Row(f"{name}, at {RATE} Hz", lags, peak_megabytes(node), f"{len(lags)} of {count} answered")


def _query_rows(prober: Prober, shots: Sequence[Shot]) -> Iterator[Row]:
    """Queries take turns with their baselines while frames flow. Each asks about the latest set with samples."""
    seconds: dict[str, list[float]] = {}
    for group in range(3):
        latest = [purse for _, each in prober.answers.values() for purse in each.purses if purse.samples]
        if not latest:
            yield Row("ROS, while frames flow", note="no frame had a set to ask about")
            return
        turns = cycle(_queries(latest[-1])[group].items())

        def ask(turns: Iterator = turns) -> None:
            label, (kind, name, request) = next(turns)
            start, response = time.perf_counter(), prober.call(kind, name, request)
            if "baseline" in label or response.status == response.OK:
                seconds.setdefault(label, []).append(time.perf_counter() - start)

        prober.flow(shots, ask)
    yield from (Row(label, values[1:]) for label, values in seconds.items())  # The first waits for discovery.


def _queries(purse: Purse) -> list[dict[str, tuple[type, str, Any]]]:
    samples = read_samples(purse)
    poses = samples.at(np.arange(_POSES) % samples.size)
    about = {"object_name": purse.object_name}
    axes = [Vector3(**{axis: sign}) for axis in "xyz" for sign in (1.0, -1.0)]
    flat = CheckMembership.Request(**about, flat_poses=flat_poses(*poses))
    posed = CheckMembership.Request(**about, poses=pose_messages(poses))
    grasp = CheckTolerance.Request(**about, pose=purse.estimate, max_angle=0.35, max_distance=0.08)
    wall = CheckClearance.Request(**about, normals=axes[5:], offsets=[-1.0])
    return [
        {
            "ROS, while frames flow: 1,000 flat_poses": (CheckMembership, f"{_NODE}/check_membership", flat),
            "  baseline: an empty service": (Empty, f"{_ECHO}/empty", Empty.Request()),
            "  baseline: the node's own get_state": (GetState, f"{_NODE}/get_state", GetState.Request()),
        },
        {
            "ROS, while frames flow: 1,000 poses": (CheckMembership, f"{_NODE}/check_membership", posed),
            "  baseline: that request to an empty service": (
                CheckMembership,
                f"{_ECHO}/check_membership",
                posed,
            ),
        },
        {
            "ROS, while frames flow: check_tolerance": (CheckTolerance, f"{_NODE}/check_tolerance", grasp),
            "ROS, while frames flow: check_clearance": (CheckClearance, f"{_NODE}/check_clearance", wall),
            "ROS, while frames flow: get_reach, 6 directions": (
                GetReach,
                f"{_NODE}/get_reach",
                GetReach.Request(**about, directions=axes),
            ),
        },
    ]
