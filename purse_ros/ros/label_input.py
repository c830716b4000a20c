"""True poses that arrive on topics, matched to the frames that they label."""

import time
from collections import Counter, deque
from functools import partial
from typing import TYPE_CHECKING

from geometry_msgs.msg import PoseArray
from rclpy.node import Node

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.ros.history import History, Status, Unanswerable
from purse_ros.ros.messages import read_poses
from purse_ros.ros.topics import MatchedSubscription, every, keep_matched, ros_name
from purse_ros.ros.transforms import Transforms

if TYPE_CHECKING:
    from purse_ros.monitor import Monitor

MAX_INSTANCES = 1000
_WAITING = 1000  # labels that may wait for their frames
_TF_SECONDS = 5.0  # for which one may wait for its transform


class LabelInput:
    def __init__(self, node: Node, monitor: "Monitor", history: History, transforms: Transforms) -> None:
        self._node, self._monitor, self._history, self._transforms = node, monitor, history, transforms
        self._waiting: deque[tuple[str, PoseArray, float]] = deque(maxlen=_WAITING)
        self._outdated = False
        self.unused: Counter[str] = Counter()
        topics = {each.name: f"~/objects/{ros_name(each)}/truth" for each in monitor.estimator.bundle.objects}
        subscriptions = [
            MatchedSubscription(
                node, (PoseArray,), topic, partial(self._on_truth, name), 100, warns=False, own_timer=False
            )
            for name, topic in topics.items()
        ]
        keep_matched(node, *subscriptions)
        every(node, 0.1, self._retry)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def clear(self) -> None:
        """Any thread may call this."""
        self._outdated = True

    def _retry(self) -> None:
        if self._outdated:
            self._outdated = False
            self._waiting.clear()
        for _ in range(len(self._waiting)):
            self._on_truth(*self._waiting.popleft())

    def _on_truth(self, name: str, message: PoseArray, deadline: float = 0.0) -> None:
        stamp = nanoseconds(message.header.stamp)
        try:
            if stamp == 0 or len(message.poses) > MAX_INSTANCES:
                raise ValueError(f"it needs its image's stamp, and at most {MAX_INSTANCES} poses.")
            if stamp > self._history.latest_stamp:
                self._waiting.append((name, message, 0.0))
                return
            result = self._history.find(stamp)
            to_camera = self._transforms.camera_in(message.header.frame_id, result.header).inverse()
            truths = to_camera @ read_poses(message.poses)
        except (Unanswerable, ValueError) as error:
            status, deadline = getattr(error, "status", None), deadline or time.monotonic() + _TF_SECONDS
            if status == Status.WRONG_FRAME_ID and time.monotonic() < deadline:
                self._waiting.append((name, message, deadline))
                return
            was_skipped = status == Status.NO_FRAME
            self.unused["skipped frames" if was_skipped else "other causes"] += 1
            if not was_skipped:
                self._node.get_logger().warning(
                    f"Dropped a label of {name}: {error}", throttle_duration_sec=10.0
                )
            return
        if name not in result.labelled:
            result.labelled.add(name)
            self._monitor.learn([each for each in result.estimates if each.name == name], truths)
