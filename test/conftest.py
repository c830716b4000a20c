import os
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest

# Before anything starts ROS: stay on this machine, and let messages check their fields' types.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"

if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    # Namespaces do not keep /clock, /tf and /diagnostics apart. Domains up to 101 avoid Linux's ephemeral ports.
    os.environ["ROS_DOMAIN_ID"] = str(1 + int(worker.removeprefix("gw")) % 101)
    # There is a worker for each core, so these libraries' threads would only spin while they wait for one.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

ROOT = Path(__file__).parents[1]


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the workers end together."""
    longest = ("test_training.py", "test_lmo.py", "test_node.py", "test_depth.py", "test_adding.py")
    items.sort(key=lambda item: item.path.name not in longest)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    is_required = report.skipped and any(word in str(report.longrepr[-1]) for word in ("shared", "chromium"))
    if is_required and os.environ.get("PURSE_REQUIRE_DATA"):
        report.outcome, report.longrepr = "failed", f"PURSE_REQUIRE_DATA is set: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def lmo_bundle():
    return ROOT / "models" / "lmo"


@pytest.fixture(scope="session")
def depth_frames():
    """Renders of the demo object that neither trained nor calibrated its bundle."""
    from purse_ros.training.demo_object import BOP_ID, tugboat
    from purse_ros.training.simulator import simulate

    return list(islice(simulate({BOP_ID: tugboat()}, seed=7, depth=True), 30))


@pytest.fixture(scope="session")
def frames(depth_frames):
    """The same from a colour camera that is not on an arm."""
    return [replace(frame, depth=None, camera_pose=None) for frame in depth_frames]


@pytest.fixture(scope="session")
def estimator():
    from purse_ros.estimator import Estimator

    return Estimator.load("demo", simulated=True, device="cpu")


@pytest.fixture(scope="session")
def pipeline(estimator):
    """With every score."""
    from purse_ros.perception.pipeline import Pipeline

    return Pipeline(estimator.bundle, "cpu", scores=estimator.bundle.scores)


@pytest.fixture(scope="session")
def easy_frame(frames, estimator):
    """The frame with the smallest set among those that hold the truth."""

    def size(frame):
        found = estimator(frame.rgb, frame.camera)
        hit = len(found) == 1 and found[0].contains(*frame.poses_of(1))[0]
        return found[0].bounds.rotation if hit else 10

    return min(frames[:8], key=size)


@pytest.fixture(scope="session")
def easy_depth_frame(depth_frames, easy_frame):
    return next(frame for frame in depth_frames if frame.rgb is easy_frame.rgb)


@pytest.fixture(scope="session")
def bop_folder(frames, tmp_path_factory):
    from purse_ros.datasets.bop import write_scene

    root = tmp_path_factory.mktemp("bop")
    write_scene(root / "test" / "000001", frames)
    return root


@pytest.fixture
def bundle_copy(tmp_path):
    from purse_ros.bundle import DEMO_BUNDLE

    return Path(shutil.copytree(DEMO_BUNDLE, tmp_path / "my bundle"))


@pytest.fixture(scope="session")
def external_bundle(frames, tmp_path_factory):
    """For the demo object. The first 18 frames calibrate it, with poses from the source `mine`."""
    from external_source import given_poses

    from purse_ros.cli import main
    from purse_ros.datasets.bop import write_scene
    from purse_ros.datasets.bop_results import write_results
    from purse_ros.training.demo_object import write_tugboat

    folder = tmp_path_factory.mktemp("external")
    write_tugboat(folder / "tugboat.ply")
    bundle, results = (
        str(folder / "bundle"),
        write_results(folder / "mine_demo-test.csv", given_poses(frames[:18], 0)),
    )
    write_scene(folder / "000001", frames[:18], simulated=True)
    assert main(["adopt", str(folder / "tugboat.ply"), "--units", "m", "--external", "--out", bundle]) == 0
    assert (
        main(
            [
                "calibrate",
                bundle,
                str(folder / "000001"),
                "--poses",
                str(results),
                "--every-frame",
                "--precision",
                "int8",
            ]
        )
        == 0
    )
    return folder / "bundle"


@pytest.fixture(scope="module")
def browser():
    from browser import chromium

    with chromium() as window:
        yield window
