"""The node under overload, with bad frames, bad queries, ten clients and a camera that restarts.

python experiments/soak.py [--minutes 20]. The exit status is 1 if the node fails in any way.
"""

import argparse
import bisect
import itertools
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import rclpy
from geometry_msgs.msg import Point, Pose, PoseArray, PoseWithCovarianceStamped, Vector3
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test" / "ros"))

from ros_graph import Graph

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.geometry import Camera
from purse_ros.ros.messages import camera_message, image_message, pose_message
from purse_ros.ros.running import ros_context
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach

Status = CheckMembership.Response
AHEAD, NOWHERE, DEEPER = Pose(position=Point(z=0.5)), Pose(position=Point(x=np.nan)), Vector3(z=1.0)
UNANSWERED = {
    Status.STALE,
    Status.NO_FRAME,
    Status.NOT_DETECTED,
    Status.EMPTY,
    Status.BAD_FRAME,
    Status.INCOMPLETE,
}
SERVICES = {
    CheckMembership: "check_membership",
    CheckTolerance: "check_tolerance",
    CheckClearance: "check_clearance",
    GetReach: "get_reach",
}
# The service, the request, and the status that it must get unless there is no set to ask.
QUERIES = [
    (CheckMembership, {"poses": [AHEAD] * 50}, Status.OK),
    (CheckTolerance, {"pose": AHEAD, "max_angle": 0.3, "max_distance": 0.05}, Status.OK),
    (CheckClearance, {"normals": [DEEPER], "offsets": [0.3]}, Status.OK),
    (GetReach, {"directions": [DEEPER]}, Status.OK),
    (CheckMembership, {"poses": [NOWHERE]}, Status.MALFORMED_POSE),
    (CheckMembership, {"object_name": "\N{DUCK}" * 1000}, Status.UNKNOWN_OBJECT),
    (CheckMembership, {"header": Header(frame_id="/no such frame")}, Status.WRONG_FRAME_ID),
    (CheckTolerance, {"max_angle": np.nan}, Status.BAD_REQUEST),
    (CheckClearance, {"normals": [DEEPER], "offsets": [1.0, 2.0]}, Status.BAD_REQUEST),
    (GetReach, {"directions": [DEEPER] * 65}, Status.BAD_REQUEST),
]
SPOILERS: list[Callable[[Image, CameraInfo], None]] = [
    lambda image, info: setattr(image, "data", image.data[:1000]),
    lambda image, info: setattr(image, "encoding", "32FC1"),
    lambda image, info: setattr(image, "height", 2**31),
    lambda image, info: setattr(info, "k", np.full(9, np.nan)),
    lambda image, info: setattr(info, "width", 320),
]


