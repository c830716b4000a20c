"""What must never get an answer in force: old pictures, parts that have no set, and sets that say nothing."""

import json
import shutil
import time
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseArray, PoseWithCovarianceStamped, Vector3
from hard_scenes import crowds, with_noise
from ros_graph import Graph
from rosgraph_msgs.msg import Clock
from visualization_msgs.msg import MarkerArray

from purse_ros.bundle import DEMO_BUNDLE
from purse_ros.conformal.calibration import Calibration
from purse_ros.ros.messages import camera_message, image_message
from purse_ros.ros.parameters import check_file
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach

Status = CheckMembership.Response
FAR_WALL = {"normals": [Vector3(z=-1.0)], "offsets": [-50.0]}
RNG = np.random.default_rng(0)


def ask(graph, kind=CheckClearance, name="check_clearance", **fields):
    return graph.ask(
        kind, name, object_name="tugboat", **(FAR_WALL if kind is CheckClearance else {}) | fields
    )


def is_good(answer):
    return (answer.status, answer.verdict, answer.guarantee.in_force) == (Status.OK, answer.HOLDS, True)


def show_noisy(graph, frame):
    return graph.show(
        frame.rgb, frame.camera, lambda rgb, camera: graph.publish(with_noise(rgb, RNG), camera)
    )


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A node whose calibration is marked as made on real frames."""
    graph = Graph(tmp_path_factory.mktemp("real"))
    bundle = shutil.copytree(DEMO_BUNDLE, graph.folder / "bundle")
    replace(Calibration.load(bundle, None), simulated=False).save(bundle)
    try:
        graph.start("purse_node", bundle=bundle, precision="int8")
        graph.connect_camera()
        yield graph
    finally:
        graph.close()


def test_a_driver_that_cycles_its_old_buffers_promises_nothing(real, easy_frame):
    buffers = [with_noise(easy_frame.rgb, RNG) for _ in range(3)]
    purses = [real.show(rgb, easy_frame.camera).purses[0] for rgb in 2 * buffers]
    assert all("frozen" in purse.guarantee.reason for purse in purses[3:])
    assert show_noisy(real, easy_frame).purses[0].guarantee.in_force


@pytest.mark.parametrize(
    ("offset", "cause"), [(-30, "before it arrived"), (30, "after it arrived"), (None, "stamp is zero")]
)
def test_a_frame_stamped_by_another_clock_promises_nothing(real, easy_frame, monkeypatch, offset, cause):
    with monkeypatch.context() as patch:
        patch.setattr(
            real, "stamps", (0 if offset is None else time.time_ns() + offset * 10**9 for _ in count())
        )
        result = show_noisy(real, easy_frame)
    assert not result.purses[0].guarantee.in_force
    for answer in (ask(real), ask(real, header=result.header)):
        assert (answer.status, answer.verdict, cause in answer.message) == (Status.STALE, 0, True)
    assert cause in real.diagnostic("camera", lambda level, *_: level == 2)[1]
    assert show_noisy(real, easy_frame).purses[0].guarantee.in_force
    assert is_good(ask(real))


def test_a_frozen_picture_under_new_stamps_promises_nothing_unless_it_is_simulated(real, running, easy_frame):
    for graph in (real, running):
        for _ in range(2):
            graph.show(easy_frame.rgb, easy_frame.camera)
    assert "frozen" in real.received[-1].purses[0].guarantee.reason
    assert "frozen" in ask(real).message
    assert is_good(ask(running))
    show_noisy(real, easy_frame)
    assert is_good(ask(real))


def test_a_picture_that_is_sent_on_under_one_stamp_goes_stale(real, easy_frame):
    header, rgb = real.header(), with_noise(easy_frame.rgb, RNG)

    def publish(rgb, camera):
        real.infos.publish(camera_message(camera, header))
        real.images.publish(image_message(rgb, header))
        return header

    assert real.show(rgb, easy_frame.camera, publish).purses[0].guarantee.in_force
    time.sleep(2.1)
    publish(rgb, easy_frame.camera)
    real.wait(lambda: not real.received[-1].purses[0].guarantee.in_force)
    assert ask(real).status == ask(real, header=header).status == Status.STALE


def test_simulated_time_needs_its_clock_and_may_stand_still_or_loop(graph, easy_frame):
    graph.start("purse_node", bundle="demo", simulated="true", use_sim_time="true")
    graph.connect_camera()
    graph.stamps, now = count(10**9), [1]
    assert "/clock is silent" in graph.show(easy_frame.rgb, easy_frame.camera).purses[0].guarantee.reason
    assert ask(graph).status == Status.STALE

    clock = graph.node.create_publisher(Clock, "/clock", 1)
    timer = graph.node.create_timer(0.05, lambda: clock.publish(Clock(clock=Time(sec=now[0]))))
    graph.wait(lambda: graph.show(easy_frame.rgb, easy_frame.camera) and is_good(ask(graph)))
    now[0] = 100
    graph.wait(lambda: "s old" in ask(graph).message)
    graph.stamps = count(100 * 10**9)
    late = graph.show(easy_frame.rgb, easy_frame.camera)
    paused_until = time.monotonic() + 2.2
    graph.wait(lambda: time.monotonic() > paused_until)
    assert is_good(ask(graph))

    graph.stamps = count(99 * 10**9)  # The stamps go back, and then the clock does.
    graph.show(easy_frame.rgb, easy_frame.camera)
    assert ask(graph, header=late.header).status == Status.NO_FRAME
    now[0] = 1
    graph.wait(lambda: ask(graph).status == Status.NO_FRAME)

    graph.stamps = count(10**9)
    graph.wait(lambda: graph.show(easy_frame.rgb, easy_frame.camera) and is_good(ask(graph)))
    timer.cancel()
    graph.wait(lambda: "/clock is silent" in ask(graph).message)


def test_signs_of_a_part_with_no_set_withhold_every_answer_that_it_could_make_wrong(running, estimator):
    frames = list(islice(crowds(0), 20))
    unsure, sure = (
        next(frame for frame in frames if bool(estimator(frame.rgb, frame.camera)[0].unresolved) == wanted)
        for wanted in (True, False)
    )
    purses = running.show(unsure.rgb, unsure.camera).purses
    assert all(each.unresolved for each in purses)
    withheld = (
        ask(running),
        ask(running, GetReach, "get_reach", directions=[Vector3(z=1.0)]),
        ask(running, CheckMembership, "check_membership", poses=[Pose(position=Point(z=9.0))]),
    )
    assert [(each.status, list(each.instances)) for each in withheld] == [(Status.INCOMPLETE, [])] * 3
    assert (withheld[0].verdict, list(withheld[1].reaches), list(withheld[2].inside)) == (0, [], [])

    assert ask(running, normals=[Vector3(z=1.0)], offsets=[50.0]).verdict == CheckClearance.Response.FAILS
    assert list(ask(running, CheckMembership, "check_membership", poses=[purses[0].estimate]).inside) == [
        True
    ]
    grasp = ask(
        running, CheckTolerance, "check_tolerance", pose=purses[-1].estimate, max_angle=3.2, max_distance=1.0
    )
    assert (is_good(grasp), list(grasp.instances)) == (True, [len(purses) - 1])

    purses = running.show(sure.rgb, sure.camera).purses
    assert (is_good(answer := ask(running)), list(answer.instances)) == (True, list(range(len(purses))))


def test_a_set_too_wide_to_use_stays_off_the_standard_outputs(graph, bundle_copy, easy_frame):
    stored = Calibration.load(bundle_copy, None)
    replace(stored, distances={"tugboat": {"pose": stored.of("tugboat", "pose").times(100)}}).save(
        bundle_copy
    )
    graph.start("purse_node", bundle=bundle_copy, precision="int8")
    graph.connect_camera()
    poses = graph.listen(PoseWithCovarianceStamped, "purse_node/objects/tugboat/pose")
    samples, markers = (
        graph.listen(PoseArray, "purse_node/objects/tugboat/samples"),
        graph.listen(MarkerArray, "purse_node/markers"),
    )
    graph.wait(lambda: graph.show(easy_frame.rgb, easy_frame.camera) and min(len(samples), len(markers)) > 2)
    assert graph.received[-1].purses[0].bounds.rotation > np.pi / 2
    assert (poses, list(samples[-1].poses), len(markers[-1].markers)) == ([], [], 1)


def sections(tmp_path, **named):
    path = tmp_path / "parameters.yaml"
    path.write_text(
        json.dumps(
            {name.replace("ALL", "/**"): {"ros__parameters": values} for name, values in named.items()}
        )
    )
    return path


@pytest.mark.parametrize("others", [{}, {"ALL": {"use_sim_time": False}}])
def test_a_file_for_a_node_of_another_name_is_refused(tmp_path, others):
    with pytest.raises(ValueError, match="for /pose_estimator, but this node is /purse_node"):
        check_file(sections(tmp_path, pose_estimator={"epsilon": 0.01}, **others), "/purse_node")


def test_a_robots_shared_file_is_accepted(tmp_path):
    others = {"camera": {"device": "/dev/video0"}, "planner": {"epsilon": 3, "range": 1, "goal_bias": 0.1}}
    assert check_file(sections(tmp_path, **others), "/purse_node") == []
    assert check_file(sections(tmp_path, left={"epsilon": 0.1}, right={"epsilon": 0.2}), "/left") == []
    (warning,) = check_file(sections(tmp_path, ALL={"bundle": "demo"}, left={"epsilon": 0.2}), "/right")
    assert "no effect" in warning


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("pose_estimator:", "this node is"),
        ("/**:\n  ros__parameters:\n    samples: 5\n/**/purse_node:", "-p epsilon:=0.2 loses"),
    ],
)
def test_a_setting_that_would_be_ignored_stops_the_start(graph, tmp_path, content, cause):
    (path := tmp_path / "file.yaml").write_text(f"{content}\n  ros__parameters:\n    epsilon: 0.01\n")
    node = graph.start("purse_node", "--ros-args", "--params-file", path, "--", bundle="demo", epsilon=0.2)
    assert (node.wait(60), cause in graph.log) == (1, True)
