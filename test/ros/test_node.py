"""The node as its own process, over real DDS."""

import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, Vector3
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from purse_ros.bundle import Bundle
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.scores import Terms
from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.geometry import Camera
from purse_ros.msg import Purse
from purse_ros.ros.messages import flat_poses, image_message, pose_message, read_poses, read_purse
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach

Status = CheckMembership.Response
FAR = Pose(position=Point(z=5.0))


def truth(frame):
    return pose_message((frame.labels[0].pose[:3, :3], frame.labels[0].pose[:3, 3]))


def membership(graph, poses=(FAR,), object_name="tugboat", **fields):
    return graph.ask(
        CheckMembership, "check_membership", object_name=object_name, poses=list(poses), **fields
    )


def test_the_service_and_the_message_give_the_librarys_verdicts(running, easy_frame, estimator):
    (purse,) = running.show(easy_frame.rgb, easy_frame.camera).purses
    assert (purse.status, purse.guarantee.in_force, purse.guarantee.coverage) == (Purse.OK, True, 0.9)
    poses = [truth(easy_frame), purse.estimate, FAR]
    answer = membership(running, poses)
    assert (answer.status, list(answer.inside)) == (Status.OK, [True, True, False])
    assert answer.guarantee == purse.guarantee
    np.testing.assert_allclose(answer.margins, read_purse(purse).margins(*read_poses(poses)), atol=1e-9)
    flat = membership(running, [], flat_poses=flat_poses(*read_poses(poses)))
    with pytest.raises(ValueError, match="orthonormal"):
        flat_poses(2 * np.eye(3)[None], np.zeros((1, 3)))
    np.testing.assert_allclose(flat.margins, answer.margins, atol=1e-9)
    assert list(membership(running, [], flat_poses=purse.samples).inside) == [True] * 100
    (local,) = estimator(easy_frame.rgb, easy_frame.camera)
    np.testing.assert_allclose(answer.margins, local.purse.margins(*read_poses(poses)), rtol=0.02, atol=0.02)


def test_a_query_is_answered_from_the_frame_that_it_names(running, easy_frame):
    seen = running.show(easy_frame.rgb, easy_frame.camera)
    blank = running.show(easy_frame.rgb * 0, easy_frame.camera)
    assert list(blank.purses) == []
    latest, earlier = membership(running), membership(running, [truth(easy_frame)], header=seen.header)
    assert (latest.status, latest.header, list(latest.inside)) == (Status.NOT_DETECTED, blank.header, [])
    assert (earlier.status, earlier.header, list(earlier.inside)) == (Status.OK, seen.header, [True])
    for _ in range(5):
        running.show(easy_frame.rgb * 0, easy_frame.camera)
    assert membership(running, header=seen.header).status == Status.STALE


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"object_name": "duck"}, Status.UNKNOWN_OBJECT),
        ({"poses": [FAR, Pose(orientation=Quaternion(w=0.0))]}, Status.MALFORMED_POSE),
        ({"poses": [Pose(position=Point(x=np.nan))]}, Status.MALFORMED_POSE),
        ({"header": Header(stamp=Time(sec=2**31 - 1))}, Status.NO_FRAME),
        ({"header": Header(frame_id="base_link")}, Status.WRONG_FRAME_ID),
        ({"poses": [FAR] * 10_001}, Status.BAD_REQUEST),
        ({"poses": [], "flat_poses": [0.0] * 7}, Status.MALFORMED_POSE),
        ({"poses": [], "flat_poses": [1.0] * 8}, Status.BAD_REQUEST),
        ({"poses": [], "flat_poses": [0.5] * 70_007}, Status.BAD_REQUEST),
        ({"flat_poses": [0.5] * 7}, Status.BAD_REQUEST),
    ],
)
def test_a_query_that_cannot_be_answered_says_why_and_gives_no_verdict(running, easy_frame, fields, status):
    running.show(easy_frame.rgb, easy_frame.camera)
    answer = membership(running, **fields)
    assert (answer.status, list(answer.inside), list(answer.margins)) == (status, [], [])
    assert answer.message


