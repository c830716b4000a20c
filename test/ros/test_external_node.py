"""The node on another estimator's poses."""

import time

import numpy as np
import pytest
from external_source import given_poses
from geometry_msgs.msg import PoseStamped, Quaternion
from hard_scenes import with_noise
from ros_graph import Graph

from purse_ros.ros.messages import pose_message, read_purse
from purse_ros.srv import CheckTolerance

RNG, Status = np.random.default_rng(0), CheckTolerance.Response


def start(graph, bundle, **parameters):
    graph.start("purse_node", bundle=bundle, simulated="true", poses="output", **parameters)
    graph.connect_camera()
    graph.poses = graph.node.create_publisher(PoseStamped, "output", 10)
    graph.wait(graph.poses.get_subscription_count)


@pytest.fixture(scope="module")
def node(external_bundle, tmp_path_factory):
    graph = Graph(tmp_path_factory.mktemp("external"))
    try:
        start(graph, external_bundle, source_name="mine", max_age=3.0)
        yield graph
    finally:
        graph.close()


def answered(graph, frame, pose, meanwhile=lambda: None):
    """The node's sets for one image, whose pose the source gives after `meanwhile`."""

    def publish(rgb, camera):
        header = graph.publish(with_noise(rgb, RNG), camera)
        meanwhile()
        graph.poses.publish(PoseStamped(header=header, pose=pose_message(pose)))
        return header

    return graph.show(frame.rgb, frame.camera, publish)


def ask(graph, pose):
    limits = {"max_angle": 0.5, "max_distance": 0.1}
    return graph.ask(
        CheckTolerance, "check_tolerance", object_name="tugboat", pose=pose_message(pose), **limits
    )


def test_a_pose_that_comes_a_second_late_is_paired_with_its_own_image(node, easy_frame, frames):
    def other_images():
        for frame in [each for each in frames if each is not easy_frame][:10]:
            time.sleep(0.1)
            node.publish(frame.rgb, frame.camera)

    truth = easy_frame.poses_of(1)
    (purse,) = answered(node, easy_frame, given_poses([easy_frame], 3)[0].at(0), other_images).purses
    assert purse.guarantee.in_force
    assert purse.confidence > 0.9
    assert read_purse(purse).contains(*truth)[0]
    answer = ask(node, truth.at(0))
    assert (answer.verdict, answer.guarantee.in_force) == (answer.HOLDS, True)


def test_a_pose_whose_stamp_is_no_images_gets_no_promise(node, easy_frame):
    def publish(rgb, camera):
        node.publish(with_noise(rgb, RNG), camera)
        time.sleep(0.02)
        header = node.header()
        node.poses.publish(PoseStamped(header=header, pose=pose_message(easy_frame.poses_of(1).at(0))))
        return header

    (purse,) = node.show(easy_frame.rgb, easy_frame.camera, publish).purses
    assert np.isnan(purse.confidence)
    assert 6 < np.degrees(purse.bounds.rotation) < 7
    assert not purse.guarantee.in_force
    assert "has the poses' stamp" in purse.guarantee.reason
    assert ask(node, easy_frame.poses_of(1).at(0)).status == Status.STALE
    assert "one radius" in node.diagnostic("poses", lambda level, *_: level == 1)[1]


def test_an_instance_in_a_second_message_of_the_same_stamp_is_not_lost(node, easy_frame):
    truth = easy_frame.poses_of(1).at(0)
    header = node.publish(with_noise(easy_frame.rgb, RNG), easy_frame.camera)
    for pose in (truth.shifted(np.array([0.3, 0, 0])), truth):
        node.poses.publish(PoseStamped(header=header, pose=pose_message(pose)))
        time.sleep(0.4)
    node.wait(lambda: (answer := ask(node, truth)).verdict == answer.HOLDS, 2)


def test_bad_poses_and_then_silence_have_their_own_statuses(node, easy_frame):
    truth = easy_frame.poses_of(1).at(0)
    in_millimetres, unturned = (
        pose_message(truth._replace(translation=1000 * truth.translation)),
        pose_message(truth),
    )
    unturned.orientation = Quaternion(w=0.0)

    def says(pose, cause):
        node.poses.publish(PoseStamped(header=node.publish(easy_frame.rgb, easy_frame.camera), pose=pose))
        time.sleep(0.1)
        answer = ask(node, truth)
        return answer.status == Status.BAD_SOURCE and cause in answer.message

    node.wait(lambda: says(in_millimetres, "millimetres"), 30)
    node.wait(lambda: says(unturned, "quaternion"), 30)
    node.wait(lambda: ask(node, truth).status == Status.SILENT_SOURCE, 30)


def test_another_topic_is_another_source(graph, external_bundle, easy_frame):
    start(graph, external_bundle)
    (purse,) = answered(graph, easy_frame, easy_frame.poses_of(1).at(0)).purses
    assert not purse.guarantee.in_force
    assert f"from {graph.namespace}/output" in purse.guarantee.reason
