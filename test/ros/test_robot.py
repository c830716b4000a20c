"""What a robot does to the node: managing it, changing its camera, turning time back and breaking the promise."""

import itertools

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseArray, TransformStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from ros_graph import Graph
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.geometry import Camera
from purse_ros.msg import Purse
from purse_ros.ros.messages import camera_message, image_message, read_purse
from purse_ros.srv import CheckMembership

Status = CheckMembership.Response

# The node, but for a network that runs out of memory on a white frame, and holds a grey one until the next is read.
FRAIL_NODE = """
import threading
import torch
from purse_ros.perception.pipeline import Pipeline
from purse_ros.ros.node import main

overtaken = threading.Event()

def predict(self, observation, predict=Pipeline.__call__):
    rgb = observation.rgb
    if rgb.min() == 255:
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")
    if (rgb == 77).all():
        overtaken.clear()
        print("holding a frame", flush=True)
        assert overtaken.wait(60)
    found = list(predict(self, observation))
    overtaken.set()
    return found

Pipeline.__call__ = predict
raise SystemExit(main())
"""


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    graph = Graph(tmp_path_factory.mktemp("robot"))
    try:
        (script := graph.folder / "frail_node.py").write_text(FRAIL_NODE)
        node = graph.start("python", script, autostart="false", simulated="true", max_age=60.0)
        yield graph
        graph.stop(node)
    finally:
        graph.close()


@pytest.fixture
def robot(process):
    """One process for all tests, which each find it unconfigured."""
    assert set_parameters(process, bundle="demo", epsilon=0.1, rectification="auto") == ["", "", ""]
    process.images = process.infos = None
    yield process
    change(process, "deactivate")
    change(process, "cleanup")
    for publisher in filter(None, (process.images, process.infos)):
        process.node.destroy_publisher(publisher)


def change(graph, label="", **fields):
    return graph.ask(ChangeState, "change_state", transition=Transition(label=label, **fields)).success


def set_parameters(graph, **values):
    """The reason for each refusal."""
    parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
    return [
        result.reason for result in graph.ask(SetParameters, "set_parameters", parameters=parameters).results
    ]


def activate(graph, connect=True):
    assert change(graph, "configure"), graph.log
    assert change(graph, "activate"), graph.log
    if connect:
        graph.connect_camera()


def membership(graph, **fields):
    return graph.ask(CheckMembership, "check_membership", object_name="tugboat", poses=[Pose()], **fields)


def test_the_lifecycle_survives_mistakes_and_an_inactive_node_gives_no_old_answer(robot, easy_frame):
    assert not change(robot, id=Transition.TRANSITION_ACTIVATE)
    assert set_parameters(robot, bundle="nowhere") == [""]
    assert not change(robot, "configure")
    assert "nowhere/manifest.json" in robot.diagnostic("lifecycle", lambda level, *_: level == 2)[1]
    assert set_parameters(robot, bundle="demo") == [""]
    activate(robot)
    assert robot.ask(GetState, "get_state").current_state.label == "active"
    seen = robot.show(easy_frame.rgb, easy_frame.camera)
    assert change(robot, "deactivate")
    assert membership(robot).status == Status.INACTIVE
    robot.wait(lambda: not robot.images.get_subscription_count())
    assert change(robot, "activate")
    assert membership(robot, header=seen.header).status == Status.NO_FRAME
    assert robot.show(easy_frame.rgb, easy_frame.camera).purses


def test_epsilon_changes_while_it_runs_and_what_cannot_is_refused(robot, easy_frame):
    activate(robot)
    (before,) = robot.show(easy_frame.rgb, easy_frame.camera).purses
    assert set_parameters(robot, epsilon=0.02) == [""]
    for values, cause in [
        ({"epsilon": 0.001}, "needs 999"),
        ({"epsilon": 1.5}, "range"),
        ({"epsilon": np.nan}, "nan"),
        ({"epsilon": "low"}, "type"),
        ({"samples": 5}, "Clean the node up"),
    ]:
        assert cause in set_parameters(robot, **values)[0]
    (after,) = robot.show(easy_frame.rgb, easy_frame.camera).purses
    assert (before.guarantee.coverage, after.guarantee.coverage) == (0.9, 0.98)
    assert after.cut_angle > before.cut_angle


