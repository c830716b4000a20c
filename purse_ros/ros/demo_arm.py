"""The demo's simulated arm, as a process. Its wrist camera goes wherever the planner's `camera_goal` says."""

from collections.abc import Iterator

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped

from purse_ros.bundle import DEMO_BUNDLE, Bundle
from purse_ros.datasets.frame import Frame
from purse_ros.ros.messages import read_poses
from purse_ros.ros.replay import Replay
from purse_ros.ros.running import ros_context
from purse_ros.training.simulator import Simulator
from purse_ros.training.workcell import Workcell

_SEED, _DISTANCE, _RATE = 3, 4.5, 2.0


def _frames(node: Replay, cell: Workcell) -> Iterator[Frame]:
    goals: list[PoseStamped] = []
    node.create_subscription(PoseStamped, "camera_goal", goals.append, 1)
    while True:
        rclpy.spin_once(node, timeout_sec=0)
        yield cell.shoot(read_poses([goals[-1].pose]).at(0)) if goals else cell.look(0, np.radians(40))


if __name__ == "__main__":
    meshes = {model.bop_id: model.mesh for model in Bundle.load(DEMO_BUNDLE).objects}
    with ros_context():
        camera = Replay(meshes)
        camera.play(_frames(camera, Workcell(Simulator(meshes), _SEED, _DISTANCE)), _RATE)
