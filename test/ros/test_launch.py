"""The launch file, under ROS's own launch_testing."""

import tempfile
import time
import unittest
import uuid

import pytest

launch_testing = pytest.importorskip("launch_testing", reason="ROS's launch tools are not installed")
pytest.importorskip("launch_ros", reason="ROS's launch tools are not installed")

import launch_testing.actions
import launch_testing.asserts
import rclpy
from ament_index_python.packages import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from launch import LaunchDescription
from purse_ros.msg import PurseArray
from purse_ros.ros.messages import camera_message, image_message
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.simulator import simulate

NAMESPACE = f"launch_{uuid.uuid4().hex}"


@pytest.mark.launch_test
def generate_test_description():
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", delete=False) as file:  # The arguments beat both.
        for section in ("/**", f"/{NAMESPACE}/purse_node"):
            file.write(f"{section}:\n  ros__parameters:\n    epsilon: 0.3\n")
    arguments = {
        "params_file": file.name,
        "bundle": "demo",
        "epsilon": "0.2",
        "simulated": "true",
        "namespace": NAMESPACE,
        "image": "camera/image_raw",
        "camera_info": "camera/camera_info",
    }
    path = f"{get_package_share_directory('purse_ros')}/launch/purse.launch.py"
    include = IncludeLaunchDescription(path, launch_arguments=arguments.items())
    return LaunchDescription([include, launch_testing.actions.ReadyToTest()])


class TestRunning(unittest.TestCase):
    def test_arguments_reach_the_node_and_sets_come_out(self):
        rclpy.init()
        self.addCleanup(rclpy.shutdown)
        node, purses = rclpy.create_node("camera", namespace=NAMESPACE), []
        node.create_subscription(
            PurseArray, "purse_node/purses", lambda result: purses.extend(result.purses), 10
        )
        images = node.create_publisher(Image, "camera/image_raw", 1)
        infos = node.create_publisher(CameraInfo, "camera/camera_info", 1)
        frames, deadline = simulate({BOP_ID: tugboat()}, seed=7), time.monotonic() + 240
        while not purses and time.monotonic() < deadline:
            frame, header = next(frames), Header(stamp=node.get_clock().now().to_msg())
            infos.publish(camera_message(frame.camera, header))
            images.publish(image_message(frame.rgb, header))
            rclpy.spin_once(node, timeout_sec=1.0)
        assert purses
        assert (purses[0].object_name, purses[0].guarantee.epsilon, purses[0].guarantee.in_force) == (
            "tugboat",
            0.2,
            True,
        )


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_the_node_exits_cleanly(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
