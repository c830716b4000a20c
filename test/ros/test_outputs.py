"""Standard messages, TF, diagnostics and labels, from the node as its own process."""

import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped, Quaternion, TransformStamped, Vector3
from rclpy.time import Time
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from purse_ros.frames import decode_image
from purse_ros.geometry.camera import project
from purse_ros.ros.messages import pose_message, read_poses, read_purse, read_samples, read_vectors
from purse_ros.srv import CheckClearance, CheckMembership, CheckTolerance, GetReach

Status = CheckMembership.Response


def heard(graph, frame, kind, topic):
    """A frame's set, and the topic's message for that frame."""
    messages = graph.listen(kind, f"purse_node/{topic}")
    graph.wait(lambda: graph.show(frame.rgb, frame.camera) and messages)
    result = graph.show(frame.rgb, frame.camera)
    graph.wait(
        lambda: (messages[-1].markers[0] if kind is MarkerArray else messages[-1]).header == result.header
    )
    return result.purses[0], messages[-1]


def test_the_samples_are_the_sets(running, easy_frame):
    purse, samples = heard(running, easy_frame, PoseArray, "objects/tugboat/samples")
    np.testing.assert_allclose(read_poses(samples.poses)[1], read_samples(purse)[1])


def test_the_covariance_is_that_of_the_sets_members_about_the_estimate(running, easy_frame):
    purse, stamped = heard(running, easy_frame, PoseWithCovarianceStamped, "objects/tugboat/pose")
    assert stamped.pose.pose == purse.estimate
    (rotation,), (translation,) = read_poses([purse.estimate])
    rotations, translations = read_purse(purse).sample(2000, np.random.default_rng(1))
    offsets = np.hstack(
        [translations - translation, Rotation.from_matrix(rotations @ rotation.T).as_rotvec()]
    )
    covariance, sizes = np.reshape(stamped.pose.covariance, (6, 6)), np.sqrt(np.square(offsets).mean(axis=0))
    error = (covariance - offsets.T @ offsets / len(offsets)) / np.outer(sizes, sizes)
    assert abs(error).max() < 0.35


def test_markers_show_the_estimate_and_its_certified_box(running, easy_frame):
    purse, array = heard(running, easy_frame, MarkerArray, "markers")
    markers = {marker.ns: marker for marker in array.markers}
    assert array.markers[0].action == array.markers[0].DELETEALL
    assert (markers["estimate"].pose, len(markers["samples"].points)) == (purse.estimate, 100)
    assert markers["bounds"].scale.z == pytest.approx(purse.bounds.box_max.z - purse.bounds.box_min.z)


def test_markers_show_the_mesh_inside_its_envelope(running, easy_frame, estimator):
    purse, array = heard(running, easy_frame, MarkerArray, "markers")
    mesh, envelope = (
        {marker.ns: marker for marker in array.markers}[name] for name in ("estimate", "envelope")
    )
    assert {marker.id for marker in array.markers[1:]} == {purse.id}
    assert mesh.type == envelope.type == mesh.TRIANGLE_LIST
    assert envelope.color.a < mesh.color.a == 1
    corners, surface = read_vectors(mesh.points), ConvexHull(read_vectors(envelope.points))
    enclosed = np.linalg.det(corners.reshape(-1, 3, 3)).sum() / 6
    (model,) = estimator.bundle.objects
    assert enclosed == pytest.approx(np.linalg.det(model.mesh.vertices[model.mesh.faces]).sum() / 6, rel=0.1)
    placed = read_samples(purse).apply(corners[::10])
    assert (placed @ surface.equations[:, :3].T < -surface.equations[:, 3]).all()


def test_the_overlay_outlines_the_object_and_leaves_the_rest(running, easy_frame):
    purse, image = heard(running, easy_frame, Image, "overlay")
    changed = (decode_image(image) != easy_frame.rgb).any(axis=2)
    corners = project(
        np.reshape(purse.hull, (-1, 3)), *read_poses([purse.estimate]), easy_frame.camera.matrix
    )[0]
    x, y = np.rint(corners[corners[:, 1].argmax()]).astype(int)
    assert changed[y, x]
    assert changed.mean() < 0.2


def test_the_rviz_file_names_the_nodes_topics(running):
    config = yaml.safe_load((Path(__file__).parents[2] / "config" / "purse.rviz").read_text())
    topics = [
        each["Topic"]["Value"] for each in config["Visualization Manager"]["Displays"] if "Topic" in each
    ]
    assert len(topics) == 2
    running.wait(lambda: all(running.node.count_publishers(running.namespace + topic) for topic in topics))


def test_diagnostics_tell_rates_latency_drops_and_the_calibration(running, easy_frame):
    running.show(easy_frame.rgb, easy_frame.camera)
    before = running.diagnostic("camera")[2]
    running.show(easy_frame.rgb, easy_frame.camera)
    running.publish(easy_frame.rgb[:100], easy_frame.camera)
    level, _, after = running.diagnostic("camera", lambda _, message, __: "640×100" in message)
    assert level == 2
    assert int(after["dropped: bad camera info"]) == int(before["dropped: bad camera info"]) + 1
    assert float(after["input rate (Hz)"]) > 0
    level, _, values = running.diagnostic("inference")
    assert (level, values["dropped: error"]) == (0, "0")
    assert 0 < float(values["network (ms)"]) < float(values["total (ms)"])
    level, _, values = running.diagnostic("calibration")
    assert (level, values["epsilon"]) == (0, "0.1")