def test_running_out_of_memory_is_a_status_and_an_error_until_a_frame_succeeds(robot, easy_frame):
    activate(robot)
    robot.show(easy_frame.rgb, easy_frame.camera)
    (purse,) = robot.show(np.full_like(easy_frame.rgb, 255), easy_frame.camera).purses
    assert (purse.status, purse.guarantee.in_force, purse.bounds.translation) == (Purse.FAILED, False, np.inf)
    with pytest.raises(ValueError, match="out of memory"):
        read_purse(purse)
    answer = membership(robot)
    assert (answer.status, list(answer.inside)) == (Status.FAILED, [])
    assert "out of memory" in robot.diagnostic("inference", lambda level, *_: level == 2)[1]
    assert robot.show(easy_frame.rgb, easy_frame.camera).purses[0].status == Purse.OK
    assert membership(robot).status == Status.OK


def test_a_frame_that_overtakes_another_is_still_published_after_it(robot, easy_frame):
    assert set_parameters(robot, threads=2) == [""]
    activate(robot)
    robot.show(easy_frame.rgb, easy_frame.camera)
    slow = robot.publish(np.full_like(easy_frame.rgb, 77), easy_frame.camera)
    robot.wait(lambda: "holding a frame" in robot.log)
    quick = robot.publish(easy_frame.rgb, easy_frame.camera)
    robot.wait(lambda: quick in [each.header for each in robot.received])
    assert [(each.header, len(each.purses)) for each in robot.received[-2:]] == [(slow, 0), (quick, 1)]


def test_jpeg_frames_meet_camera_info_that_was_latched_once_with_no_stamp(robot, easy_frame, estimator):
    def publish(rgb, _):
        data = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 98])[1].tobytes()
        robot.images.publish(CompressedImage(header=(header := robot.header()), format="jpeg", data=data))
        return header

    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    robot.infos = robot.node.create_publisher(CameraInfo, "camera_info", latched)
    robot.infos.publish(camera_message(easy_frame.camera, Header()))
    robot.images = robot.node.create_publisher(CompressedImage, "image", 1)
    activate(robot, connect=False)
    (purse,) = robot.show(easy_frame.rgb, None, publish).purses
    (local,) = estimator(easy_frame.rgb, easy_frame.camera)
    assert purse.estimate.position.z == pytest.approx(local.translation[2], rel=0.03)

    robot.infos.publish(CameraInfo(width=640, height=480))
    robot.wait(lambda: publish(easy_frame.rgb, None) and "K is all zero" in robot.log)
    header = publish(easy_frame.rgb, None)
    robot.wait(lambda: membership(robot, header=header).status == Status.BAD_FRAME)
    assert "K is all zero" in membership(robot, header=header).message


def test_a_second_stereo_camera_gives_poses_in_the_headers_frame(robot, easy_frame):
    assert set_parameters(robot, rectification="rectified") == [""]
    activate(robot)
    (first,) = robot.show(easy_frame.rgb, easy_frame.camera).purses
    beside = Camera(easy_frame.camera.matrix, 640, 480, position=(0.1, 0, 0))
    robot.wait(lambda: not robot.show(easy_frame.rgb, beside).purses[0].guarantee.in_force)
    (second,) = robot.received[-1].purses
    assert second.estimate.position.x == pytest.approx(first.estimate.position.x + 0.1)
    assert "in the rectified images" in robot.log


def test_labels_that_come_early_or_late_grow_the_sets_once_each(robot, easy_frame):
    activate(robot)
    truths = robot.node.create_publisher(PoseArray, "purse_node/objects/tugboat/truth", 10)
    robot.wait(truths.get_subscription_count)
    first, far = robot.show(easy_frame.rgb, easy_frame.camera), [Pose(position=Point(z=9.0))]
    truths.publish(PoseArray(header=Header(stamp=Time(sec=2**31 - 1)), poses=far))  # by another clock
    assert "none has been used" in robot.diagnostic("labels", lambda level, *_: level == 1)[1]
    truths.publish(PoseArray(header=first.header, poses=far))
    truths.publish(PoseArray(header=first.header, poses=far))
    robot.diagnostic("labels", lambda _, __, values: values.get("tugboat: frames") == "1")
    early = robot.header()
    truths.publish(PoseArray(header=early, poses=far))
    robot.stamps = itertools.chain([nanoseconds(early.stamp)], robot.stamps)
    robot.show(easy_frame.rgb, easy_frame.camera)
    robot.diagnostic("labels", lambda _, __, values: values.get("tugboat: frames") == "2")
    (grown,) = robot.show(easy_frame.rgb, easy_frame.camera).purses
    assert grown.cut_angle / first.purses[0].cut_angle == pytest.approx(np.exp(2 * 0.2 * 0.9), rel=1e-3)


