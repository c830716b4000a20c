"""The node with a depth topic."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import Point, Quaternion
from hard_scenes import with_noise
from rclpy.time import Time
from ros_graph import Graph
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from purse_ros.bundle import DEMO_BUNDLE
from purse_ros.conformal.calibration import Calibration
from purse_ros.depth_images import as_millimetres, registered
from purse_ros.geometry import Camera
from purse_ros.ros.messages import camera_message, image_message, read_purse
from purse_ros.srv import CheckTolerance

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Its calibrations are marked as made on real frames."""
    graph = Graph(tmp_path_factory.mktemp("depth"))
    bundle = shutil.copytree(DEMO_BUNDLE, graph.folder / "bundle")
    for depth in (False, True):
        replace(Calibration.load(bundle, None, depth=depth), simulated=False).save(bundle)
    try:
        graph.start("purse_node", bundle=bundle, precision="int8", depth="sensor/image_raw", max_age=60.0)
        graph.connect_camera()
        graph.depths = graph.node.create_publisher(Image, "sensor/image_raw", 10)
        graph.depth_infos = graph.node.create_publisher(CameraInfo, "sensor/camera_info", 10)
        graph.wait(
            lambda: graph.depths.get_subscription_count() and graph.depth_infos.get_subscription_count()
        )
        yield graph
    finally:
        graph.close()


def show(node, frame, depth, delay=0.0, frame_id="optical", noisy=True):
    """The depth image follows its picture. The third answer is returned, by when the node has heard of both."""

    def publish(rgb, camera):
        header = node.publish(with_noise(rgb, RNG), camera)
        stamp = Time(nanoseconds=Time.from_msg(header.stamp).nanoseconds + round(delay * 1e9)).to_msg()
        if depth is not None:
            steps = as_millimetres(depth + (depth > 0) * noisy * RNG.normal(0, 0.0005, depth.shape))
            node.depths.publish(image_message(steps, Header(stamp=stamp, frame_id=frame_id)))
        return header

    return [node.show(frame.rgb, frame.camera, publish) for _ in range(3)][-1].purses[0]


def test_the_node_goes_by_colour_until_depth_comes_and_then_allows_a_grasp(node, easy_depth_frame):
    frame = easy_depth_frame
    by_colour = show(node, frame, None)
    assert (by_colour.guarantee.in_force, by_colour.guarantee.used_depth) == (True, False)
    assert "sensor/image_raw" in by_colour.guarantee.depth_fault
    assert read_purse(by_colour).cut.across == by_colour.cut_across < by_colour.cut_distance
    assert "sensor/image_raw" in node.diagnostic("depth", lambda level, *_: level == 1)[1]

    purse = show(node, frame, frame.depth)
    assert (purse.guarantee.in_force, purse.guarantee.used_depth, purse.guarantee.depth_fault) == (
        True,
        True,
        "",
    )
    assert purse.bounds.center_translation < by_colour.bounds.center_translation / 2
    assert 0 <= purse.hidden_share < 0.5

    def ask(**fields):
        fields = {"max_angle": 0.17, "max_distance": 0.01, "point": purse.center} | fields
        return node.ask(
            CheckTolerance, "check_tolerance", object_name="tugboat", pose=purse.estimate, **fields
        )

    answer = ask(max_offsets=[0.005] * 3)
    assert (answer.verdict, answer.guarantee.used_depth) == (answer.HOLDS, True)
    assert ask(point=Point(x=2.0)).verdict == ask(max_offsets=[1.0, 1e-4, 1.0]).verdict == answer.FAILS
    assert ask(max_offsets=[0.005]).status == answer.BAD_REQUEST
    assert ask(axes=Quaternion(w=0.0)).status == answer.MALFORMED_POSE


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"delay": -0.5}, "max_depth_gap"),
        ({"noisy": False}, "frozen"),
        ({"frame_id": "other"}, "another frame"),
    ],
)
def test_late_frozen_or_misplaced_depth_is_named_and_not_used(node, easy_depth_frame, options, cause):
    guarantee = show(node, easy_depth_frame, easy_depth_frame.depth, **options).guarantee
    assert (guarantee.in_force, guarantee.used_depth) == (True, False)
    assert cause in guarantee.depth_fault


def test_depth_with_another_view_is_registered_by_its_camera_info(node, easy_depth_frame):
    frame, sensor = easy_depth_frame, Camera([[400, 0, 250], [0, 400, 200], [0, 0, 1]], 512, 400)
    node.depth_infos.publish(camera_message(sensor, Header(frame_id="optical")))
    assert show(node, frame, registered(frame.depth, frame.camera, None, sensor)).guarantee.used_depth
