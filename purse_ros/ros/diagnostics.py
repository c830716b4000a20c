"""The node's health, once a second on /diagnostics."""

import statistics
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from std_msgs.msg import Header

from purse_ros.conformal.online import MAX_GROWTH
from purse_ros.conformal.scores import RADIUS, RADIUS_ONLY
from purse_ros.ros.depth_input import DepthInput
from purse_ros.ros.label_input import LabelInput
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.pose_input import PoseInput
from purse_ros.ros.topics import advertise, every
from purse_ros.ros.worker import Worker

if TYPE_CHECKING:
    from purse_ros.monitor import Monitor

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_RECENT_SECONDS = 5  # over which rates are taken, and for which an error is shown
_STUCK_SECONDS = 30

Report = tuple[bytes, str, dict[str, Any]]


class Diagnostics:
    def __init__(self, node: ManagedNode) -> None:
        self._node, self._publisher = node, advertise(node, DiagnosticArray, "/diagnostics")
        self.health: Health | None = None  # while the node is active
        every(node, 1.0, self._publish)

    def _publish(self) -> None:
        node = self._node
        level = ERROR if node.failure else OK if self.health else WARN
        reports: dict[str, Report] = {
            "lifecycle": (level, f"{node.state}: {node.failure}" if node.failure else node.state, {})
        }
        statuses = [
            DiagnosticStatus(
                level=level,
                name=f"{node.get_fully_qualified_name().lstrip('/')}: {name}",
                message=message,
                hardware_id=node.resolve_topic_name("image"),
                values=[KeyValue(key=key, value=_text(value)) for key, value in values.items()],
            )
            for name, (level, message, values) in (reports | (self.health() if self.health else {})).items()
        ]
        self._publisher.publish(
            DiagnosticArray(header=Header(stamp=node.get_clock().now().to_msg()), status=statuses)
        )


