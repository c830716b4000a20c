"""Recordings and data sets as real drivers and benchmarks write them, through `purse replay --record`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from recordings import camera_messages, tiny, write

from purse_ros.cli import main
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def replay(tmp_path):
    def frames(data, *options):
        assert not main(["replay", str(data), *options, "--record", str(tmp_path / "out")])
        return list(open_data(tmp_path / "out", DatasetOptions(), need_labels=False))

    return frames


@pytest.mark.parametrize("case", ["plumb_bob_8", "brown_conrady_name"])
def test_a_drivers_lens_is_read_as_plumb_bob(replay, case):
    lenses = [
        (each.camera.distortion_model, each.camera.distortion.tolist())
        for each in replay(CASES / case / "bag")
    ]
    assert lenses == [("plumb_bob", [-0.05, 0.04, 0, 0, -0.01])] * 3


@pytest.mark.parametrize("case", ["nv21", "compressed_tiff"])
def test_a_drivers_encoding_gives_its_colour(replay, case):
    pictures = [frame.rgb for frame in replay(CASES / case / "bag")]
    np.testing.assert_allclose(pictures, np.full((3, 48, 64, 3), (200, 40, 40)), atol=3)


def test_a_bop_folder_of_one_named_sensor_needs_no_option(replay):
    (frame,) = replay(CASES / "bop_multi_sensor" / "data", "--split", "val")
    assert frame.camera.matrix[0, 0] == 60
    np.testing.assert_allclose(frame.poses_of(1).translation, [[0, 0, 0.5]])


def test_one_of_several_sensors_is_chosen_by_name(replay, tmp_path):
    data = shutil.copytree(CASES / "bop_multi_sensor" / "data", tmp_path / "data")
    scene = data / "val" / "000000"
    shutil.copytree(scene / "rgb_cam1", scene / "gray_xyz")
    for name, old, new in (("camera", "60.0", "70.0"), ("gt", "500.0", "800.0")):
        text = (scene / f"scene_{name}_cam1.json").read_text()
        (scene / f"scene_{name}_xyz.json").write_text(text.replace(old, new))
    (scene / "scene_gt_info_xyz.json").write_text(json.dumps({0: [{"visib_fract": 0.25}]}))
    for sensor, fault in (("", "several sensors"), ("cam2", "no sensor 'cam2'")):
        with pytest.raises(ValueError, match=f"{fault}. Choose --sensor cam1 or xyz"):
            open_data(data, DatasetOptions(split="val", sensor=sensor))
    (frame,) = replay(data, "--split", "val", "--sensor", "xyz")
    (label,) = frame.labels
    assert (frame.camera.matrix[0, 0], label.pose[2, 3], label.visible_share) == (70, 0.8, 0.25)


def test_a_depth_topic_is_no_candidate_for_the_picture(replay, frames, tmp_path):
    few = tiny(frames[:2])
    colour, depth = camera_messages(few), []
    for topic, time, body in colour:
        if hasattr(body, "encoding"):
            body = replace(body, encoding="16UC1", step=128, data=np.zeros(48 * 128, np.uint8))
        depth.append((topic.replace("/camera/", "/camera/aligned_depth_to_color/"), time, body))
    assert [each.digest for each in replay(write(tmp_path / "run", depth + colour))] == [
        each.digest for each in few
    ]
    with pytest.raises(ValueError, match="only depth images"):
        open_data(write(tmp_path / "depth", depth), DatasetOptions(), need_labels=False)


def test_a_realsense_viewers_recording_needs_no_option(replay, shared_data):
    bag = shared_data / "cameras" / "realsense_unregistered.bag"
    index = open_data(bag, DatasetOptions(), need_labels=False).index
    assert "Color_0" in index.topic
    assert "Color_0" in index.info
    assert [frame.rgb.shape for frame in replay(bag)] == [(480, 640, 3)]