def test_a_tolerance_holds_past_the_bounds_and_fails_with_a_member_inside_them(running, easy_frame):
    (purse,) = running.show(easy_frame.rgb, easy_frame.camera).purses

    def ask(scale):
        limits = {
            "max_angle": scale * purse.bounds.rotation,
            "max_distance": scale * purse.bounds.translation,
        }
        return running.ask(
            CheckTolerance, "check_tolerance", object_name="tugboat", pose=purse.estimate, **limits
        )

    loose, tight, negative = ask(1.05), ask(0.8), ask(-1)
    assert (loose.verdict, tight.verdict) == (loose.HOLDS, tight.FAILS)
    assert np.isnan(loose.witness.position.x)
    assert list(membership(running, [tight.witness]).inside) == [True]
    assert (negative.status, negative.verdict) == (Status.BAD_REQUEST, 0)


def test_a_wall_is_clear_beyond_the_reach_and_not_before_it(running, easy_frame, estimator):
    running.show(easy_frame.rgb, easy_frame.camera)
    reach = running.ask(GetReach, "get_reach", object_name="tugboat", directions=[Vector3(z=1.0)])
    pose = easy_frame.labels[0].pose
    assert (
        (estimator.bundle.objects[0].surface @ pose[2, :3] + pose[2, 3]).max()
        < reach.attained[0]
        <= reach.reaches[0]
    )
    doubled = running.ask(GetReach, "get_reach", object_name="tugboat", directions=[Vector3(z=2.0)])
    assert doubled.status == Status.BAD_REQUEST
    assert list(membership(running, reach.witnesses).inside) == [True]
    for depth, verdict in ((reach.reaches[0] + 0.005, "HOLDS"), (reach.attained[0] - 0.01, "FAILS")):
        wall = {"normals": [Vector3(z=-1.0)], "offsets": [-depth]}
        answer = running.ask(CheckClearance, "check_clearance", object_name="tugboat", **wall)
        assert answer.verdict == getattr(answer, verdict)


def test_a_stamp_answers_for_a_picture_sent_twice_but_not_for_two_pictures(running, easy_frame):
    header = running.show(easy_frame.rgb, easy_frame.camera).header
    for rgb, status in ((easy_frame.rgb, Status.OK), (easy_frame.rgb[:, ::-1], Status.BAD_FRAME)):
        count = len(running.received)
        running.images.publish(image_message(rgb, header))
        running.wait(lambda count=count: running.received[count:])
        assert membership(running, header=header).status == status
    assert membership(running).status != Status.BAD_FRAME


def test_a_bad_frame_is_dropped_and_logged(running, easy_frame):
    running.show(easy_frame.rgb, easy_frame.camera)
    running.images.publish(Image(encoding="rgb8", width=640, height=480, step=1920, data=b"short"))
    running.wait(lambda: "Dropped a frame: 5 bytes" in running.log)
    assert running.show(easy_frame.rgb, easy_frame.camera).purses


def test_under_a_burst_old_frames_are_skipped_and_queries_still_answered(running, easy_frame):
    running.show(easy_frame.rgb, easy_frame.camera)
    before = len(running.received)
    headers = [running.publish(easy_frame.rgb, easy_frame.camera) for _ in range(40)]
    assert membership(running).status == Status.OK
    running.wait(lambda: running.received[-1].header == headers[-1])
    assert len(running.received) - before < 30