class Health:
    def __init__(self, worker: Worker, monitor: "Monitor", truth: LabelInput) -> None:
        self._worker, self._monitor, self._label_input = worker, monitor, truth
        self._counts = deque([(time.monotonic(), 0, 0)], maxlen=_RECENT_SECONDS + 1)

    def __call__(self) -> dict[str, Report]:
        self._counts.append((time.monotonic(), self._worker.input.received, self._worker.published))
        seconds, received, published = (b - a for a, b in zip(self._counts[0], self._counts[-1], strict=True))
        return {
            "camera": self._camera(received / seconds),
            **({"depth": self._depth(self._worker.depth)} if self._worker.depth else {}),
            **({"poses": self._poses(source)} if isinstance(source := self._worker.input, PoseInput) else {}),
            "inference": self._inference(published / seconds),
            "calibration": self._calibration(),
            **({"fusion": self._fusion()} if self._worker.instances.fixed_frame else {}),
            "drift": self._drift(),
            "labels": self._labels(),
        }

    def _camera(self, rate: float) -> Report:
        camera, errors = self._worker.input, self._worker.errors
        values = {
            "input rate (Hz)": rate,
            "received": camera.received,
            "dropped: a newer frame came": camera.skipped,
            "dropped: bad image": errors["image"],
            "dropped: bad camera info": errors["camera info"],
            "reliability": camera.images.reliability,
            "rectified": camera.rectified,
        }
        if silence := camera.silence(_RECENT_SECONDS):
            return ERROR, silence, values
        if error := self._recent_error("image", "camera info", "depth"):
            return ERROR if self._worker.failing else WARN, error, values
        if self._worker.stale:
            return ERROR, self._worker.stale, values
        return OK, "frames are arriving" if camera.received else "waiting for frames", values

    def _poses(self, source: PoseInput) -> Report:
        values = {
            "source": self._monitor.estimator.source,
            "dropped: bad poses": self._worker.errors["poses"],
        }
        if fault := source.source_silence(_RECENT_SECONDS) or self._recent_error("poses"):
            return ERROR, fault, values
        if source.class_fault:
            return WARN, f"no pose was of the bundle's objects: {source.class_fault}", values
        if self._monitor.estimator.calibration.default_score == RADIUS:
            return WARN, RADIUS_ONLY, values
        if source.unpaired and self._monitor.estimator.rule.score != RADIUS:
            return WARN, f"every pose gets one radius, as {source.unpaired}", values
        return OK, "no fault", values

    def _depth(self, depth: DepthInput) -> Report:
        fault, values = self._worker.depth_fault, {"topic": depth.topic, "received": depth.received}
        return (WARN, f"going by colour alone: {fault}", values) if fault else (OK, "no fault", values)

    def _inference(self, rate: float) -> Report:
        worker, stages = self._worker, ("network", "sets", "outputs")
        values = {
            "device": self._monitor.estimator.pipeline.engine.device,
            "precision": self._monitor.estimator.pipeline.precision,
            "output rate (Hz)": rate,
            "published": worker.published,
            "dropped: error": sum(worker.errors[stage] for stage in stages),
            **{
                f"{stage} (ms)": 1e3 * statistics.median(s.copy()) for stage, s in worker.seconds.items() if s
            },
        }
        if (since := worker.busy_since) and time.monotonic() - since > _STUCK_SECONDS:
            return ERROR, f"one frame has taken over {_STUCK_SECONDS} s", values
        error = self._recent_error(*stages)
        return ERROR if error else OK, error or "running", values

    def _calibration(self) -> Report:
        estimator, camera = self._monitor.estimator, self._worker.camera
        values = {
            "bundle": estimator.bundle.fingerprint[:12],
            "score": estimator.rule.score,
            "epsilon": estimator.rule.epsilon,
            "delta": estimator.rule.delta or 0,
            **{f"{name}: frames": each.frames for name, each in estimator.guarantees.items()},
        }
        if camera is None:
            return WARN, "no frame has shown the camera yet", values
        reason = estimator.void_reason(camera) or max(
            each.void_reason for each in estimator.guarantees.values()
        )
        if not reason and self._worker.void_reason not in ("", self._worker.stale, self._monitor.void_reason):
            return WARN, self._worker.void_reason, values
        return ERROR if reason else OK, reason or "it fits this camera", values

    def _fusion(self) -> Report:
        instances = self._worker.instances
        return (
            ERROR if instances.fault else OK,
            instances.fault or "no fault",
            {"fixed frame": instances.fixed_frame, "views that disagreed": instances.disagreements},
        )

    def _drift(self) -> Report:
        monitor, alarm = self._monitor, self._monitor.alarm
        if alarm is None:
            return WARN, "the alarm is off", {}
        values = {
            "distinct views": monitor.views,
            "evidence": alarm.evidence,
            "false alarms an hour": monitor.false_alarms,
        }
        if alarm.cause:
            return ERROR, monitor.void_reason, values
        return OK, "no alarm", values

    def _labels(self) -> Report:
        monitor = self._monitor
        values: dict[str, Any] = {
            f"unused: {cause}": count for cause, count in self._label_input.unused.items()
        }
        values["waiting"] = self._label_input.waiting
        for name, count in monitor.labelled.items():
            values[f"{name}: frames"], values[f"{name}: coverage"] = count, 1 - monitor.missed[name] / count
            values[f"{name}: threshold growth"] = monitor.growth[name]
        if max(monitor.growth.values()) > MAX_GROWTH / 10:
            return ERROR, "sets miss however far they grow. Check the labels' frame and units", values
        if not monitor.labelled and (self._label_input.unused or self._label_input.waiting):
            return (
                WARN,
                "labels come, but none has been used. Each needs its image's exact stamp, and TF",
                values,
            )
        return OK, "thresholds follow the labels" if monitor.labelled else "none used", values

    def _recent_error(self, *stages: str) -> str:
        """That of the last frame, or else one of the last few seconds."""
        worker = self._worker
        when, error = max(worker.last_errors.get(stage, (-float("inf"), "")) for stage in stages)
        return error if worker.failing in stages or time.monotonic() - when < _RECENT_SECONDS else ""


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
