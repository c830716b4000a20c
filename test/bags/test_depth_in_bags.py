import json
from dataclasses import replace

import numpy as np
import pytest
from rosbags.rosbag2 import Writer

from purse_ros.cli import main
from purse_ros.datasets.bags.writer import FRAME_ID, TYPES, frame_messages, header, message, write_bag
from purse_ros.datasets.bop import BopFolder, write_scene
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.depth_images import registered
from purse_ros.geometry import Camera, Pose

WITH_DEPTH = DatasetOptions(depth=True)
SENSOR = Camera([[400, 0, 250], [0, 400, 200], [0, 0, 1]], 512, 400)
SENSOR_POSE = Pose(np.eye(3), np.array([0.03, 0, 0]))


def write_unregistered(path, frames, delays):
    """Each depth image is from a sensor beside the camera, and is stamped this many seconds late."""
    shift = (
        message("geometry_msgs/Vector3", *SENSOR_POSE.translation),
        message("geometry_msgs/Quaternion", 0, 0, 0, 1),
    )
    link = message(
        "geometry_msgs/TransformStamped",
        header(0, FRAME_ID),
        "sensor",
        message("geometry_msgs/Transform", *shift),
    )
    rows = [(10**9, "tf_static", message("tf2_msgs/TFMessage", [link]))]
    for second, (frame, delay) in enumerate(zip(frames, delays, strict=True), 1):
        stamp, late = second * 10**9, round((second + delay) * 1e9)
        rows += [
            (stamp, *pair) for pair in frame_messages(replace(frame, depth=None), stamp, [1], True).items()
        ]
        depth = registered(frame.depth, frame.camera, SENSOR_POSE.inverse(), SENSOR)
        own = frame_messages(replace(frame, camera=SENSOR, depth=depth), late, [], True)
        for topic, name in (("depth/image", "depth/image_raw"), ("camera_info", "depth/camera_info")):
            rows.append((late, name, replace(own[topic], header=header(late, "sensor"))))
    with Writer(path, version=8) as writer:
        kinds = {topic: body.__msgtype__ for _, topic, body in rows}
        connections = {
            topic: writer.add_connection(f"/{topic}", kind, typestore=TYPES) for topic, kind in kinds.items()
        }
        for time, topic, body in rows:
            writer.write(connections[topic], time, TYPES.serialize_cdr(body, body.__msgtype__))


def test_depth_and_camera_poses_survive_a_folder_and_depth_a_bag(depth_frames, tmp_path):
    frames = [*depth_frames[:2], replace(depth_frames[2], depth=None), depth_frames[3]]
    write_scene(tmp_path / "folder", frames)
    assert main(["replay", str(tmp_path / "folder"), "--depth", "--record", str(tmp_path / "bag")]) == 0
    for name in ("folder", "bag"):
        data = open_data(tmp_path / name, WITH_DEPTH)
        for found, wanted in zip([*data, *data.frames([0, 3])], [*frames, frames[0], frames[3]], strict=True):
            assert found.depth is wanted.depth or np.allclose(found.depth, wanted.depth, atol=1e-6)
        assert all(frame.depth is None for frame in open_data(tmp_path / name, DatasetOptions()))
    np.testing.assert_allclose(
        next(iter(BopFolder(tmp_path / "folder"))).camera_pose, frames[0].camera_pose, atol=1e-6
    )


def test_unregistered_depth_is_registered_and_late_depth_is_left_out(depth_frames, tmp_path):
    write_unregistered(tmp_path / "bag", depth_frames[:3], [0.015, 0.05, -0.01])
    first, late, last = open_data(tmp_path / "bag", WITH_DEPTH)
    assert late.depth is None
    for found, wanted in ((first, depth_frames[0]), (last, depth_frames[2])):
        both = (found.depth > 0) & (wanted.depth > 0)
        assert both.mean() > 0.6
        assert np.quantile(abs(found.depth - wanted.depth)[both], 0.9) < 0.005
    with pytest.raises(ValueError, match=r"median 0\.015 s.*--max-depth-gap"):
        open_data(tmp_path / "bag", replace(WITH_DEPTH, max_depth_gap=0.001))


def test_data_with_no_depth_is_named(frames, bop_folder, tmp_path):
    write_bag(tmp_path / "bag", frames[:1], [1])
    for path in (tmp_path / "bag", bop_folder):
        with pytest.raises(ValueError, match=r"rop --depth"):
            open_data(path, WITH_DEPTH)


def test_the_realsense_viewers_depth_is_registered(shared_data):
    path = shared_data / "cameras" / "realsense_unregistered.bag"
    (frame,) = open_data(path, replace(WITH_DEPTH, max_depth_gap=0.2), need_labels=False)
    # In the picture, the edge of a yellow bag runs through column 290 of row 180. A wall lies behind it.
    assert np.median(frame.depth[170:190, 265:280]) - np.median(frame.depth[170:190, 300:315]) > 0.08


@pytest.mark.slow
def test_a_simulated_arms_recording_is_labelled_with_depth(tmp_path, capsys):
    bag = str(tmp_path / "arm")
    assert main(["simulate", "demo", "--out", bag, "--arm", "--frames", "10", "--seed", "5"]) == 0
    assert (
        main(
            [
                "label",
                "demo",
                bag,
                "--fixed-frame",
                "world",
                "--depth",
                "--out",
                str(tmp_path / "labels.json"),
            ]
        )
        == 0
    )
    assert float(capsys.readouterr().out.partition("the depth puts it ")[2].split()[0]) < 2
    assert json.loads((tmp_path / "labels.json").read_text())["objects"]
