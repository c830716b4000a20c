"""Which envelopes a planning scene holds. The tests with a node need MoveIt's own message."""

import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from envelope_audit import protrusion
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from purse_ros.geometry import Camera, Pose
from purse_ros.geometry.envelope import Envelope
from purse_ros.msg import PurseArray
from purse_ros.ros.messages import pose_message, read_poses, read_samples, read_vectors
from purse_ros.ros.obstacles import Obstacles


class Scene:
    """What `Obstacles` has added and not removed: each instance's stamp, in seconds."""

    def __init__(self):
        self.stamps, self.oldest = {}, 0
        self.obstacles = Obstacles(
            lambda header, each: self.stamps.update({each.id: header.stamp.sec}),
            lambda each: self.stamps.pop(each.id),
            lambda stamp: stamp >= self.oldest * 10**9,
        )

    def see(self, second, *estimates, **options):
        self.obstacles.update(Header(stamp=Time(sec=second)), estimates, **options)
        return self.stamps


@pytest.fixture(scope="module")
def parts(estimator, easy_frame):
    (estimate,) = estimator(easy_frame.rgb, easy_frame.camera)
    return [replace(estimate, id=number) for number in range(12)]


def test_a_hidden_part_keeps_its_envelope_until_that_is_stale(parts):
    scene = Scene()
    assert scene.see(1, parts[1], parts[2]) == {1: 1, 2: 1}
    assert scene.see(2, parts[1]) == {1: 2, 2: 1}
    assert scene.see(3, parts[1], replace(parts[2], pose=None, bounds=None)) == {1: 3, 2: 1}
    scene.oldest = 2
    scene.obstacles.sweep()
    assert scene.stamps == {1: 3}
    assert scene.see(1, parts[2]) == {1: 3}


def test_a_void_set_is_removed_at_once_and_never_added(parts):
    scene = Scene()
    void = [replace(each, guarantee=each.guarantee.voided("it is dark")) for each in parts]
    scene.see(1, parts[1], parts[2])
    assert scene.see(2, void[1], parts[2], void[3]) == {2: 2}
    assert scene.see(3, parts[1]) == {1: 3, 2: 2}


def test_with_no_subscriber_no_envelope_is_computed(parts):
    part = replace(parts[1])
    assert Scene().see(1, part, adds=False) == {}
    assert "envelope" not in vars(part)


def test_removals_never_overflow_moveits_queue_of_ten(parts):
    scene = Scene()
    scene.see(1, *parts)
    scene.obstacles.void()
    counts = [len(scene.stamps)]
    while scene.obstacles:
        scene.obstacles.sweep()
        counts.append(len(scene.stamps))
    assert counts == [12, 7, 2, 0]


def start(graph, **parameters):
    """The node's process, and the list that its collision objects go into."""
    kind = pytest.importorskip("moveit_msgs.msg", reason="moveit_msgs is not installed").CollisionObject
    process = graph.start("purse_node", bundle="demo", simulated="true", **parameters)
    graph.connect_camera()
    return process, graph.listen(kind, "purse_node/collision_objects")


def added(graph, objects, frame, publish=None):
    """The frame's sets and its collision object. Discovery, or a slow machine, may take some tries."""

    def attempt():
        result, due = graph.show(frame.rgb, frame.camera, publish), time.monotonic() + 2

        def found():
            return next(
                ((result, each) for each in objects if each.header.stamp == result.header.stamp), None
            )

        graph.wait(lambda: found() or time.monotonic() > due)
        return found()

    return graph.wait(attempt)


def assert_removed(graph, objects, message):
    graph.wait(lambda: objects[-1].operation == message.REMOVE, 60)
    assert objects[-1].id == message.id


def assert_holds(message, purse):
    (mesh,), pose = message.meshes, read_poses(message.mesh_poses).at(0)
    envelope = Envelope(
        pose.apply(read_vectors(mesh.vertices)), np.array([each.vertex_indices for each in mesh.triangles])
    )
    members = Pose.stack([read_samples(purse), read_poses([purse.bounds.translation_witness])])
    assert (message.operation, message.mesh_poses) == (message.ADD, [purse.estimate])
    assert envelope.volume > 0
    assert -0.005 < protrusion(envelope, np.reshape(purse.hull, (-1, 3)), members) < 0


def test_an_envelope_is_removed_when_it_is_void_or_stale_or_the_node_stops(graph, easy_frame):
    process, objects = start(graph, max_age=5.0)
    result, message = added(graph, objects, easy_frame)
    (purse,) = result.purses
    assert (message.header, message.id) == (
        result.header,
        f"{graph.namespace[1:]}.purse_node.tugboat_{purse.id}",
    )
    assert_holds(message, purse)
    assert_removed(graph, objects, message)  # The camera has stopped.

    message = added(graph, objects, easy_frame)[1]
    known = easy_frame.camera
    other = Camera(np.diag([1.1, 1.1, 1]) @ known.matrix, known.width, known.height)
    # The first picture may overtake its camera info.
    graph.wait(lambda: "calibrated camera" in graph.show(easy_frame.rgb, other).purses[0].guarantee.reason)
    assert_removed(graph, objects, message)

    message = added(graph, objects, easy_frame)[1]
    graph.ask(ChangeState, "change_state", transition=Transition(id=Transition.TRANSITION_DEACTIVATE))
    assert_removed(graph, objects, message)
    graph.ask(ChangeState, "change_state", transition=Transition(id=Transition.TRANSITION_ACTIVATE))

    message = added(graph, objects, easy_frame)[1]
    process.send_signal(signal.SIGTERM)
    assert_removed(graph, objects, message)
    assert process.wait(60) == 0


def test_a_wrist_cameras_envelope_is_the_fused_sets_in_the_fixed_frame(graph, easy_depth_frame):
    process, objects = start(graph, max_age=60.0, fixed_frame="base", camera_pose="wrist")
    wrist = graph.node.create_publisher(PoseStamped, "wrist", 10)
    fused, markers = (
        graph.listen(PurseArray, "purse_node/fused"),
        graph.listen(MarkerArray, "purse_node/markers"),
    )

    def publish(*picture):
        header, pose = graph.publish(*picture), pose_message(Pose.from_matrix(easy_depth_frame.camera_pose))
        wrist.publish(PoseStamped(header=Header(stamp=header.stamp, frame_id="base"), pose=pose))
        return header

    added(graph, objects, easy_depth_frame, publish)
    message = added(graph, objects, easy_depth_frame, publish)[1]
    graph.wait(
        lambda: fused and markers and fused[-1].header == markers[-1].markers[0].header == message.header
    )
    assert message.header.frame_id == "base"
    assert_holds(message, fused[-1].purses[0])
    graph.stop(process)
    assert_removed(graph, objects, message)


def test_forgetting_the_views_removes_their_envelopes(graph, easy_depth_frame):
    _, objects = start(graph, max_age=600.0, fixed_frame="base", camera_pose="wrist")
    wrist = graph.node.create_publisher(PoseStamped, "wrist", 10)

    def publish(*picture):
        header, pose = graph.publish(*picture), pose_message(Pose.from_matrix(easy_depth_frame.camera_pose))
        wrist.publish(PoseStamped(header=Header(stamp=header.stamp, frame_id="base"), pose=pose))
        return header

    message = added(graph, objects, easy_depth_frame, publish)[1]
    graph.ask(Trigger, "forget_views")
    assert_removed(graph, objects, message)
    assert added(graph, objects, easy_depth_frame, publish)[1].operation == message.ADD
