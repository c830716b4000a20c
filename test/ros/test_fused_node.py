"""Ids and fused sets, from the node as its own process."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from purse_ros.geometry import Pose
from purse_ros.msg import Purse, PurseArray
from purse_ros.ros.messages import pose_message, read_purse
from purse_ros.ros.transforms import HAS_TF
from purse_ros.srv import CheckMembership, CheckTolerance
from purse_ros.training.simulator import Simulator
from purse_ros.training.workcell import Workcell


def pose_sender(graph, source):
    """Sends the camera's pose under an image's header."""
    if source == "topic":
        publisher = graph.node.create_publisher(PoseStamped, "wrist", 10)
        graph.wait(publisher.get_subscription_count)
        return lambda image, pose: publisher.publish(
            PoseStamped(header=Header(stamp=image.stamp, frame_id="base"), pose=pose_message(pose))
        )
    from purse_ros.ros.transforms import TransformStamped, _message, tf2_ros

    broadcaster = tf2_ros.TransformBroadcaster(graph.node)
    graph.wait(lambda: broadcaster.pub_tf.get_subscription_count())
    return lambda image, pose: broadcaster.sendTransform(
        TransformStamped(
            header=Header(stamp=image.stamp, frame_id="base"),
            child_frame_id=image.frame_id,
            transform=_message(pose),
        )
    )


@pytest.mark.parametrize(
    "source", ["topic", pytest.param("tf", marks=pytest.mark.skipif(not HAS_TF, reason="tf2_ros is absent"))]
)
def test_a_wrist_cameras_views_are_fused_until_the_part_moves(graph, estimator, source):
    topic = {"camera_pose": "wrist"} if source == "topic" else {}
    graph.start("purse_node", bundle="demo", simulated="true", max_age=60.0, fixed_frame="base", **topic)
    cell = Workcell(Simulator({1: estimator.bundle.objects[0].mesh}), 4, 3.5)
    graph.connect_camera()
    fused, send = graph.listen(PurseArray, "purse_node/fused"), pose_sender(graph, source)

    def look(azimuth, has_pose=True):
        frame = cell.look(*np.radians([azimuth, 35]))
        camera = Pose.from_matrix(frame.camera_pose)

        def publish(*picture):  # The pose comes after the picture, as an arm's may.
            header = graph.publish(*picture)
            if has_pose:
                send(header, camera)
            return header

        own = graph.show(frame.rgb, frame.camera, publish)
        graph.wait(lambda: fused and fused[-1].header.stamp == own.header.stamp)
        return own.purses[0], fused[-1].header, fused[-1].purses[0], camera @ frame.poses_of(1)

    def grasp(purse, **fields):
        limits = {"max_angle": 1.0, "max_distance": 1.1 * purse.bounds.center_translation}
        about = {"object_name": "tugboat", "fused": True, "pose": purse.estimate, "point": purse.center}
        return graph.ask(CheckTolerance, "check_tolerance", **about, **limits, **fields)

    (own, _, first, _), (_, header, second, truth) = look(0), look(110)
    assert (header.frame_id, second.views, second.guarantee.in_force) == ("base", 2, True)
    assert own.id == first.id == second.id > 0
    assert first.next_view.z >= 0.5
    about = {"object_name": "tugboat", "fused": True, "poses": [pose_message(truth.at(0))]}
    answer = graph.ask(CheckMembership, "check_membership", **about)
    assert (list(answer.inside), list(answer.ids), answer.header) == ([True], [own.id], header)
    assert answer.margins == pytest.approx(read_purse(second).margins(*truth))
    assert grasp(second, id=own.id).verdict == CheckTolerance.Response.HOLDS
    assert grasp(second, id=own.id + 1).status == answer.NOT_DETECTED

    cell.push(np.array([2 * second.bounds.center_translation, 0, 0]))
    assert "moved" in look(110)[2].guarantee.reason
    assert grasp(second).verdict == CheckTolerance.Response.FAILS
    assert not grasp(second, header=header).guarantee.in_force

    look(110)
    assert graph.ask(Trigger, "forget_views").success
    assert look(0)[2].views == 1

    own, _, lost, _ = look(0, has_pose=False)
    assert (own.status, own.id, lost.status) == (Purse.OK, first.id, Purse.FAILED)
    assert grasp(second).status == answer.WRONG_FRAME_ID


def test_an_earlier_fused_set_is_void_once_the_part_is_touched_or_out_of_sight(graph, estimator):
    graph.start(
        "purse_node", bundle="demo", simulated="true", max_age=60.0, fixed_frame="base", camera_pose="wrist"
    )
    cell = Workcell(Simulator({1: estimator.bundle.objects[0].mesh}), 4, 3.5)
    graph.connect_camera()
    fused, send = graph.listen(PurseArray, "purse_node/fused"), pose_sender(graph, "topic")

    def look(has_pose=True):
        frame = cell.look(0, np.radians(35))

        def publish(*picture):
            header = graph.publish(*picture)
            if has_pose:
                send(header, Pose.from_matrix(frame.camera_pose))
            return header

        stamp = graph.show(frame.rgb, frame.camera, publish).header.stamp
        graph.wait(lambda: fused and fused[-1].header.stamp == stamp)
        return fused[-1]

    def in_force():
        return graph.wait(lambda: any(each.guarantee.in_force for each in look().purses) and fused[-1])

    def promise(sets):
        about = {"object_name": "tugboat", "fused": True, "header": sets.header}
        answer = graph.ask(CheckMembership, "check_membership", **about, poses=[sets.purses[0].estimate])
        assert answer.status == answer.OK
        return answer.guarantee

    before = in_force()
    graph.ask(Trigger, "forget_views")
    assert "forget_views" in promise(before).reason
    after = in_force()
    assert not promise(before).in_force

    look(has_pose=False)
    assert "no pose" in promise(after).reason
    in_force()
    assert promise(after).in_force

    cell.push(np.array([0, 5.0, 0]))
    assert not look().purses
    assert "does not show" in promise(after).reason


def test_an_arm_whose_pose_is_stuck_is_warned_of(graph, estimator):
    graph.start(
        "purse_node", bundle="demo", simulated="true", max_age=60.0, fixed_frame="base", camera_pose="wrist"
    )
    cell = Workcell(Simulator({1: estimator.bundle.objects[0].mesh}), 4, 3.5)
    frames = [cell.look(*np.radians([azimuth, 35])) for azimuth in (0, 110)]
    graph.connect_camera()
    send = pose_sender(graph, "topic")

    def publish(*picture):
        send(header := graph.publish(*picture), Pose.from_matrix(frames[0].camera_pose))
        return header

    graph.wait(
        lambda: [graph.show(each.rgb, each.camera, publish) for each in frames] and "hand-eye" in graph.log,
        60,
    )
    graph.diagnostic("fusion", lambda level, message, values: int(values["views that disagreed"]) > 0)
