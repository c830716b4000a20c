"""`purse_node`: images in, pose sets out, and planners' queries answered meanwhile."""

import gc
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from std_srvs.srv import Trigger

from purse_ros.conformal.scores import RADIUS, RADIUS_ONLY
from purse_ros.datasets.given_poses import Origin
from purse_ros.ros.camera_input import CameraInput
from purse_ros.ros.collision_objects import HAS_MOVEIT_MSGS, CollisionObjects
from purse_ros.ros.depth_input import DepthInput
from purse_ros.ros.diagnostics import Diagnostics, Health
from purse_ros.ros.freshness import Freshness
from purse_ros.ros.history import History
from purse_ros.ros.instances import Instances
from purse_ros.ros.label_input import LabelInput
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.outputs import HAS_VISION_MSGS, Outputs
from purse_ros.ros.parameters import Parameters
from purse_ros.ros.pose_input import PoseInput
from purse_ros.ros.running import spin
from purse_ros.ros.services import Services
from purse_ros.ros.transforms import HAS_TF, Transforms
from purse_ros.ros.worker import Worker

if TYPE_CHECKING:
    from purse_ros.estimator import Estimator

_ESTIMATOR_SETTINGS = (
    "bundle",
    "epsilon",
    "device",
    "precision",
    "threads",
    "score",
    "per_keypoint",
    "samples",
    "simulated",
)
_DEPTH_SETTINGS = ("depth", "depth_info", "max_depth_gap", "simulated")
_JUMP_BACK = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-1), on_clock_change=True)


class PurseNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("purse_node")
        self._settings = Parameters(self, self._set_promise)
        self._diagnostics = Diagnostics(self)
        self._rung: dict[
            tuple[str, ...], str
        ] = {}  # by calibration, what rang the alarm; it outlasts a cleanup
        if self._settings["autostart"]:
            self.start()

    def configure(self, undo: ExitStack) -> None:
        # The networks' libraries are slow to import, and Ctrl-C is handled only from here on.
        from purse_ros.estimator import Estimator
        from purse_ros.monitor import Monitor

        settings, log = self._settings, self.get_logger()
        if not settings["bundle"]:
            raise ValueError(
                "no bundle was given. Set the parameter `bundle` to a calibrated bundle's folder."
            )
        estimator = Estimator.load(
            **{name: settings[name] for name in _ESTIMATOR_SETTINGS},
            delta=settings["delta"] or None,
            depth=bool(settings["depth"]),
        )
        self._origin = self._origin_of_poses(estimator)
        log.info("Loading kernels. The first start after installing compiles them, in up to a minute.")
        estimator.warm_up()
        self._monitor = Monitor(estimator, settings["false_alarms_per_hour"])
        if alarm := self._monitor.alarm:
            key = estimator.bundle.fingerprint, *estimator.calibration.frames
            alarm.cause = self._rung.get(key, "")
            undo.callback(self._keep_alarm, key)
        if estimator.waiting:
            log.warning(
                f"Not looking for {', '.join(estimator.waiting)}. Run `purse calibrate` on frames of them."
            )
        if not HAS_TF:
            log.warning(
                "tf2_ros is not installed: no TF is published, and queries must be in the image's frame."
            )
        if not HAS_VISION_MSGS:
            log.warning("vision_msgs is not installed, so ~/detections is not published.")
        if not HAS_MOVEIT_MSGS:
            log.warning("moveit_msgs is not installed, so ~/collision_objects is not published.")

        self._history, self._transforms = History(settings["history"]), Transforms(self)
        self._freshness = Freshness(self, settings["max_age"], settings["simulated"])
        self._label_input = LabelInput(self, self._monitor, self._history, self._transforms)
        self._instances = Instances(self, settings, self._monitor, self._history, self._transforms)
        fixed_frame, collision_objects = self._instances.fixed_frame, None
        if HAS_MOVEIT_MSGS:
            collision_objects = CollisionObjects(
                self, self._history, self._freshness, self._monitor, fixed_frame
            )
            undo.callback(collision_objects.close)
        broadcaster = self._transforms if settings["publish_tf"] else None
        self._outputs = Outputs(self, estimator.bundle.objects, broadcaster, fixed_frame, collision_objects)
        self._history.on_clear += [self._transforms.clear, self._label_input.clear, self._instances.clear]
        jumps = self.get_clock().create_jump_callback(
            _JUMP_BACK, post_callback=lambda _: self._history.clear()
        )
        undo.callback(jumps.unregister)
        self.create_service(Trigger, "~/reset_drift", self._reset_drift)
        Services(
            self, self._monitor, self._history, self._transforms, self._freshness, self._instances.fixed_frame
        )
        # A full collection of the libraries' objects would stop every thread for several frames.
        gc.freeze()
        undo.callback(gc.unfreeze)

    def activate(self, undo: ExitStack) -> None:
        estimator, rectification = self._monitor.estimator, self._settings["rectification"]
        # Another estimator's poses may come as late as they are still of use. Otherwise depth is needed at once.
        kept_seconds = self._settings["max_age"] + 1 if self._origin else 1
        if self._origin:
            camera: CameraInput = (
                poses := PoseInput(self, rectification, self._origin, self._transforms, kept_seconds)
            )
            self._history.source_silence = partial(poses.source_silence, self._settings["max_age"])
        else:
            camera = CameraInput(self, rectification)
        undo.callback(self._history.clear)
        topic, info, gap, simulated = (self._settings[name] for name in _DEPTH_SETTINGS)
        depth = (
            DepthInput(self, topic, info, gap, self._transforms, simulated, kept_seconds) if topic else None
        )
        worker = Worker(
            self, camera, self._monitor, self._history, self._outputs, self._freshness, depth, self._instances
        )
        undo.callback(worker.stop)
        self._diagnostics.health = Health(worker, self._monitor, self._label_input)
        undo.callback(setattr, self._diagnostics, "health", None)
        self._settings.warn_of_unused()
        self.get_logger().info(
            f"Looking for {', '.join(estimator.guarantees)} in the {'rectified' if camera.rectified else 'raw'} "
            f"images on {camera.images.topic}{f' and the depth on {depth.topic}' if depth else ''}, "
            f"at epsilon {estimator.rule.epsilon}, "
            f"on {estimator.pipeline.engine.device} in {estimator.pipeline.precision}."
        )

    def _origin_of_poses(self, estimator: "Estimator") -> Origin | None:
        """Also tells the estimator its name."""
        texts, bundle = self._settings["poses"].replace(",", " ").split(), estimator.bundle
        if bundle.is_external != bool(texts):
            raise ValueError(
                "this bundle finds nothing by itself. Set the parameter `poses` to another estimator's topic."
                if bundle.is_external
                else "this bundle finds its own poses. Unset `poses`, or make one with `purse adopt --external`."
            )
        if not texts:
            return None
        origin = Origin.parse(texts, {model.name: model.bop_id for model in bundle.objects})
        if origin.file:
            raise ValueError("the parameter `poses` takes a topic or tf:FRAME, and not a file.")
        origin = replace(origin, topic=origin.topic and self.resolve_topic_name(origin.topic))
        if estimator.calibration.default_score == RADIUS:
            self.get_logger().warning(RADIUS_ONLY)
        estimator.source = self._settings["source_name"] or origin.name
        return origin

    def _keep_alarm(self, key: tuple[str, ...]) -> None:
        self._rung[key] = self._monitor.alarm.cause if self._monitor.alarm else ""

    def _set_promise(self, epsilon: float, delta: float) -> None:
        estimator = self._monitor.estimator.at(epsilon, delta or None)
        self._instances.use(estimator)  # It may refuse, so it goes first.
        self._monitor.estimator = estimator

    def _reset_drift(self, request: Any, response: Any) -> Any:
        response.success, response.message = True, self._monitor.void_reason or "the alarm had not rung"
        self._monitor.reset()
        return response


def main() -> int:
    return spin("purse_node", PurseNode, publishes_at_exit=True)


if __name__ == "__main__":
    raise SystemExit(main())
