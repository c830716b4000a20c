"""Every kind of bag gives the frames that went into it, and a damaged one names its fault."""

import shutil
import sqlite3
import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from recordings import PERIOD, START, camera_messages, pose_row, rigid, tf_row, tiny, truth_messages, write
from ruamel.yaml import YAML

from purse_ros.cli import main
from purse_ros.conformal.scores import LabelError
from purse_ros.datasets.bags.writer import FRAME_ID, header, message, pose, write_bag
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.geometry import Camera, Pose


@pytest.fixture(scope="module")
def few(frames):
    return tiny(frames[:6])


@pytest.fixture
def rows(few):
    return camera_messages(few) + truth_messages(few)


def read(path, **choices):
    return open_data(path, DatasetOptions({"tugboat": 1}, **choices))


def assert_same(found, frames):
    found = list(found)
    assert [frame.digest for frame in found] == [frame.digest for frame in frames]
    for one, other in zip(found, frames, strict=True):
        assert one.camera.matches(other.camera)
        np.testing.assert_allclose([e.pose for e in one.labels], [e.pose for e in other.labels], atol=1e-9)


def split(folder, rows, storage="MCAP"):
    """Three files and one metadata.yaml, as `ros2 bag record --max-bag-duration` leaves them."""
    folder.mkdir()
    for part in range(3):
        own = [row for row in rows if (row[1] - START) // (2 * PERIOD) == part]
        (file,) = write(folder.parent / f"run_{part}", own, storage).glob("run_*")
        shutil.move(file, folder)
    content = YAML().load(write(folder.parent / "whole", rows, storage) / "metadata.yaml")
    content["rosbag2_bagfile_information"]["relative_file_paths"] = sorted(
        each.name for each in folder.iterdir()
    )
    YAML().dump(content, folder / "metadata.yaml")
    return folder


@pytest.mark.parametrize(
    ("storage", "compression"),
    [*product(["MCAP", "SQLITE3"], ["NONE", "FILE", "MESSAGE"]), ("MCAP", "STORAGE")],
)
def test_ros2_bags_read_as_a_folder_a_file_or_without_metadata(tmp_path, rows, few, storage, compression):
    (tmp_path / "50%25 #1?").mkdir()
    bag = write(tmp_path / "run", rows, storage, compression).rename(tmp_path / "50%25 #1?" / "run")
    assert_same(read(bag), few)
    assert_same(read(next(bag.glob("run.*"))), few)
    (bag / "metadata.yaml").unlink()
    assert_same(read(bag), few)
    assert "cut short" in read(bag).remarks[0]


@pytest.mark.parametrize("compression", ["NONE", "BZ2", "LZ4"])
def test_ros1_bags_with_compressed_images_and_slashed_frames(tmp_path, few, compression):
    links = [
        tf_row(START + n * PERIOD, f"/{FRAME_ID}", "/tugboat", f.labels[0].pose) for n, f in enumerate(few)
    ]
    bag = write(tmp_path / "run.bag", camera_messages(few, codec="png") + links, "ROS1", compression)
    assert_same(read(bag), few)
    assert_same(read(bag).frames([4, 1]), [few[1], few[4]])


def test_damaged_pixels_in_a_bag_that_we_wrote_are_refused(tmp_path, few):
    """Noise is stored as it is, so only a checksum can tell."""
    noise = np.random.default_rng(0).integers(0, 256, few[0].rgb.shape, np.uint8)
    write_bag(tmp_path / "run", [replace(few[0], rgb=noise)], [1])
    data = bytearray((file := tmp_path / "run" / "run.mcap").read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        list(read(tmp_path / "run"))


def test_a_bag_from_before_definitions_were_embedded(tmp_path, rows, few):
    file = write(tmp_path / "run", rows, "SQLITE3") / "run.db3"
    with sqlite3.connect(file) as database:
        database.executescript("drop table message_definitions; update schema set schema_version = 3")
    assert_same(read(file.parent), few)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_split_bag_is_read_whole_or_not_at_all(tmp_path, rows, few, storage):
    bag = split(tmp_path / "split", rows, storage)
    first, second, _ = sorted(bag.glob("run_*"))
    assert_same(read(bag), few)
    assert "one of 3 files" in read(first).remarks[0]
    listing = (bag / "metadata.yaml").read_text()
    (bag / "metadata.yaml").write_text(listing.replace(f"  - {second.name}\n", ""))
    with pytest.raises(ValueError, match=r"lists 6 messages .* hold 4"):
        read(bag)
    (bag / "metadata.yaml").write_text(listing)
    second.unlink()
    with pytest.raises(ValueError, match=f"no bag file {second.name}"):
        read(bag)
    (bag / "metadata.yaml").unlink()
    with pytest.raises(ValueError, match="part 1 is missing"):
        read(bag)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_metadata_as_windows_saves_it(tmp_path, rows, few, encoding):
    metadata = write(tmp_path / "run", rows) / "metadata.yaml"
    metadata.write_text("# edited\n" + metadata.read_text(), encoding, newline="\r\n")
    assert_same(read(metadata.parent), few)


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [
        ("run", "MCAP", "NONE"),
        ("run", "SQLITE3", "NONE"),
        ("run", "MCAP", "FILE"),
        ("run.bag", "ROS1", "NONE"),
    ],
)
def test_a_file_cut_anywhere_is_called_truncated(tmp_path, rows, name, storage, compression):
    bag = write(tmp_path / name, rows, storage, compression)
    file = bag if bag.is_file() else next(bag.glob("run.*"))
    whole = file.read_bytes()
    for size in (0, 20, 4096, len(whole) // 2, len(whole) - 4096, len(whole) - 1):
        file.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"^[^\n]*truncated[^\n]*$"):
            list(read(bag))


def test_messages_still_in_sqlites_log_are_not_passed_over(tmp_path, rows):
    bag = write(tmp_path / "run", rows, "SQLITE3")
    database = sqlite3.connect(bag / "run.db3", isolation_level=None)
    database.executescript("pragma journal_mode = wal; update messages set timestamp = timestamp + 1")
    with pytest.raises(ValueError, match="unfinished"):
        read(bag)
    database.close()
    assert len(read(bag)) == 6


def test_several_topics_are_listed_and_a_camera_keeps_its_own_info(tmp_path, rows, few):
    wide = [replace(frame, camera=Camera(np.diag([9, 9, 1]), 64, 48)) for frame in few]
    others = [(topic.replace("/camera/", "/wide/"), *rest) for topic, *rest in camera_messages(wide)]
    bag = write(tmp_path / "run", rows + others + truth_messages(few, "/other"))
    with pytest.raises(ValueError, match="--image: /camera/image_raw, /wide/image_raw"):
        read(bag)
    with pytest.raises(ValueError, match=r"/mocap/pose, /other.*--truth"):
        read(bag, image="/wide/image_raw")
    assert_same(read(bag, image="wide/image_raw", truth=("tugboat=/other",)), wide)


@pytest.mark.parametrize(
    ("dropped", "cause"),
    [("info", "no CameraInfo"), ("image", "no Image"), ("mocap", "no truth for tugboat")],
)
def test_a_missing_topic_is_named(tmp_path, rows, dropped, cause):
    with pytest.raises(ValueError, match=cause):
        read(write(tmp_path / "run", [row for row in rows if dropped not in row[0]]))


def test_the_nodes_own_estimates_are_not_taken_for_truth(tmp_path, few):
    own = truth_messages(few, "/purse_node/objects/tugboat/pose")
    links = [
        tf_row(START + n * PERIOD, FRAME_ID, "purse/tugboat", f.labels[0].pose) for n, f in enumerate(few)
    ]
    with pytest.raises(ValueError, match="no truth"):
        read(write(tmp_path / "run", camera_messages(few) + own + links))


def arm(seconds):
    return rigid((0, 0, 400 * seconds), (0.3 * seconds, 0, 0.1))


MOUNT, PLACE = rigid((10, 20, 30), (0, 0.1, 0)), rigid((50, 0, 0), (0.2, 0, 1))


def chain():
    """A 50 Hz arm that is out of step with the camera, and turns through 180°."""
    moving = [tf_row(START + ms * 10**6, "base", "hand", arm(ms / 1000)) for ms in range(-7, 600, 20)]
    return [
        *moving,
        tf_row(0, "hand", FRAME_ID, MOUNT, "/tf_static"),
        tf_row(0, "base", "part", PLACE, "/tf_static"),
    ]


def test_truth_is_interpolated_along_the_tf_chain_to_the_images_own_stamp(tmp_path, few):
    seen = [pose_row("/tag", START + ms * 10**6, PLACE, "base") for ms in range(-50, 600, 70)]
    bag = write(tmp_path / "run", camera_messages(few) + chain() + seen)
    expected = [np.linalg.inv(arm(number / 10) @ MOUNT) @ PLACE for number in range(6)]
    for source in ("part", "/tag"):
        np.testing.assert_allclose(
            [f.labels[0].pose for f in read(bag, truth=(source,))], expected, atol=1e-9
        )


def test_a_gap_or_a_lost_track_leaves_frames_out_and_never_makes_the_object_absent(tmp_path, few):
    def tracked(ms):
        poses = [] if 90 < ms < 110 else [pose(Pose.from_matrix(PLACE))]
        if 490 < ms < 510:
            poses[0].orientation = message("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 0.0)
        return (
            "/tag",
            START + ms * 10**6,
            message("geometry_msgs/PoseArray", header(START + ms * 10**6), poses),
        )

    rows = camera_messages(few) + [tracked(ms) for ms in range(5, 600, 10) if not 210 < ms < 360]
    data = read(write(tmp_path / "run", rows), max_gap=0.05)
    assert [(frame.location.image, len(frame.labels)) for frame in data] == [(2, 1), (4, 1)]
    assert data.left_out == {"have no truth close in time": 4}


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        (
            chain()[:-2] + chain()[-1:],
            f"chain is broken: nothing joins part ← base to the camera's {FRAME_ID}",
        ),
        (chain()[:-1], "no pose topic or TF frame part"),
        ([*chain(), tf_row(START, "hand", "part", PLACE)], "part has several parents"),
        ([*chain(), tf_row(START, "base", "part", MOUNT, "/tf_static")], "static, yet it changes"),
        ([tf_row(0, "base", "hand", PLACE), *chain()[-2:]], "stamps of base → hand on /tf are zero"),
        ([tf_row(5, "base", "hand", PLACE), *chain()[-2:]], "one clock"),
        ([tf_row(0, FRAME_ID, "part", rigid(translation=(0, 0, 700)), "/tf_static")], "in metres"),
    ],
)
def test_a_faulty_chain_is_named(tmp_path, few, links, cause):
    with pytest.raises(ValueError, match=cause):
        read(write(tmp_path / "run", camera_messages(few) + links), truth=("part",))


