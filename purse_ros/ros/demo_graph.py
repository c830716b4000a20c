"""The demo's three ROS processes: the node, the example planner and a simulated camera."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import rclpy
from rclpy.node import Node

from purse_ros.ros.processes import PATIENCE_SECONDS, started


class DemoGraph(ExitStack):
    """The processes end with the `with` block. `camera` is the name of a module in `ros`."""

    def __init__(
        self,
        referee: Node,
        ros_args: list[str],
        bundle: Path,
        epsilon: float,
        node_args: list[str],
        planner_args: list[str],
        camera: str,
    ) -> None:
        super().__init__()
        self._referee, self._ros_args, self._camera = referee, ros_args, camera
        self._processes: dict[str, subprocess.Popen] = {}
        self._progress, self._since = 0, time.monotonic()
        settings = ["-p", f"bundle:='{bundle}'", "-p", f"epsilon:={epsilon:.12f}", "-p", "simulated:=true"]
        self._start("node", *settings, *node_args)
        self._start("example_planner", *planner_args)
        self.callback(referee.destroy_node)

    def spin(self, progress: int) -> None:
        """Once. It is an error if a process has ended, or if the count `progress` has long stood still."""
        # The camera starts once the node listens, so that it does not render for no one.
        listeners = {
            each.node_name for each in self._referee.get_subscriptions_info_by_topic(self._image_topic)
        }
        if self._camera not in self._processes and "purse_node" in listeners:
            self._start(self._camera)
        rclpy.spin_once(self._referee, timeout_sec=0.2)
        for name, process in self._processes.items():
            if process.poll() is not None and rclpy.ok():
                raise ValueError(
                    f"the {name} process ended with status {process.returncode}; its reason is above."
                )
        if progress != self._progress:
            self._progress, self._since = progress, time.monotonic()
        elif time.monotonic() > self._since + PATIENCE_SECONDS:
            raise ValueError(f"no set came in {PATIENCE_SECONDS} s. Check that the loopback interface is up.")

    @property
    def _image_topic(self) -> str:
        return self._referee.resolve_topic_name("image")

    def _start(self, name: str, *args: str) -> None:
        self._processes[name] = self.enter_context(started(self._ros_args, f"ros.{name}", *args))
