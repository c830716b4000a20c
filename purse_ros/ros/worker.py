"""The threads that turn frames into sets. No frame may end them, which would leave a silent node."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from rclpy.node import Node

from purse_ros.conformal.scores import RADIUS
from purse_ros.frames import NO_PICTURE, decode_camera, decode_image
from purse_ros.geometry import Camera, Pose
from purse_ros.perception.observation import Observation
from purse_ros.perception.pose_input import checked_given_poses
from purse_ros.ros.camera_input import CameraInput, Capture
from purse_ros.ros.depth_input import DepthInput
from purse_ros.ros.freshness import Freshness
from purse_ros.ros.history import History, Result, Status
from purse_ros.ros.instances import Instances
from purse_ros.ros.messages import failure_message, purse_message
from purse_ros.ros.outputs import Outputs
from purse_ros.ros.pose_input import BadSource, PoseInput
from purse_ros.support.threads import give_way

if TYPE_CHECKING:
    from purse_ros.monitor import Monitor
    from purse_ros.monitor.monitor import PendingFrame

STAGES = ("waiting", "image", "camera info", "poses", "depth", "network", "sets", "outputs", "total")


class Worker:
    def __init__(
        self,
        node: Node,
        camera: CameraInput,
        monitor: "Monitor",
        history: History,
        outputs: Outputs,
        freshness: Freshness,
        depth: DepthInput | None,
        instances: Instances,
    ) -> None:
        self._node, self.input, self._monitor, self._history, self._outputs = (
            node,
            camera,
            monitor,
            history,
            outputs,
        )
        self._freshness, self.depth = freshness, depth
        self.depth_fault = ""  # why the last frame, or a set in it, went by colour alone
        self.camera: Camera | None = None
        self.stale = ""  # why the last frame was already stale as it was published
        self.void_reason = ""  # of any set in the last frame
        self.published, self.instances = 0, instances
        self.seconds: dict[str, deque[float]] = {stage: deque(maxlen=30) for stage in STAGES}
        self.errors = Counter(dict.fromkeys(STAGES[1:-1], 0))
        self.last_errors: dict[str, tuple[float, str]] = {}  # by stage: when, and what
        self.failing = ""  # the stage at which the last frame failed
        self._lanes, self._in_lanes, self._sets = threading.Condition(), 0, 0
        self._taking, self._unfinished = threading.Lock(), deque[tuple[float, threading.Event]]()
        count = monitor.estimator.pipeline.frames_at_once(0) + 1
        self._threads = [
            threading.Thread(target=self._work, name="inference", daemon=True) for _ in range(count)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def busy_since(self) -> float | None:
        """When the oldest unfinished frame was begun."""
        return min((start for start, _ in list(self._unfinished)), default=None)

    def stop(self) -> None:
        self.input.close()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        """A lane is a place in the pipeline. A frame leaves it early, then waits for earlier frames and publishes."""
        while True:
            with self._lane():
                with self._taking:
                    if not (capture := self.input.take()):
                        return
                    earlier, start, done = list(self._unfinished), time.monotonic(), threading.Event()
                    self._unfinished.append((start, done))
                self.seconds["waiting"].append(start - capture.received)
                finish = self._begin(capture)
            for _, other in earlier:
                other.wait()
            self._guarded(finish)
            self._unfinished.popleft()
            done.set()

    @contextmanager
    def _lane(self) -> Iterator[None]:
        room = self._monitor.estimator.pipeline.frames_at_once
        with self._lanes:
            self._lanes.wait_for(lambda: self._in_lanes < room(self._sets))
            self._in_lanes += 1
        try:
            yield
        finally:
            with self._lanes:
                self._in_lanes -= 1
                self._lanes.notify_all()

    def _guarded(self, finish: Callable[[], None]) -> None:
        try:
            finish()
        except Exception as error:
            if self._node.context.ok():
                self._node.get_logger().error(
                    f"Dropped a frame: {_describe(error)}", throttle_duration_sec=1.0
                )
            self.failing = max(self.last_errors, key=self.last_errors.__getitem__, default="")
        else:
            self.failing = ""

    def _begin(self, capture: Capture) -> Callable[[], None]:
        """What is left to do for the frame. A failure is left too, so that answers keep the frames' order."""
        try:
            with self._stage("image"):
                rgb = decode_image(capture.image) if capture.image else NO_PICTURE
            with self._stage("camera info"):
                camera = self._camera_of(capture, rgb)
            poses = self._given_poses(self.input, capture) if isinstance(self.input, PoseInput) else None
            depth, fault = None, ""
            if self.depth:
                with self._stage("depth"):
                    depth, fault = self.depth.paired_with(capture.header, camera)
        except Exception as error:
            return partial(self._refuse, capture, error)
        try:
            with self._stage("network"):
                observation = Observation(rgb, camera, depth, fault, poses)
                pending = self._monitor.begin(observation, self._monitor.estimator.pipeline(observation))
        except Exception as error:
            return partial(self._fail, capture, rgb, camera, error)
        return partial(self._publish, capture, pending)

    def _given_poses(self, source: PoseInput, capture: Capture) -> dict[str, Pose] | None:
        estimator = self._monitor.estimator
        with self._stage("poses"):
            if source.unpaired and estimator.rule.score != RADIUS:
                self._node.get_logger().warning(
                    f"Every pose gets one radius, as {source.unpaired}.", throttle_duration_sec=60.0
                )
            try:
                return checked_given_poses(
                    estimator.bundle, estimator.calibration.source, source.poses(capture)
                )
            except ValueError as error:
                raise BadSource(error) from error

    def _refuse(self, capture: Capture, error: Exception) -> None:
        status = Status.BAD_SOURCE if isinstance(error, BadSource) else Status.BAD_FRAME
        self._history.refuse(capture.header, _describe(error), status)
        raise error

    def _fail(self, capture: Capture, rgb: np.ndarray, camera: Camera, error: Exception) -> NoReturn:
        header, reason = capture.header, f"inference failed: {_describe(error)}"
        if self._history.add(
            result := Result(header, capture.arrival, [], capture.repeated, reason), capture.received
        ):
            failures = [
                failure_message(model.name, reason) for model in self._monitor.estimator.bundle.objects
            ]
            self._outputs.publish(header, failures, [], rgb, camera)
            self.instances.publish(result)
            self._outputs.publish_shapes(header, [], [])
        raise error

    def _publish(self, capture: Capture, pending: "PendingFrame") -> None:
        header, monitor = capture.header, self._monitor
        rgb, camera = pending.observation.rgb, pending.observation.camera
        try:
            with self._stage("sets"):
                tracked = self.instances.track(header, pending.predictions)
                estimates = monitor.finish(pending, tracked.ids)
                self._sets, result = (
                    len(estimates),
                    Result(
                        header,
                        capture.arrival,
                        estimates,
                        capture.repeated,
                        pose_messages=len(capture.poses),
                        stamp_fault=capture.stamp_fault,
                        received=capture.received,
                    ),
                )
                self.stale = self._freshness.fault(result)
                result = self.instances.fuse(result, tracked, pending, self.stale)
                estimates = [replace(each, guarantee=each.guarantee.voided(self.stale)) for each in estimates]
                purses = [purse_message(each) for each in estimates]
        except Exception as error:
            self._fail(capture, rgb, camera, error)
        if self._history.add(result, capture.received):
            with self._stage("outputs"):
                self._outputs.publish(header, purses, estimates, rgb, camera)
                self.instances.publish(result)
                self._outputs.publish_shapes(header, estimates, result.fused)
            self.seconds["total"].append(time.monotonic() - capture.received)
            self.published += 1
        self.void_reason = max((each.guarantee.void_reason for each in estimates), default="")
        if self.depth:
            faults = [pending.observation.depth_fault, *(each.guarantee.depth_fault for each in estimates)]
            self.depth_fault = next(filter(None, faults), "")
            if self.depth_fault:
                self._node.get_logger().warning(
                    f"Going by colour alone: {self.depth_fault}.", throttle_duration_sec=60.0
                )
        if (
            reason := monitor.estimator.void_reason(camera)
            or monitor.void_reason
            or self.stale
            or self.void_reason
        ):
            self._node.get_logger().warning(
                f"The promise is not in force: {reason}.", throttle_duration_sec=60.0
            )

    def _camera_of(self, capture: Capture, rgb: np.ndarray) -> Camera:
        camera = decode_camera(capture.info, self.input.rectified)
        if capture.image:
            camera.check_size(rgb)
        self.camera = camera
        return camera

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        give_way()
        start = time.monotonic()
        try:
            yield
        except Exception as error:
            self.last_errors[name] = time.monotonic(), _describe(error)
            self.errors[name] += 1
            raise
        self.seconds[name].append(time.monotonic() - start)


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError) else repr(error)
