"""The benchmark's camera and planner, which time nodes in other processes."""

import gc
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from subprocess import Popen
from typing import IO, Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher

from purse_ros.benchmark.timing import last_line
from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.msg import PurseArray
from purse_ros.ros.processes import PATIENCE_SECONDS, private_graph, started
from purse_ros.ros.running import ros_context

RATE = 30  # Hz
_LAPS = 3  # through the frames, at that rate

Shot = dict[str, Any]  # one frame's messages by topic, in the order of sending


@contextmanager
def probing(*topics: str) -> Iterator["Prober"]:
    """On a graph of its own, where the `topics` have the answers. The processes that it starts end with it."""
    ros_args = private_graph("benchmark")
    with ros_context(ros_args), ExitStack() as stack:
        gc.freeze()  # A full collection here would count against the node.
        prober = Prober(topics, ros_args, stack, stack.enter_context(tempfile.TemporaryFile("a+")))
        stack.callback(prober.destroy_node)
        yield prober
        return
    raise KeyboardInterrupt  # `ros_context` takes Ctrl-C for a normal end.


class Prober(Node):
    def __init__(self, topics: Sequence[str], ros_args: list[str], stack: ExitStack, log: IO) -> None:
        super().__init__("prober")
        self._ros_args, self._stack, self._log, self._spinner = ros_args, stack, log, SingleThreadedExecutor()
        self._spinner.add_node(self)
        self._processes: list[Popen] = []
        self.answers: dict[int, tuple[float, PurseArray]] = {}  # by stamp
        self._senders, self._callers = dict[str, Publisher](), dict[str, Any]()
        for topic in topics:
            self.create_subscription(PurseArray, topic, self._keep, 100)

    def start(self, module: str, **parameters: Any) -> int:
        """Returns its process id."""
        pairs = (
            ("-p", f"{name}:={json.dumps(each, ensure_ascii=False)}") for name, each in parameters.items()
        )
        words = [word for pair in pairs for word in pair]
        self._processes.append(
            self._stack.enter_context(started(self._ros_args, module, *words, log=self._log))
        )
        return self._processes[-1].pid

    def _keep(self, message: PurseArray) -> None:
        self.answers[nanoseconds(message.header.stamp)] = time.perf_counter(), message

    def wait(self, condition: Callable[[], object], seconds: float | None = None, step: float = 0.01) -> bool:
        """With no limit given, the condition must come true. It is tested after each message, and each `step`."""
        deadline = time.perf_counter() + (PATIENCE_SECONDS if seconds is None else seconds)
        while not condition() and (left := deadline - time.perf_counter()) > 0:
            self._spinner.spin_once(min(left, step))
            if any(process.poll() is not None for process in self._processes):
                raise ValueError(f"a node ended: {last_line(self._log)}")
        if seconds is None and not condition():
            raise ValueError(
                f"no answer came in {PATIENCE_SECONDS} s. Check that the loopback interface is up."
            )
        return bool(condition())

    def send(self, shot: Shot) -> int:
        """Returns the stamp."""
        stamp = self.get_clock().now().to_msg()
        for topic, message in shot.items():
            message.header.stamp = stamp
            self._senders[topic].publish(message)
        return nanoseconds(stamp)

    def first_answer(self, shot: Shot) -> float:
        """When it came. Frames are lost until the nodes have found each other."""
        self._senders |= {topic: self.create_publisher(type(each), topic, 5) for topic, each in shot.items()}
        self.wait(lambda: all(self._senders[topic].get_subscription_count() for topic in shot))
        sent: dict[int, float] = {}

        def answered() -> set[int]:
            if time.perf_counter() > max(sent.values(), default=0) + 0.25:
                sent[self.send(shot)] = time.perf_counter()
            return sent.keys() & self.answers.keys()

        self.wait(answered)
        stamp = min(sent.keys() & self.answers.keys())
        self.wait(partial(self.answers.get, max(sent)), 10)
        return self.answers[stamp][0]

    def round_trip(self, shot: Shot) -> float:
        start = time.perf_counter()
        self.wait(
            partial(self.answers.get, stamp := self.send(shot)), step=1.0
        )  # Polling would slow the node.
        return self.answers[stamp][0] - start

    def call(self, kind: type, name: str, request: Any) -> Any:
        if name not in self._callers:
            self._callers[name] = self.create_client(kind, name)
            self.wait(self._callers[name].service_is_ready)
        future = self._callers[name].call_async(request)
        self.wait(future.done)
        return future.result()

    def flow(
        self, shots: Sequence[Shot], meanwhile: Callable[[], None] | None = None
    ) -> tuple[list[float], int]:
        """Send frames at the camera's rate. Returns how long each answer took, and how many frames were sent."""
        start, sent = time.perf_counter(), {}
        for number, shot in enumerate(list(shots) * _LAPS):
            sent[self.send(shot)] = time.perf_counter()
            due = start + (number + 1) / RATE
            while meanwhile and time.perf_counter() < due:
                meanwhile()
                self.wait(bool, 0.002)
            self.wait(bool, max(0.0, due - time.perf_counter()), 1.0)
        self.wait(partial(self.answers.get, max(sent)), 10)
        return [self.answers[key][0] - when for key, when in sent.items() if key in self.answers], len(sent)
