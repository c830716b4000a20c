"""The node's instances over time: their ids, and with a fixed frame their fused sets on `~/fused`."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from std_msgs.msg import Header
from std_srvs.srv import Trigger

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.geometry import Pose
from purse_ros.msg import PurseArray
from purse_ros.ros.camera_poses import CameraPoses
from purse_ros.ros.history import History, Result
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.messages import failure_message, purse_message
from purse_ros.ros.parameters import Parameters
from purse_ros.ros.topics import advertise
from purse_ros.ros.transforms import Transforms

if TYPE_CHECKING:
    from purse_ros.estimator import Estimator
    from purse_ros.monitor.monitor import Monitor, PendingFrame
    from purse_ros.perception.prediction import Prediction


class Tracked(NamedTuple):
    ids: list[int]
    camera: Pose | None  # in the fixed frame


class Instances:
    """One thread at a time gives it frames, in their order. Any other may call `use` or `clear`."""

    def __init__(
        self,
        node: ManagedNode,
        settings: Parameters,
        monitor: "Monitor",
        history: History,
        transforms: Transforms,
    ) -> None:
        from purse_ros.fusion import Fusion, Tracker  # It is slow to import, as the networks are.

        self._node, self._monitor, self._history = node, monitor, history
        self.fixed_frame = settings["fixed_frame"].lstrip("/")
        self.fault = ""  # why the last frame had no camera pose
        self.disagreements = 0  # views that did not fit their instance's earlier ones
        self._tracker, self._is_cleared = Tracker(), False
        self._fusion: Fusion | None = None
        self._new_fusion = partial(
            Fusion,
            views=settings["views"],
            camera_error=(math.radians(settings["camera_error_degrees"]), settings["camera_error_distance"]),
            max_view_age=settings["max_view_age"],
            least_elevation=math.radians(settings["least_elevation_degrees"]),
            tracker=self._tracker,
        )
        self._cameras: CameraPoses | None = None
        if self.fixed_frame:
            self._cameras = CameraPoses(node, self.fixed_frame, settings["camera_pose"], transforms)
            self._publisher = advertise(node, PurseArray, "~/fused", warns=True)
            node.create_service(Trigger, "~/forget_views", self._forget_views)
            self.use(monitor.estimator)
        elif settings["camera_pose"]:
            raise ValueError("camera_pose needs the parameter `fixed_frame`, with that topic's frame_id.")

    def use(self, estimator: "Estimator") -> None:
        """Fuse by this estimator's promise from the next frame on, starting with no views."""
        if self.fixed_frame:
            self._fusion = self._new_fusion(estimator)

    def clear(self) -> None:
        self._is_cleared = True
        if self._cameras:
            self._cameras.clear()

    def track(self, header: Header, predictions: "list[Prediction]") -> Tracked:
        if self._is_cleared:
            self._is_cleared = False
            self._tracker.reset()
        try:
            camera, self.fault = self._cameras.at(header) if self._cameras else None, ""
        except ValueError as error:
            camera, self.fault = None, str(error)
            self._node.get_logger().warning(f"No views are fused, as {error}", throttle_duration_sec=10.0)
        return Tracked(self._tracker(predictions, camera, _seconds(header)), camera)

    def fuse(self, result: Result, tracked: Tracked, frame: "PendingFrame", stale: str) -> Result:
        """The result with its fused sets. A `stale` picture may not be from where the camera's pose says."""
        if not ((fusion := self._fusion) and tracked.camera):
            return replace(result, unfused=self.fault)
        stale = stale or self._history.forgotten(result)
        if stale:
            fusion.forget()
        camera, stamp = frame.observation.camera, _seconds(result.header)
        sets = fusion.fuse(frame.predictions, tracked.ids, camera, tracked.camera, stamp, frame.growth)
        if stale:
            fusion.forget()
        if moved := [f"{each.name} {each.id}" for each in sets if each.moved]:
            self.disagreements += len(moved)
            self._node.get_logger().warning(
                f"Dropped the views of {', '.join(moved)}, which is not where they showed it. If that happens "
                f"whenever the arm moves, the camera's pose in {self.fixed_frame} is wrong, and so are the fused "
                "sets. Check the hand-eye calibration, the optical frame and the clocks.",
                throttle_duration_sec=10.0,
            )
        reason = self._monitor.void_reason or stale
        return replace(
            result, fused=[replace(each, guarantee=each.guarantee.voided(reason)) for each in sets]
        )

    def publish(self, result: Result) -> None:
        if self.fixed_frame:
            reason, models = result.failure or result.unfused, self._monitor.estimator.bundle.objects
            failures = [failure_message(model.name, reason) for model in models if reason]
            header = Header(stamp=result.header.stamp, frame_id=self.fixed_frame)
            self._publisher.publish(
                PurseArray(header=header, purses=failures or list(map(purse_message, result.fused)))
            )

    def _forget_views(self, request: Any, response: Any) -> Any:
        self._history.forget_views()
        self.use(self._monitor.estimator)
        response.success = True
        return response


def _seconds(header: Header) -> float:
    return nanoseconds(header.stamp) / 1e9
