"""The demo: three ROS processes, and a referee that knows the truth. It measures coverage, and then grasps."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import Image

from purse_ros.bundle import DEMO_BUNDLE, Bundle
from purse_ros.datasets.bags.writer import DEPTH_TOPIC
from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.estimate import is_informative
from purse_ros.evaluation.picture import draw_sets
from purse_ros.frames import decode_image
from purse_ros.msg import Purse, PurseArray
from purse_ros.ros.demo_graph import DemoGraph
from purse_ros.ros.demo_grasp import run_grasp
from purse_ros.ros.messages import read_poses, read_purse, read_samples, size_text
from purse_ros.ros.processes import private_graph
from purse_ros.ros.running import ros_context
from purse_ros.support.pictures import save_sheet

_PANELS = 4


class Referee(Node):
    """Rebuilds each published set from its message, and tests the true pose against it."""

    def __init__(self, bop_id: int) -> None:
        super().__init__("referee")
        self.frames = self.sets = self.covered = 0
        self.panels: list[np.ndarray] = []
        self._pending: dict[int, dict[type, Any]] = defaultdict(dict)
        self.create_subscription(PurseArray, "purse_node/purses", self._collect, 10)
        self.create_subscription(PoseArray, f"truth/obj_{bop_id}", self._collect, 10)
        self.create_subscription(Image, "image", self._collect, 10)

    def _collect(self, message: Any) -> None:
        stamp = nanoseconds(message.header.stamp)
        parts = self._pending[stamp]
        parts[type(message)] = message
        if len(parts) == 3:
            self.frames += 1
            for purse in parts[PurseArray].purses:
                self._judge(purse, parts[PoseArray], parts[Image])
        if len(self._pending) > 40:
            del self._pending[min(self._pending)]

    def _judge(self, message: Purse, truth: PoseArray, image: Image) -> None:
        purse, poses = read_purse(message), read_poses(truth.poses)
        inside = bool(purse.contains(*poses).any())
        self.sets, self.covered = self.sets + 1, self.covered + inside
        size, source = size_text(message), "with depth" if message.guarantee.used_depth else " by colour"
        print(
            f"set {self.sets:3}: true pose {'inside' if inside else 'MISSED'}, {size:>22} {source}; running coverage "
            f"{self.covered / self.sets:6.1%} (promised {message.guarantee.coverage:.0%})",
            flush=True,
        )
        if len(self.panels) < _PANELS and is_informative(
            message.bounds.rotation, message.bounds.center_translation
        ):
            caption = f"{size}{'' if inside else ' (missed)'}"
            self.panels.append(draw_sets(decode_image(image), purse, read_samples(message), poses, caption))


def run_demo(sets: int, epsilon: float, picture: Path, depth: bool) -> None:
    (model,) = Bundle.load(DEMO_BUNDLE).objects
    ros_args, node_args = private_graph("demo"), ["-p", f"depth:={DEPTH_TOPIC}"] * depth
    with ros_context(ros_args):
        referee = Referee(model.bop_id)
        with DemoGraph(referee, ros_args, DEMO_BUNDLE, epsilon, node_args, [], "demo_camera") as graph:
            while referee.sets < sets:
                graph.spin(referee.sets)
        print(
            f"\nThe true pose was in {referee.covered} of {referee.sets} sets ({referee.covered / referee.sets:.1%}), "
            f"at epsilon {epsilon:g}. The {model.name} was found in {referee.sets} of {referee.frames} frames."
        )
        if referee.panels:
            save_sheet(picture, referee.panels)
            print(f"Saved {picture}")
        run_grasp(ros_args, epsilon)