def test_a_label_waits_for_its_transform(robot, easy_frame):
    tf2_ros = pytest.importorskip("tf2_ros", reason="tf2_ros is not installed")
    activate(robot)
    truths = robot.node.create_publisher(PoseArray, "purse_node/objects/tugboat/truth", 10)
    broadcaster = tf2_ros.TransformBroadcaster(robot.node)
    robot.wait(lambda: truths.get_subscription_count() and broadcaster.pub_tf.get_subscription_count())
    result = robot.show(easy_frame.rgb, easy_frame.camera)
    header, pose = Header(stamp=result.header.stamp, frame_id="world"), result.purses[0].estimate
    camera = TransformStamped(header=header, child_frame_id="optical")
    camera.transform.translation.z = 2.0
    pose.position.z += 2
    truths.publish(PoseArray(header=header, poses=[pose]))
    robot.diagnostic("labels", lambda _, __, values: values["waiting"] == "1")
    broadcaster.sendTransform(camera)
    values = robot.diagnostic("labels", lambda _, __, values: values["waiting"] == "0")[2]
    assert values["tugboat: coverage"] == "1"


def test_after_a_drift_alarm_the_promise_is_void_until_it_is_reset(robot, frames, easy_frame):
    activate(robot)
    first = robot.show(easy_frame.rgb, easy_frame.camera)
    assert first.purses[0].guarantee.in_force
    shown = (
        purse
        for frame in frames
        for purse in robot.show(cv2.GaussianBlur(frame.rgb, (0, 0), 4), frame.camera).purses
    )
    assert "blurred" in next(shown).guarantee.reason
    assert "blurred" in robot.diagnostic("calibration", lambda level, *_: level == 1)[1]
    list(shown)
    assert "drift alarm" in membership(robot, header=first.header).guarantee.reason

    assert all(change(robot, step) for step in ("deactivate", "cleanup", "configure", "activate"))
    assert "drift alarm" in robot.show(easy_frame.rgb, easy_frame.camera).purses[0].guarantee.reason
    assert robot.diagnostic("drift")[0] == 2
    assert robot.ask(Trigger, "reset_drift").success
    assert robot.show(easy_frame.rgb, easy_frame.camera).purses[0].guarantee.in_force


def test_two_cameras_keep_apart_and_qos_yields_to_overrides(robot, graph, easy_frame):
    overrides = {
        f"qos_overrides.{graph.namespace}/image.subscription.reliability": "best_effort",
        f"qos_overrides.{graph.namespace}/purse_node/purses.publisher.durability": "transient_local",
    }
    node = graph.start("purse_node", bundle="demo", epsilon=0.3, **overrides)
    activate(robot)
    graph.connect_camera()
    assert robot.show(easy_frame.rgb, easy_frame.camera).purses[0].guarantee.epsilon == 0.1
    assert membership(graph).status == Status.NO_FRAME
    (subscriber,) = graph.wait(lambda: graph.node.get_subscriptions_info_by_topic(f"{graph.namespace}/image"))
    (publisher,) = graph.wait(
        lambda: graph.node.get_publishers_info_by_topic(f"{graph.namespace}/purse_node/purses")
    )
    assert subscriber.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
    assert publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
    assert "has no effect" not in graph.log
    graph.stop(node)


def test_full_hd_frames_all_arrive(robot):
    activate(robot)
    rgb, camera = np.zeros((1080, 1920, 3), np.uint8), Camera(np.diag([1000.0, 1000, 1]), 1920, 1080)
    robot.show(rgb, camera)
    before = int(robot.diagnostic("camera")[2]["received"])
    for _ in range(5):
        robot.publish(rgb, camera)
    robot.diagnostic("camera", lambda _, __, values: int(values["received"]) >= before + 5)


def test_missing_camera_info_is_named(robot, easy_frame):
    activate(robot)
    image = image_message(easy_frame.rgb, robot.header())
    timer = robot.node.create_timer(0.5, lambda: robot.images.publish(image))
    robot.diagnostic(
        "camera", lambda _, message, __: f"Nothing came on {robot.namespace}/camera_info" in message
    )
    robot.node.destroy_timer(timer)
    assert membership(robot).status == Status.NO_FRAME


def test_ctrl_c_during_start_up_is_quiet(graph):
    node = graph.start("purse_node", bundle="demo")
    graph.wait(lambda: graph.node.count_services(f"{graph.namespace}/purse_node/get_state"))
    graph.stop(node)