def run_camera(path: str, rate: float, best_effort: bool) -> None:
    """Every seventh frame is malformed."""
    rgbs, poses, matrix = np.load(path).values()
    with ros_context():
        node, qos = rclpy.create_node("camera"), qos_profile_sensor_data if best_effort else 5
        images, infos = (
            node.create_publisher(Image, "image", qos),
            node.create_publisher(CameraInfo, "camera_info", qos),
        )
        truths = node.create_publisher(PoseArray, "purse_node/objects/tugboat/truth", 10)
        start = time.monotonic()
        for count, (rgb, pose) in enumerate(itertools.cycle(zip(rgbs, poses, strict=True))):
            time.sleep(max(0.0, start + count / rate - time.monotonic()))
            header = Header(stamp=node.get_clock().now().to_msg(), frame_id="optical")
            image, info = (
                image_message(rgb, header),
                camera_message(Camera(matrix, *rgb.shape[1::-1]), header),
            )
            if count % 7 == 6:
                SPOILERS[count // 7 % len(SPOILERS)](image, info)
            infos.publish(info)
            images.publish(image)
            truths.publish(PoseArray(header=header, poses=[pose_message((pose[:3, :3], pose[:3, 3]))]))


class Client:
    """A node of its own, which asks again half a second after each answer."""

    def __init__(self, graph: Graph, number: int, statuses: Counter[str]) -> None:
        node = rclpy.create_node(f"client_{number}", namespace=graph.namespace, context=graph.context)
        graph.executor.add_node(node)
        self._clients = {
            kind: node.create_client(kind, f"purse_node/{name}") for kind, name in SERVICES.items()
        }
        self._queries, self._statuses = itertools.cycle(QUERIES[number:] + QUERIES[:number]), statuses
        self.pending, self._due = None, 0.0

    def poll(self, ask: bool = True) -> bool:
        """Whether no request is left without its answer."""
        if self.pending and self.pending[0].done():
            status, expected = self.pending[0].result().status, self.pending[1]
            self._statuses[
                "as expected" if status == expected else "no set" if status in UNANSWERED else "WRONG"
            ] += 1
            self.pending, self._due = None, time.monotonic() + 0.5
        if ask and not self.pending and time.monotonic() > self._due:
            kind, fields, expected = next(self._queries)
            if self._clients[kind].service_is_ready():
                request = kind.Request(**{"object_name": "tugboat", **fields})
                self.pending = self._clients[kind].call_async(request), expected
        return not self.pending


def prepare(graph: Graph, node: psutil.Process, count: int) -> float:
    """Save frames for the camera, and measure how many the node can process in a second."""
    from purse_ros.training.demo_object import BOP_ID, tugboat
    from purse_ros.training.simulator import simulate

    frames = list(itertools.islice(simulate({BOP_ID: tugboat()}, seed=11), count))
    poses = [frame.labels[0].pose for frame in frames]
    np.savez(graph.folder / "frames.npz", [frame.rgb for frame in frames], poses, frames[0].camera.matrix)
    graph.connect_camera()
    graph.show(frames[0].rgb, frames[0].camera)
    start = np.array([time.monotonic(), sum(node.cpu_times()[:2])])
    for frame in frames:
        graph.show(frame.rgb, frame.camera)
    # On a busy machine, its processor time tells what it could do.
    return count / (np.array([time.monotonic(), sum(node.cpu_times()[:2])]) - start).min()


def soak(graph: Graph, minutes: float) -> dict[str, bool]:
    is_long = minutes > 5
    process = graph.start("purse_node", bundle="demo", simulated="true", history=100 if is_long else 5)
    node = psutil.Process(process.pid)
    capacity = prepare(graph, node, 40 if is_long else 6)
    print(
        f"The node can process {capacity:.1f} frames a second. The camera sends {2 * capacity:.1f}.",
        flush=True,
    )
    for kind, topic in (
        (Image, "overlay"),
        (MarkerArray, "markers"),
        (PoseWithCovarianceStamped, "objects/tugboat/pose"),
    ):
        graph.node.create_subscription(kind, f"purse_node/{topic}", lambda _: None, 1, raw=True)
    statuses: Counter[str] = Counter()
    clients, lives = [Client(graph, number, statuses) for number in range(10)], 4 * max(1, round(minutes / 4))
    rows: list[tuple[float, ...]] = []  # the quarter, lag in seconds and in results, MB, processor time
    arrivals: list[float] = []
    graph.received.clear()

    def step(quarter: int, until: float, results: int) -> bool:
        for client in clients:
            client.poll()
        while graph.received:
            stamp = nanoseconds(graph.received.pop(0).header.stamp) / 1e9
            behind = len(arrivals) - bisect.bisect(arrivals, stamp)
            arrivals.append(time.time())
            rows.append(
                (
                    quarter,
                    arrivals[-1] - stamp,
                    behind,
                    node.memory_info().rss / 1e6,
                    sum(node.cpu_times()[:2]),
                )
            )
        return time.monotonic() > until and len(arrivals) >= results

    for life in range(lives):
        words = ["--camera", str(graph.folder / "frames.npz"), str(2 * capacity), str(int(life % 4 == 2))]
        camera = graph.start("python", __file__, *words)
        goal: Any = (4 * life // lives, time.monotonic() + 60 * minutes / lives, len(arrivals) + 10)
        graph.wait(lambda goal=goal: step(*goal), 240 + 60 * minutes / lives)
        graph.processes.remove(camera)
        camera.send_signal(signal.SIGKILL if life % 2 else signal.SIGINT)
        camera.wait(60)
    graph.wait(lambda: sum(client.poll(ask=False) for client in clients) == len(clients), 60)
    counts = graph.diagnostic("camera")[2] | graph.diagnostic("inference")[2]
    process.send_signal(signal.SIGINT)

    table = np.array(rows)
    quarters = [table[table[:, 0] == quarter, 1:] for quarter in range(4)]
    print(
        "| Quarter | Results | Median lag, s | Median lag, in results | Memory, MB | Processor s a result |"
    )
    for number, part in enumerate(quarters, 1):
        (lag, behind, memory, _), cost = np.median(part, axis=0), np.diff(part[:, 3]).mean()
        print(f"| {number} | {len(part)} | {lag:.2f} | {behind:g} | {memory:.0f} | {cost:.2f} |")
    print(f"{lives - 1} camera restarts. Queries: {dict(statuses)}.")
    print(
        {
            name: value
            for name, value in counts.items()
            if name.startswith(("dropped", "received", "published"))
        }
    )
    return {
        "a clean exit": process.wait(60) == 0 and "Traceback" not in graph.log,
        "no error in inference": counts["dropped: error"] == "0",
        "right statuses": statuses["as expected"] > 0 and not statuses["WRONG"],
        "flat memory": np.median(quarters[3][:, 2]) - np.median(quarters[1][:, 2]) < 40,
        "no growing lag": np.median(quarters[3][:, 1]) <= 3,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--camera", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args(rclpy.utilities.remove_ros_args()[1:])
    if args.camera:
        run_camera(args.camera[0], float(args.camera[1]), args.camera[2] == "1")
        return 0
    with tempfile.TemporaryDirectory() as folder:
        graph = Graph(Path(folder))
        try:
            checks = soak(graph, args.minutes)
        finally:
            graph.close()
    print("; ".join(f"{name}: {'yes' if passed else 'NO'}" for name, passed in checks.items()))
    return int(not all(checks.values()))


if __name__ == "__main__":
    raise SystemExit(main())
