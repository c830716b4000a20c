"""Starting the package's own ROS processes, on this machine alone."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

PATIENCE_SECONDS = 600  # for a first answer, since the first start compiles the kernels


def private_graph(name: str) -> list[str]:
    """Keep this process and its children on loopback. Returns ROS's arguments, away from any real robot's topics."""
    for variable in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(variable, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":  # It has only the older setting.
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    return ["--ros-args", "-r", f"__ns:=/purse_{name}_{os.getpid()}"]


@contextmanager
def started(
    ros_args: list[str], module: str, *args: str, log: IO | None = None
) -> Iterator[subprocess.Popen]:
    """`module` is named from the package down, as in `ros.node`."""
    name = module.rpartition(".")[2]
    environment = {**os.environ, "RCUTILS_CONSOLE_OUTPUT_FORMAT": f"    [{name}] {{message}}"}
    # Started away from the working folder, where a source tree could hide the installed package.
    command = [sys.executable, "-m", f"purse_ros.{module}", *ros_args, *args]
    with subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2], stderr=log) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
