import csv
import json
import shutil
import subprocess
import sys
from array import array
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import psutil
import pytest
from distributed import LocalCluster
from recordings import camera_messages, rigid, tiny, truth_messages, write
from scipy.spatial.transform import Rotation

from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import Recorder, record
from purse_ros.calibrating.runs import record_frames
from purse_ros.cli import main
from purse_ros.conformal.scores import LabelError
from purse_ros.datasets.bags.writer import frame_messages
from purse_ros.datasets.bop import write_scene
from purse_ros.datasets.frame import FrameLocation, Label
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.evaluation.metrics import interval, random_splits
from purse_ros.geometry import Pose
from purse_ros.perception.observation import Observation


def evaluated(folder, *args):
    assert main(["evaluate", *map(str, args), "--json", str(folder / "figures.json")]) == 0
    return json.loads((folder / "figures.json").read_text())


def bag_of(path, frames, codec=None):
    return write(path, camera_messages(frames, codec=codec) + truth_messages(frames))


def video(frames, length):
    """Each frame lingers, with a camera that creeps by a pixel."""
    creep = [(step, rigid(translation=(step / 1000, 0, 0))) for step in range(length)]
    return [
        replace(frame, rgb=np.roll(frame.rgb, step, 1), labels=(Label(1, moved @ frame.labels[0].pose),))
        for frame in frames
        for step, moved in creep
    ]


@pytest.mark.slow
def test_lmo_as_a_bag_gives_the_figures_of_its_folder_with_no_ros(tmp_path, shared_data, lmo_bundle):
    scene = shutil.copytree(shared_data / "lmo" / "val" / "000002", tmp_path / "test" / "000002")
    for file in scene.glob("*.json"):
        file.write_text(json.dumps(dict(list(json.loads(file.read_text()).items())[:6])))
    blocked = "sys.modules.update(dict.fromkeys(['rclpy', 'purse_ros.msg', 'std_msgs', 'geometry_msgs']))"
    code = f"import sys; {blocked}; import purse_ros.evaluation.report.page, purse_ros.cli.__main__"
    subprocess.run([sys.executable, "-c", code, "replay", scene, "--record", tmp_path / "bag"], check=True)
    folder, bag = (
        evaluated(tmp_path, lmo_bundle, data, "--bop-results", tmp_path / f"{data.name}.csv")
        for data in (scene, tmp_path / "bag")
    )
    for name, figures in folder["objects"].items():
        assert bag["objects"][name] == pytest.approx(figures)
    rows = list(csv.DictReader((tmp_path / "bag.csv").open()))
    assert (tmp_path / "000002.csv").read_text() == (tmp_path / "bag.csv").read_text()
    truth = json.loads((scene / "scene_gt.json").read_text())
    gaps = [
        np.linalg.norm(np.array(row["t"].split(), float) - label["cam_t_m2c"])
        for row in rows
        for label in truth[row["im_id"]]
        if (row["scene_id"], label["obj_id"]) == ("2", int(row["obj_id"]))
    ]
    assert 1 < np.median(gaps) < 100  # millimetres


@pytest.mark.slow
def test_video_is_thinned_and_no_neighbour_or_copy_reports_on_the_calibration(
    tmp_path, bundle_copy, frames, capsys
):
    assert main(["calibrate", str(bundle_copy), str(bag_of(tmp_path / "own", video(frames[:12], 3)))]) == 0
    assert "12 distinct frames of 36" in capsys.readouterr().out
    neighbours = video(frames[:12], 5)[4::5]
    mixed = bag_of(tmp_path / "mixed", neighbours[:4] + frames[4:6] + frames[20:23], "jpg")
    result = evaluated(tmp_path, bundle_copy, mixed, "--epsilon", 0.2)
    assert "on 3 frames; 6 that made it are left out" in result["method"][0]
    copies = bag_of(tmp_path / "copies", neighbours, "jpg")
    assert main(["evaluate", str(bundle_copy), str(copies), "--epsilon", "0.3", "--min-coverage", "0.1"]) == 1
    assert "frames that did not make it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("storage", "compression"), [("MCAP", "STORAGE"), ("SQLITE3", "NONE"), ("ROS1", "LZ4")]
)
def test_passing_over_repeats_unread_keeps_the_same_frames(tmp_path, pipeline, frames, storage, compression):
    """Two laps of a video, in which the object is once behind the camera."""
    behind = replace(frames[3], labels=(Label(1, rigid((0, 180, 0)) @ frames[3].labels[0].pose),))
    shown = tiny(2 * video([*frames[:3], behind, frames[4]], 6))
    path = write(tmp_path / "run.bag", camera_messages(shown) + truth_messages(shown), storage, compression)
    bag = open_data(path, DatasetOptions({"tugboat": 1}))
    quick, plain = (Recorder(pipeline.bundle, thin=True) for _ in range(2))
    record_frames(bag, quick, pipeline)
    for frame in bag:
        plain.predict(frame, pipeline)
    assert list(quick.records) == list(plain.records)
    assert (quick.left_out, quick.out_of_view) == (plain.left_out, plain.out_of_view)
    assert 4 <= len(quick.records) < len(shown) / 4