def test_zero_repeated_and_backward_stamps(tmp_path, few):
    def stamped(name, *steps):
        stamps = [0 if step is None else START + step * PERIOD for step in steps]
        return write(tmp_path / name, camera_messages(few, stamps) + truth_messages(few))

    data = read(stamped("some", 0, None, 2, 2, 4, 5))
    assert_same(data, [few[0], few[2], few[4], few[5]])
    assert data.left_out == {"have a zero or repeated stamp": 2}
    with pytest.raises(ValueError, match="image_raw are zero"):
        read(stamped("all", *[None] * 6))
    reset = stamped("reset", 0, 1, 2, 3, 0, 1)
    with pytest.raises(ValueError, match=r"go back by 0\.3 s .*--span"):
        read(reset)
    assert_same(read(reset, span=(0, 0.35)), few[:4])


def test_truth_that_arrives_slightly_out_of_order_is_sorted(tmp_path, few):
    late = [(topic, time + 30_000_000 * (n % 2), body) for n, (topic, time, body) in enumerate(chain())]
    ordered, shuffled = (
        write(tmp_path / n, camera_messages(few) + r) for n, r in (("a", chain()), ("b", late))
    )
    assert_same(read(shuffled, truth=("part",)), list(read(ordered, truth=("part",))))


def test_a_recorded_data_set_keeps_what_is_known_absent_unknown_and_doubtful(tmp_path, few):
    doubtful = replace(few[0].labels[0], visible_share=0.4, error=LabelError(0.02, 0.003))
    stereo = Camera(
        few[0].camera.matrix, 64, 48, rectification=rigid((1, 2, 0))[:3, :3], position=(0.1, 0, 0)
    )
    frames = [
        replace(few[0], labels=(doubtful, few[1].labels[0]), camera=stereo),
        replace(few[1], labels=(), camera=stereo),
        replace(few[2], labels=(), known=frozenset(), camera=stereo),
    ]
    assert write_bag(tmp_path / "run", frames, [1], simulated=True) == 3
    data = read(tmp_path / "run")
    assert_same(data, frames[:2])
    assert (data.simulated, data.left_out.total()) == (True, 1)
    label = next(iter(data)).labels[0]
    assert (label.visible_share, label.error) == (0.4, doubtful.error)


