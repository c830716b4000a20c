"""Starting ROS processes and talking to them, for the tests and the benchmarks."""

import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from purse_ros.msg import PurseArray
from purse_ros.ros.messages import camera_message, image_message


class Graph:
    """The test's own node, and the processes that it starts, in a namespace that nothing else uses."""

    def __init__(self, folder):
        self.namespace, self.folder, self.processes = f"/test_{uuid.uuid4().hex}", folder, []
        self.context = rclpy.Context()
        rclpy.init(context=self.context)
        self.node = rclpy.create_node("tester", namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.received, self.clients = [], {}
        self.stamps = iter(time.time_ns, None)  # nanoseconds, for the images to come
        self.node.create_subscription(PurseArray, "purse_node/purses", self.received.append, 100)

    def start(self, program, *args, **parameters):
        settings = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        command = [
            Path(sys.executable).with_name(program),
            *args,
            "--ros-args",
            "-r",
            f"__ns:={self.namespace}",
        ]
        with (self.folder / "log").open("a") as log:
            environment = {**os.environ, "ROS_LOG_DIR": str(self.folder)}
            self.processes.append(
                subprocess.Popen([*command, *settings], stdout=log, stderr=log, env=environment)
            )
        return self.processes[-1]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait(self, condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, self.log
            assert not any(process.poll() for process in self.processes), self.log
            self.executor.spin_once(0.05)
        return result

    def listen(self, kind, topic):
        """The list that the topic's messages go into, once its publisher is found."""
        messages = []
        subscription = self.node.create_subscription(kind, topic, messages.append, 10)
        self.wait(subscription.get_publisher_count)
        return messages

    def diagnostic(self, name, condition=lambda level, message, values: True):
        """The level, message and values of the node's first status from now on that meets the condition."""
        found, wanted = [], f"{self.namespace[1:]}/purse_node: {name}"

        def keep(array):
            for status in array.status:
                report = status.level[0], status.message, {pair.key: pair.value for pair in status.values}
                if status.name == wanted and condition(*report):
                    found.append(report)

        subscription = self.node.create_subscription(DiagnosticArray, "/diagnostics", keep, 100)
        self.wait(lambda: found)
        self.node.destroy_subscription(subscription)
        return found[0]

    def connect_camera(self, qos=10):
        self.images = self.node.create_publisher(Image, "image", qos)
        self.infos = self.node.create_publisher(CameraInfo, "camera_info", 10)
        self.wait(lambda: self.images.get_subscription_count() and self.infos.get_subscription_count())

    def header(self):
        return Header(stamp=Time(nanoseconds=next(self.stamps)).to_msg(), frame_id="optical")

    def publish(self, rgb, camera):
        header = self.header()
        self.infos.publish(camera_message(camera, header))
        self.images.publish(image_message(rgb, header))
        return header

    def show(self, rgb, camera, publish=None):
        """Publish the picture until the node answers it, which may take discovery some tries."""
        headers = []

        def answered():
            due = time.monotonic() + 3
            headers.append((publish or self.publish)(rgb, camera))
            self.wait(
                lambda: time.monotonic() > due or (self.received and self.received[-1].header == headers[-1])
            )
            return self.received and self.received[-1].header == headers[-1]

        self.wait(answered)
        return self.received[-1]

    def ask(self, kind, name, **fields):
        if name not in self.clients:
            self.clients[name] = self.node.create_client(kind, f"purse_node/{name}")
        self.wait(self.clients[name].service_is_ready)
        future = self.clients[name].call_async(kind.Request(**fields))
        self.wait(future.done, 60)
        return future.result()

    def stop(self, process):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0, self.log
        assert "Traceback" not in self.log

    def close(self):
        for process in self.processes:
            process.send_signal(signal.SIGINT)
        try:
            for process in self.processes:
                process.wait(30)
        finally:
            for process in self.processes:
                process.kill()
            self.node.destroy_node()
            self.context.shutdown()