def test_each_missing_package_is_named_once(running):
    for package in ("tf2_ros", "vision_msgs", "moveit_msgs"):
        assert running.log.count(f"{package} is not installed") == (find_spec(package) is None)


def test_detections_have_the_estimate_and_a_box_around_the_object(running, easy_frame):
    vision = pytest.importorskip("vision_msgs.msg", reason="vision_msgs is not installed")
    purse, array = heard(running, easy_frame, vision.Detection3DArray, "detections")
    ((result,),), box = (each.results for each in array.detections), array.detections[0].bbox
    assert (result.hypothesis.class_id, result.pose.pose) == ("tugboat", purse.estimate)
    (rotation, turn), (translation, middle) = read_poses([purse.estimate, box.center])
    inside = (np.reshape(purse.hull, (-1, 3)) @ rotation.T + translation - middle) @ turn
    np.testing.assert_allclose(2 * abs(inside).max(axis=0), [box.size.x, box.size.y, box.size.z])


def test_the_estimate_is_on_tf(running, easy_frame):
    tf2_ros = pytest.importorskip("tf2_ros", reason="tf2_ros is not installed")
    buffer, child = tf2_ros.Buffer(), f"{running.namespace[1:]}/purse_node/tugboat"
    listener = tf2_ros.TransformListener(buffer, running.node)
    running.wait(
        lambda: (
            running.show(easy_frame.rgb, easy_frame.camera) and buffer.can_transform("optical", child, Time())
        )
    )
    result = running.show(easy_frame.rgb, easy_frame.camera)
    about = "optical", child, Time.from_msg(result.header.stamp)
    running.wait(lambda: buffer.can_transform(*about))
    assert buffer.lookup_transform(*about).transform.translation.z == pytest.approx(
        result.purses[0].estimate.position.z
    )
    listener.unregister()


def test_queries_in_a_moving_frame_use_its_place_at_the_images_time(running, easy_frame):
    tf2_ros = pytest.importorskip("tf2_ros", reason="tf2_ros is not installed")
    result = running.show(easy_frame.rgb, easy_frame.camera)
    (purse,), broadcaster = result.purses, tf2_ros.TransformBroadcaster(running.node)
    header, turn = Header(stamp=result.header.stamp, frame_id="base"), Rotation.from_rotvec([0.4, -1.1, 0.7])

    def ask(kind, name, header=header, **fields):
        return running.ask(kind, name, object_name="tugboat", header=header, **fields)

    def is_known():
        """The camera moves along x at 1 m/s, and is at (2, 3, 4) when the image is taken."""
        for seconds in (-1, 1):
            message = TransformStamped(child_frame_id="optical", header=Header(frame_id="base"))
            message.header.stamp = Time(
                seconds=header.stamp.sec + seconds, nanoseconds=header.stamp.nanosec
            ).to_msg()
            message.transform.translation = Vector3(x=2.0 + seconds, y=3.0, z=4.0)
            message.transform.rotation = Quaternion(**dict(zip("xyzw", turn.as_quat().tolist(), strict=True)))
            broadcaster.sendTransform(message)
        return ask(CheckMembership, "check_membership").status == Status.OK

    assert ask(CheckMembership, "check_membership").status == Status.WRONG_FRAME_ID
    running.wait(is_known)
    (rotation,), (translation,) = read_poses([purse.estimate])
    moved = pose_message((turn.as_matrix() @ rotation, turn.apply(translation) + np.array([2, 3, 4])))
    answer = ask(CheckMembership, "check_membership", poses=[moved, purse.estimate])
    assert (list(answer.inside), answer.header) == ([True, False], header)
    assert answer.margins[0] == pytest.approx(read_purse(purse).margins(rotation[None], translation[None])[0])

    loose, tight = (
        ask(
            CheckTolerance,
            "check_tolerance",
            pose=moved,
            max_angle=np.inf,
            max_distance=scale * purse.bounds.translation,
        )
        for scale in (1.05, 0.8)
    )
    assert (loose.verdict, tight.verdict) == (loose.HOLDS, tight.FAILS)

    axis = turn.apply([0, 0, 1])
    forward, back = (Vector3(**dict(zip("xyz", (sign * axis).tolist(), strict=True))) for sign in (1, -1))
    reach = ask(GetReach, "get_reach", directions=[forward])
    plain = ask(GetReach, "get_reach", header=result.header, directions=[Vector3(z=1.0)])
    assert reach.reaches[0] == pytest.approx(plain.reaches[0] + axis @ [2, 3, 4], abs=2e-3)
    assert (
        min(ask(CheckMembership, "check_membership", poses=[tight.witness, *reach.witnesses]).margins) > -1e-9
    )
    for depth, verdict in ((reach.reaches[0] + 0.005, loose.HOLDS), (reach.attained[0] - 0.01, loose.FAILS)):
        assert ask(CheckClearance, "check_clearance", normals=[back], offsets=[-depth]).verdict == verdict

    # TF ends a second after that image, so it has nothing for one that is taken later.
    time.sleep(1.1)
    later = Header(stamp=running.show(easy_frame.rgb, easy_frame.camera).header.stamp, frame_id="base")
    answer = ask(CheckMembership, "check_membership", header=later, poses=[moved])
    assert (answer.status, list(answer.inside)) == (Status.WRONG_FRAME_ID, [])