def test_an_empty_set_then_a_stale_one_from_a_best_effort_camera(graph, bundle_copy, easy_frame):
    calibration = Calibration.load(bundle_copy, Bundle.load(bundle_copy).fingerprint)
    replace(calibration, distances={"tugboat": {"ellipse": Terms(keypoints=np.full((20, 16), 1e-3))}}).save(
        bundle_copy
    )
    node = graph.start("purse_node", bundle=bundle_copy, score="ellipse", max_age=3)
    assert membership(graph).status == Status.NO_FRAME
    graph.connect_camera(qos_profile_sensor_data)
    # At half the size, since a busy machine can lose every best-effort frame of the full one.
    half = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]) @ easy_frame.camera.matrix
    result = graph.show(cv2.resize(easy_frame.rgb, (320, 240)), Camera(half, 320, 240))
    (purse,) = result.purses
    assert (purse.status, len(purse.samples), purse.bounds.translation) == (Purse.EMPTY, 0, np.inf)
    assert np.isnan(purse.estimate.orientation.w)
    assert not purse.guarantee.in_force
    assert membership(graph, header=result.header).status == Status.EMPTY
    time.sleep(3.1)
    assert membership(graph).status == membership(graph, header=result.header).status == Status.STALE
    complaint = graph.diagnostic("camera", lambda level, *_: level == 2)[1]
    assert complaint.startswith(f"Nothing came on {graph.namespace}/image in 5 s. It is best effort")
    graph.stop(node)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, "no bundle"),
        ({"bundle": "nowhere"}, "nowhere/manifest.json is missing"),
        ({"bundle": "demo", "epsilon": 0.001}, "needs 999"),
        ({"bundle": "demo", "epsilon": "high"}, "epsilon must be of type float"),
        ({"bundle": "demo", "epsilom": 0.01}, "Did you mean epsilon"),
        ({"bundle": "demo", "rectification": "stereo"}, "Choose one of auto, raw, rectified"),
    ],
)
def test_a_wrong_start_is_one_line(graph, parameters, cause):
    assert graph.start("purse_node", **parameters).wait(120) == 1
    (line,) = graph.log.splitlines()
    assert cause in line


def test_a_parameter_file_that_is_not_yaml_is_named_with_no_traceback(graph, tmp_path):
    (path := tmp_path / "tabs.yaml").write_text("/**:\n\tros__parameters:\n")
    assert graph.start("purse_node", "--ros-args", "--params-file", path, "--").wait(120) == 1
    assert "tabs.yaml" in graph.log
    assert "Traceback" not in graph.log


def test_a_parameter_file_that_misses_the_namespace_stops_the_start(graph, tmp_path):
    (path := tmp_path / "bare.yaml").write_text("purse_node:\n  ros__parameters:\n    epsilon: 0.01\n")
    assert graph.start("purse_node", "--ros-args", "--params-file", path, "--", bundle="demo").wait(120) == 1
    (line,) = graph.log.splitlines()
    assert f"for /purse_node, but this node is {graph.namespace}/purse_node" in line


def test_real_frames_from_replay_give_sets_that_hold_the_true_poses(graph, shared_data, lmo_bundle):
    ids = dict(
        zip(
            (1, 5, 6, 8, 9, 10, 11, 12),
            ["ape", "can", "cat", "driller", "duck", "eggbox", "glue", "holepuncher"],
            strict=True,
        )
    )
    truths = {}
    for number, name in ids.items():

        def keep(message, name=name):
            truths[name, nanoseconds(message.header.stamp)] = message.poses

        graph.node.create_subscription(PoseArray, f"truth/obj_{number}", keep, 100)
    graph.start("purse_node", bundle=lmo_bundle, max_age=600)
    while sum(len(result.purses) for result in graph.received) < 50:  # A slow machine skips frames.
        replay = graph.start("purse", "replay", shared_data / "lmo", "--split", "val", "--rate", "2")
        graph.wait(lambda replay=replay: replay.poll() == 0)
        assert "Published 30 frames" in graph.log
        assert graph.wait(lambda: graph.received)[-1].purses
    answers = [
        membership(graph, poses, purse.object_name, header=result.header)
        for result in list(graph.received)
        for purse in result.purses
        if (poses := truths.get((purse.object_name, nanoseconds(result.header.stamp))))
    ]
    assert len(answers) >= 40
    assert (
        np.mean([answer.guarantee.in_force or answer.status == Status.INCOMPLETE for answer in answers])
        > 0.95
    )
    assert np.mean([any(answer.inside) for answer in answers]) >= 0.8


def test_the_demo_ends_by_itself_with_a_picture_and_a_grasp_after_looking_again(tmp_path):
    command = [Path(sys.executable).with_name("purse"), "demo", "--frames", "8"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400, check=False)
    assert result.returncode == 0, result.stderr
    assert "running coverage" in result.stdout
    assert "[example_planner] tugboat within " in result.stderr
    looks = re.findall(r"(\d+) mm from (\d) view\(s\): (look again|grasp)", result.stderr)
    first, last = looks[0], next(each for each in looks if each[2] == "grasp")
    assert first[1:] == ("1", "look again")
    assert int(last[0]) < int(first[0])
    assert "grasped the tugboat" in result.stdout.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert (tmp_path / "purse_demo.png").stat().st_size > 50_000