def test_recording_never_writes_over_a_bag_or_leaves_half_of_one(tmp_path, rows, few, capsys):
    source, copy = write(tmp_path / "source", rows), tmp_path / "out" / "copy"
    command = ["replay", str(source), "--truth", "1=/mocap/pose", "--record", str(copy)]
    assert (main(command), main(command)) == (0, 1)
    assert "exists" in capsys.readouterr().err
    assert_same(read(copy), few)
    with pytest.raises(AttributeError):
        write_bag(copy.with_name("broken"), [few[0], None], [1])
    assert list(copy.parent.iterdir()) == [copy]


@pytest.mark.slow
def test_ten_times_the_frames_are_read_in_the_same_memory(tmp_path, frames):
    peaks = []
    for count in (10, 100):
        write_bag(tmp_path / str(count), (frames[number % 30] for number in range(count)), [1])
        tracemalloc.start()
        assert sum(1 for _ in read(tmp_path / str(count))) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_ros1_parts_that_are_each_named_by_their_date_are_one_bag(tmp_path, rows, few):
    for part in range(2):
        own = [row for row in rows if (row[1] - START) // (3 * PERIOD) == part]
        last = write(tmp_path / f"arm_2024-05-01-10-0{part}-00_{part}.bag", own, "ROS1")
    assert_same(read(tmp_path), few)
    assert "one of 2 files" in read(last).remarks[0]
    shutil.copy(last, tmp_path / "arm_2024-06-01-10-00-00_1.bag")
    with pytest.raises(ValueError, match="several bags"):
        read(tmp_path)


def test_a_source_named_twice_is_one_instance(tmp_path, rows, few):
    assert_same(read(write(tmp_path / "run", rows), truth=("/mocap/pose", "tugboat=mocap/pose")), few)


def test_only_a_bag_that_is_declared_empty_may_lack_the_named_truth(tmp_path, few):
    bag = write(tmp_path / "run", camera_messages(few))
    with pytest.raises(ValueError, match="no pose topic or TF frame part"):
        read(bag, truth=("part",))
    assert main(["label", "demo", str(bag), "--absent"]) == 0
    assert [frame.labels for frame in read(bag, truth=("part",))] == [()] * 6
