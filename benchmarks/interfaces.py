"""Wall-clock time through the library, the command line and the ROS graph, against the yardstick."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from geometry_msgs.msg import Vector3
from geometry_speed import DATA, duck, yardstick

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test" / "ros"))

from ros_graph import Graph

from purse_ros.datasets.bop import BopFolder
from purse_ros.datasets.frame import Frame
from purse_ros.estimator import Estimator
from purse_ros.geometry import Camera
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.simulator import simulate

LMO = Path(__file__).resolve().parents[1] / "models" / "lmo"


def seconds(function: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def enlarged(frame: Frame) -> Frame:
    matrix = np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]]) @ frame.camera.matrix
    return Frame(cv2.resize(frame.rgb, None, fx=3, fy=3), Camera(matrix, 1920, 1440), ())


def time_node(name: str, bundle: str, frames: list[Frame], folder: Path) -> dict[str, list[float]]:
    graph, start = Graph(folder), time.perf_counter()
    try:
        graph.start("purse_node", bundle=bundle, max_age=600.0)
        graph.connect_camera()
        graph.show(frames[0].rgb, frames[0].camera)
        rows = {f"Node, {name}: start to first set": [time.perf_counter() - start]}
        rows[f"Node, {name}: image to sets"] = [seconds(graph.show, each.rgb, each.camera) for each in frames]
        results = [result for result in graph.received if result.purses]
        for result in results:
            purse = result.purses[0]
            about = {"object_name": purse.object_name, "header": result.header}
            axes = [Vector3(**{axis: sign}) for axis in "xyz" for sign in (1.0, -1.0)]
            limits = {"max_angle": 0.35, "max_distance": 0.08}
            for label, kind, service, fields in (
                ("1 pose", CheckMembership, "check_membership", {"poses": [purse.estimate]}),
                ("1,000 poses", CheckMembership, "check_membership", {"poses": [purse.estimate] * 1000}),
                ("a grasp", CheckTolerance, "check_tolerance", {"pose": purse.estimate, **limits}),
                ("a wall", CheckClearance, "check_clearance", {"normals": axes[5:], "offsets": [-1.0]}),
                ("6 directions", GetReach, "get_reach", {"directions": axes}),
            ):
                took = seconds(graph.ask, kind, service, **about, **fields)
                rows.setdefault(f"Node, {name}: `{service}`, {label}", []).append(took)
        return rows
    finally:
        graph.close()


def main() -> None:
    purse, rng = duck()[0], np.random.default_rng(0)
    unit = np.median([seconds(yardstick, purse, rng) for _ in range(30)])
    rows = {"Yardstick": [unit]}
    command = [Path(sys.executable).with_name("purse"), "--help"]
    rows["`purse --help`"] = [seconds(subprocess.run, command, capture_output=True) for _ in range(5)]
    for name, bundle, frames in (
        ("demo", "demo", list(islice(simulate({BOP_ID: tugboat()}, seed=11), 40))),
        (
            "LM-O",
            str(LMO),
            list(islice(BopFolder(DATA / "lmo"), 40)),
        ),
    ):
        estimator = Estimator.load(bundle)
        estimator.warm_up()
        for size, inputs in (("640×480", frames), ("1920×1440", list(map(enlarged, frames)))):
            rows[f"Library, {name}: {size}"] = [seconds(estimator, each.rgb, each.camera) for each in inputs]
        with tempfile.TemporaryDirectory() as folder:
            rows.update(time_node(name, bundle, frames, Path(folder)))
    print("| | Median, ms | 90th percentile, ms | Median, yardsticks |\n|---|---|---|---|")
    for name, values in rows.items():
        median, high = np.percentile(values, [50, 90])
        print(f"| {name} | {median * 1e3:.1f} | {high * 1e3:.1f} | {median / unit:.2f} |")


if __name__ == "__main__":
    main()