def test_an_object_that_stands_still_counts_once_while_another_moves(estimator, easy_frame):
    (model,), pose = estimator.bundle.objects, easy_frame.labels[0].pose
    recorder = Recorder(
        replace(estimator.bundle, objects=(model, replace(model, name="other", bop_id=2))), True
    )
    for step in range(3):
        labels = (Label(1, pose), Label(2, pose @ rigid((0, 0, 60 * step))))
        recorder.predict(replace(easy_frame, rgb=easy_frame.rgb ^ step, labels=labels), estimator.pipeline)
    counted = [[each.counted for each in entry.sightings.values()] for entry in recorder.records.values()]
    assert counted == [[True, True], [False, True], [False, True]]


@pytest.mark.parametrize(("bags", "together"), [(1, 5), (4, 15)])
def test_splits_keep_stretches_or_bags_together(estimator, easy_frame, bags, together):
    (one,) = record(estimator.bundle, [easy_frame], "cpu")
    records = [
        replace(one, digest=str(n), location=FrameLocation(str(n * bags // 60), n, stamp=n))
        for n in range(60)
    ]
    for calibration, held_out, _ in random_splits(estimator.bundle, records, 5, np.random.default_rng(0)):
        sizes = np.bincount([entry.location.position // together for entry in held_out])
        assert set(sizes.tolist()) <= {0, together}
        assert calibration.of("tugboat", "pose").rows == 60 - len(held_out)


@pytest.mark.parametrize("symmetries", [[np.eye(4)], [np.eye(4), rigid((0, 0, 180), (0.05, 0, 0))]])
def test_no_pose_within_the_label_error_scores_above_the_widened_score(pipeline, easy_frame, symmetries):
    (seen,), rng = pipeline(Observation(easy_frame.rgb, easy_frame.camera)), np.random.default_rng(0)
    model, label = seen.model, Pose.from_matrix(easy_frame.labels[0].pose @ symmetries[-1])
    for error in (LabelError(0.05, 0), LabelError(0, 0.01), LabelError(0.02, 0.002), LabelError(1, 0.1)):
        units = rng.normal(size=(100, 2, 3))
        units /= np.linalg.norm(units, axis=2, keepdims=True)
        turns = Rotation.from_rotvec(error.angle * units[:, 0]).as_matrix()
        shifts = model.center - turns @ model.center + error.distance * units[:, 1]
        truths = label @ Pose(turns, shifts)
        for unit_set in (replace(each, symmetries=np.array(symmetries)) for each in seen.unit_sets.values()):
            bound = unit_set.distances(label, error).worst
            worst = max(unit_set.distances(truth).worst for truth in truths.unstack())
            assert worst <= bound * (1 + 1e-9)
            assert bound < 2.5 * worst


@pytest.mark.slow
def test_a_stated_label_error_widens_the_stored_scores(tmp_path, bundle_copy, frames):
    bag, stored = bag_of(tmp_path / "run", frames[:3]), []
    for options in ([], ["--label-error", "2", "0.004"]):
        assert main(["calibrate", str(bundle_copy), str(bag), "--epsilon", "0.5", *options]) == 0
        stored.append(json.loads((bundle_copy / "calibration.float32.json").read_text()))
    for term in ("keypoints", "rotation", "translation"):
        assert np.greater(*(each["distances"]["tugboat"]["pose"][term] for each in stored[::-1])).all()
    assert stored[1]["origins"][0]["label_errors"] == {
        "tugboat": pytest.approx({"degrees": 2, "metres": 0.004})
    }


def test_a_preview_draws_the_labels_and_writes_no_calibration(tmp_path, bundle_copy, frames, capsys):
    before, sheet = sorted(bundle_copy.iterdir()), tmp_path / "sheet.png"
    assert (
        main(
            ["calibrate", str(bundle_copy), str(bag_of(tmp_path / "a", frames[:4])), "--preview", str(sheet)]
        )
        == 0
    )
    assert (cv2.imread(str(sheet)) == (90, 255, 90)).all(axis=2).sum() > 2000
    assert sorted(bundle_copy.iterdir()) == before
    sideways = [
        replace(each, labels=(Label(1, rigid((0, 90, 0)) @ each.labels[0].pose),)) for each in frames[:2]
    ]
    assert main(["calibrate", str(bundle_copy), str(bag_of(tmp_path / "b", sideways))]) == 1
    assert "optical" in capsys.readouterr().err


@pytest.mark.slow
def test_limits_set_the_exit_status_and_what_was_not_measured_fails(tmp_path, easy_frame, capsys):
    command = ["evaluate", "demo", str(bag_of(tmp_path / "run", [easy_frame])), "--simulated"]
    assert main([*command, "--min-coverage", "0.05", "--min-answered", "0.05"]) == 0
    assert main([*command, "--max-bound", "90", "0.0001"]) == 3
    assert "bound in metres" in capsys.readouterr().err
    assert main(["label", "demo", command[2], "--absent"]) == 0
    assert evaluated(tmp_path, *command[1:])["all"]["ghost"] == 1
    assert main([*command, "--min-coverage", "0"]) == 3
    assert "not measured" in capsys.readouterr().err


def test_the_interval_is_clopper_and_pearsons():
    assert interval(0.9, 10) == pytest.approx((0.5550, 0.9975), abs=1e-4)
    assert interval(1, 20) == pytest.approx((0.025 ** (1 / 20), 1))


@pytest.mark.slow
def test_the_report_stands_alone_and_names_stay_text(tmp_path, estimator, frames):
    name = '<script>alert("$x^$")</script> & {{ é }}'
    bundle = estimator.bundle
    replace(bundle, objects=(replace(bundle.objects[0], name=name),)).save(tmp_path / "bundle")
    assert Bundle.load(tmp_path / "bundle").objects[0].name == name
    bag, page = bag_of(tmp_path / '<b>"run', frames[:12]), tmp_path / "report.html"
    assert (
        evaluated(tmp_path, tmp_path / "bundle", bag, "--epsilon", 0.4, "--report", page)["tested"]
        == "splits"
    )
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, values: tags.append((tag, dict(values))),
        texts.append,
    )
    parser.feed(page.read_text("utf-8"))
    assert name in texts
    assert {"Typical answers", "Worst misses"} <= set(texts)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    sources = [values["src"] for tag, values in tags if tag == "img"]
    assert len(sources) >= 5
    assert all(source.startswith("data:image/") for source in sources)


@pytest.mark.slow
def test_dask_gives_the_figures_of_one_process_and_listens_on_loopback_alone(tmp_path, frames):
    bags = [bag_of(tmp_path / str(first), frames[first : first + 4]) for first in (0, 3, 6)]
    alone = evaluated(tmp_path, "demo", *bags, "--workers", 1)
    assert [each["distinct"] for each in alone["data"]] == [4, 3, 3]

    output, hosts = tmp_path / "local.json", set()
    command = [
        sys.executable,
        "-m",
        "purse_ros.cli",
        "evaluate",
        "demo",
        *bags,
        "--workers",
        "2",
        "--json",
        output,
    ]
    with psutil.Popen(command) as process:
        while psutil.wait_procs([process], 0.5)[1]:
            family = {process.pid, *(child.pid for child in process.children(recursive=True))}
            hosts |= {each.laddr.ip for each in psutil.net_connections() if each.pid in family}
    assert hosts == {"127.0.0.1"}
    with LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = evaluated(tmp_path, "demo", *bags, "--scheduler", cluster.scheduler_address)
        assert (
            main(["evaluate", "demo", str(tmp_path / "none"), "--scheduler", cluster.scheduler_address]) == 1
        )
    for result in (json.loads(output.read_text()), remote):
        assert result["data"] == alone["data"]
        assert result["all"] == pytest.approx(alone["all"], rel=1e-3)


def test_a_preview_says_where_the_truth_came_from_and_what_was_not_read(tmp_path, frames, capsys):
    bag = write(tmp_path / "run", camera_messages(frames[:4]) + truth_messages(frames[:2]))
    (bag / "metadata.yaml").unlink()
    assert main(["calibrate", "demo", str(bag), "--span", "0", "0.3", "--preview", f"{bag}.png"]) == 0
    said = capsys.readouterr().out
    for fact in ("2 labelled frames of 3", "/mocap/pose", "cut short", "seconds 0 to 0.3"):
        assert fact in said


@pytest.mark.slow
def test_calibrating_on_another_things_pose_warns(tmp_path, bundle_copy, easy_frame, capsys):
    for degrees in (0, 90):
        frame = replace(easy_frame, labels=(Label(1, easy_frame.labels[0].pose @ rigid((degrees, 0, 0))),))
        assert (
            main(
                [
                    "calibrate",
                    str(bundle_copy),
                    str(bag_of(tmp_path / str(degrees), [frame])),
                    "--epsilon",
                    "0.5",
                ]
            )
            == 0
        )
        assert ("Warning" in capsys.readouterr().out) == bool(degrees)


@pytest.mark.slow
def test_bop_results_keep_scene_zero_and_refuse_frames_that_share_ids(tmp_path, easy_frame, capsys):
    scenes, results = [tmp_path / name / "000000" for name in "ab"], tmp_path / "results.csv"
    for number, scene in enumerate(scenes):
        write_scene(scene, [replace(easy_frame, rgb=easy_frame.rgb ^ number)])
    options = ["--bop-results", str(results), "--every-frame", "--workers", "1"]
    assert main(["evaluate", "demo", str(scenes[0]), *options]) == 0
    assert results.read_text().splitlines()[1].startswith("0,0,1,")
    assert main(["evaluate", "demo", *map(str, scenes), *options]) == 1
    assert "two frames have the scene_id 0" in capsys.readouterr().err


def test_a_recorded_failure_is_unanswered_and_no_evidence_against_ghosts(tmp_path, frames):
    pytest.importorskip("rclpy")
    from live_node import message_types

    from purse_ros.msg import PurseArray
    from purse_ros.ros.messages import failure_message

    types, rows = message_types(), []

    def plain(value):
        """Fast DDS's `serialize_message` pads empty arrays, unlike its publishers, so `rosbags` writes it."""
        if isinstance(value, list):
            return [plain(each) for each in value]
        if not hasattr(value, "get_fields_and_field_types"):
            return np.array(value) if isinstance(value, array) else value
        kind = types.types[f"{value.__module__.partition('.')[0]}/msg/{type(value).__name__}"]
        return kind(*(plain(getattr(value, name)) for name in value.get_fields_and_field_types()))

    for second, frame in enumerate([frames[0], replace(frames[1], labels=())], 1):
        answer = PurseArray(purses=[failure_message("tugboat", "out of memory")])
        answer.header.stamp.sec = second
        bodies = {**frame_messages(frame, second * 10**9, [1], True), "purses": plain(answer)}
        rows += [(f"/{topic}", second * 10**9, body) for topic, body in bodies.items()]
    bag = write(tmp_path / "run", rows, types=types)
    result = evaluated(tmp_path, "demo", bag, "--recorded", "--report", tmp_path / "report.html")
    assert [result["all"][key] for key in ("answered", "covered", "ghost")] == [0, None, None]
    assert "failed on 2 distinct frames, which count as unanswered: out of memory" in str(result["data"])
