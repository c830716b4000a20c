import shutil
from dataclasses import replace

import numpy as np
import pytest
from external_source import given_poses
from recordings import PERIOD, START, camera_messages, pose_row, rigid, tf_row, tiny, truth_messages, write
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from purse_ros.cli import main
from purse_ros.datasets.bags.writer import FRAME_ID, header, message, pose
from purse_ros.datasets.given_poses import Origin
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.estimator import Estimator
from purse_ros.geometry import Pose

OBJECTS, CAMERA_IN_BASE = {"tugboat": 1, "duck": 9}, rigid((10, 20, 30), (1, 2, 3))
VISION = get_typestore(Stores.EMPTY)
VISION.register(get_typestore(Stores.ROS2_JAZZY).fielddefs)
for name, fields in {  # Those that are read.
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "Detection3D": "std_msgs/Header header\nObjectHypothesisWithPose[] results",
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}.items():
    VISION.register(get_types_from_msg(fields, f"vision_msgs/msg/{name}"))


def detections_row(stamp, matrix, classes):
    def vision(name, *fields):
        return VISION.types[f"vision_msgs/msg/{name}"](*fields)

    placed = message("geometry_msgs/PoseWithCovariance", pose(Pose.from_matrix(matrix)), np.zeros(36))
    results = [
        [vision("ObjectHypothesisWithPose", vision("ObjectHypothesis", each, 0.5), placed)]
        for each in classes
    ]
    array = vision(
        "Detection3DArray", header(stamp), [vision("Detection3D", header(0, ""), each) for each in results]
    )
    return "/output", stamp + 10**9, array


def opened(path, source):
    return open_data(
        path, DatasetOptions(OBJECTS, truth=("tugboat=/mocap/pose",), poses=Origin.parse([source], OBJECTS))
    )


@pytest.mark.parametrize(
    ("source", "row"),
    [
        (
            "tugboat=/output",
            lambda stamp, matrix: pose_row("/output", stamp, CAMERA_IN_BASE @ matrix, "base"),
        ),
        ("tugboat=tf:tag36h11:3", lambda stamp, matrix: tf_row(stamp, FRAME_ID, "tag36h11:3", matrix)),
        ("/output", lambda stamp, matrix: detections_row(stamp, matrix, ["ycbv-obj_000001", "bowl"])),
        ("/output", lambda stamp, matrix: detections_row(stamp, matrix, ["tugboat", "4"])),
    ],
)
def test_each_kind_of_message_gives_the_poses_of_the_images_that_it_answers(frames, tmp_path, source, row):
    small, given = tiny(frames[:3]), given_poses(frames[:3], 0)
    rows = [row(START + number * PERIOD, given[number].as_matrix()[0]) for number in (0, 2)]
    rows += [
        *camera_messages(small),
        *truth_messages(small),
        tf_row(START, "base", FRAME_ID, CAMERA_IN_BASE, "/tf_static"),
    ]
    bag = opened(write(tmp_path / "bag", rows, types=VISION), source)
    assert bag.left_out.total() == 1
    for frame, wanted in zip(bag, given[::2], strict=True):
        assert list(frame.given) == ["tugboat"]
        np.testing.assert_allclose(frame.given["tugboat"].as_matrix(), wanted.as_matrix(), atol=1e-9)


def test_poses_that_are_stamped_when_published_are_refused(frames, tmp_path):
    small = tiny(frames[:2])
    rows = [
        *camera_messages(small),
        *truth_messages(small),
        pose_row("/output", START + 30_000_000, small[0].labels[0].pose),
    ]
    with pytest.raises(ValueError, match=r"0\.03 s from the nearest image"):
        opened(write(tmp_path / "bag", rows), "tugboat=/output")


def test_the_source_is_never_its_own_truth(frames, tmp_path):
    small, objects = tiny(frames[:2]), {"tugboat": 1}
    path = write(tmp_path / "bag", [*camera_messages(small), *truth_messages(small, "/tugboat/pose")])
    options = DatasetOptions(objects, poses=Origin.parse(["/tugboat/pose"], objects))
    with pytest.raises(ValueError, match="no truth"):
        open_data(path, options)
    with pytest.raises(ValueError, match="cannot be both"):
        open_data(path, replace(options, truth=("/tugboat/pose",)))


def test_a_bag_with_no_images_calibrates_one_radius(external_bundle, frames, tmp_path):
    bundle, given = shutil.copytree(external_bundle, tmp_path / "bundle"), given_poses(frames, 0)
    rows = [
        pose_row("/output", START + number * PERIOD, each.as_matrix()[0]) for number, each in enumerate(given)
    ]
    path = write(tmp_path / "bag", [*camera_messages(frames)[::2], *truth_messages(frames), *rows])
    assert main(["calibrate", str(bundle), str(path), "--poses", "/output", "--precision", "int8"]) == 0
    estimator = Estimator.load(bundle, source="/output")
    (estimate,) = estimator(frames[0].rgb, frames[0].camera, poses={"tugboat": given[0]})
    assert (estimator.rule.score, estimate.guarantee.in_force) == ("radius", True)
    assert 6 < np.degrees(estimate.bounds.rotation) < 7


@pytest.mark.slow
def test_a_recording_is_labelled_from_the_poses(external_bundle, tmp_path):
    bag = tmp_path / "arm"
    assert main(["simulate", "demo", "--out", str(bag), "--arm", "--frames", "10", "--seed", "5"]) == 0
    assert (
        main(["label", str(external_bundle), str(bag), "--fixed-frame", "world", "--poses", "/truth/obj_1"])
        == 0
    )
    assert main(["label", "--confirm", f"{bag}.labels.json"]) == 0
    found, wanted = (
        next(iter(open_data(bag, DatasetOptions({"tugboat": 1}, truth=truth))))
        for truth in ((), ("/truth/obj_1",))
    )
    np.testing.assert_allclose(found.labels[0].pose, wanted.labels[0].pose, atol=0.02)
