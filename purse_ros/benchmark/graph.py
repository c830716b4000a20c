"""Timing the node from another process, against a node that does nothing."""

import gc
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from subprocess import Popen
from typing import IO, Any

import numpy as np
from geometry_msgs.msg import Vector3
from lifecycle_msgs.srv import GetState
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from std_srvs.srv import Empty

from purse_ros.benchmark.library import Workload
from purse_ros.benchmark.timing import Row, last_line, peak_megabytes, timed
from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.estimator import Estimator
from purse_ros.msg import Purse, PurseArray
from purse_ros.ros.messages import camera_message, flat_poses, image_message, pose_messages, read_samples
from purse_ros.ros.processes import PATIENCE_SECONDS, private_graph, started
from purse_ros.ros.running import ros_context
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach

_RATE = 30  # Hz
_LAPS = 3  # through the frames, at that rate
_POSES = 1000
_NODE, _ECHO = "purse_node", "echo"

_Shot = tuple[Image, CameraInfo]


class _Prober(Node):
    """A camera and a planner for both nodes."""

    def __init__(self, log: IO) -> None:
        super().__init__("prober")
        self._log, self._spinner = log, SingleThreadedExecutor()
        self._spinner.add_node(self)
        self.processes: list[Popen] = []
        self.answers: dict[int, tuple[float, PurseArray]] = {}  # by stamp
        self._cameras, self._callers = {}, dict[str, Any]()
        for name, prefix in ((_NODE, ""), (_ECHO, f"{_ECHO}/")):
            topics = (Image, f"{prefix}image"), (CameraInfo, f"{prefix}camera_info")
            self._cameras[name] = [self.create_publisher(kind, topic, 5) for kind, topic in topics]
            self.create_subscription(PurseArray, f"{name}/purses", self._keep, 100)

    def _keep(self, message: PurseArray) -> None:
        self.answers[nanoseconds(message.header.stamp)] = time.perf_counter(), message

    def wait(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """With no limit given, the condition must come true."""
        deadline = time.perf_counter() + (PATIENCE_SECONDS if seconds is None else seconds)
        while not condition() and (left := deadline - time.perf_counter()) > 0:
            self._spinner.spin_once(min(left, 0.01))
            if any(process.poll() is not None for process in self.processes):
                raise ValueError(f"a node ended: {last_line(self._log)}")
        if seconds is None and not condition():
            raise ValueError(
                f"no answer came in {PATIENCE_SECONDS} s. Check that the loopback interface is up."
            )
        return bool(condition())

    def send(self, name: str, shot: _Shot) -> int:
        """Returns the stamp."""
        (image, info), (images, infos) = shot, self._cameras[name]
        image.header.stamp = info.header.stamp = self.get_clock().now().to_msg()
        infos.publish(info)
        images.publish(image)
        return nanoseconds(image.header.stamp)

    def first_answer(self, name: str, shot: _Shot) -> float:
        """When it came. Frames are lost until the nodes have found each other."""
        self.wait(lambda: all(each.get_subscription_count() for each in self._cameras[name]))
        sent: dict[int, float] = {}

        def answered() -> set[int]:
            if time.perf_counter() > max(sent.values(), default=0) + 0.25:
                sent[self.send(name, shot)] = time.perf_counter()
            return sent.keys() & self.answers.keys()

        self.wait(answered)
        stamp = min(sent.keys() & self.answers.keys())
        self.wait(partial(self.answers.get, max(sent)), 10)
        return self.answers[stamp][0]

    def round_trip(self, name: str, shot: _Shot) -> float:
        start = time.perf_counter()
        self.wait(partial(self.answers.get, stamp := self.send(name, shot)))
        return self.answers[stamp][0] - start

    def call(self, kind: type, name: str, request: Any) -> Any:
        if name not in self._callers:
            self._callers[name] = self.create_client(kind, name)
            self.wait(self._callers[name].service_is_ready)
        future = self._callers[name].call_async(request)
        self.wait(future.done)
        return future.result()

    def flow(
        self, shots: Sequence[_Shot], meanwhile: Callable[[], None] | None = None
    ) -> tuple[dict[int, float], int]:
        """Send frames at the camera's rate. Returns when each answered frame was sent, and how many were."""
        start, sent = time.perf_counter(), {}
        for number, shot in enumerate(list(shots) * _LAPS):
            sent[self.send(_NODE, shot)] = time.perf_counter()
            due = start + (number + 1) / _RATE
            while meanwhile and time.perf_counter() < due:
                meanwhile()
                self.wait(bool, 0.002)
            self.wait(bool, max(0.0, due - time.perf_counter()))
        self.wait(partial(self.answers.get, max(sent)), 10)
        return {stamp: when for stamp, when in sent.items() if stamp in self.answers}, len(sent)


def graph_rows(
    options: dict[str, Any], estimator: Estimator, workload: Workload, queries: bool
) -> Iterator[Row]:
    """`estimator` times the same frames without ROS."""
    header = partial(Header, frame_id="optical")
    shots = [(image_message(each.rgb, header()), camera_message(each.camera, header())) for each in workload]
    ros_args = private_graph("benchmark")
    settings = [
        word
        for name, value in options.items()
        for word in ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")
    ]
    with ros_context(ros_args), ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("a+"))
        gc.freeze()  # A full collection here would count against the node.
        prober, start = _Prober(log), time.perf_counter()
        stack.callback(prober.destroy_node)
        prober.processes.append(
            node := stack.enter_context(started(ros_args, "ros.node", *settings, log=log))
        )
        yield Row("ROS: start to first set", [prober.first_answer(_NODE, shots[0]) - start])
        prober.processes.append(stack.enter_context(started(ros_args, "benchmark.echo", log=log)))
        prober.first_answer(_ECHO, shots[0])

        ours, echoes, library = np.transpose(
            [
                [
                    prober.round_trip(_NODE, shot),
                    prober.round_trip(_ECHO, shot),
                    timed(estimator, frame.rgb, frame.camera)[0],
                ]
                for shot, frame in zip(shots, workload, strict=True)
            ]
        )
        yield Row("ROS: image to sets", ours, peak_megabytes(node.pid))
        yield Row("  baseline: an empty echo node", echoes)
        yield Row("  above the echo's and the library's", ours - np.median(echoes) - library)
        sent, count = prober.flow(shots)
        lags = [prober.answers[stamp][0] - when for stamp, when in sent.items()]
        note = f"{len(sent)} of {count} answered"
        yield Row(f"ROS: image to sets, at {_RATE} Hz", lags, peak_megabytes(node.pid), note)
        if queries:
            yield from _query_rows(prober, shots)
        return
    raise KeyboardInterrupt  # `ros_context` takes Ctrl-C for a normal end.


def _query_rows(prober: _Prober, shots: Sequence[_Shot]) -> Iterator[Row]:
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
