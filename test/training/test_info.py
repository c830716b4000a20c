import re
import shlex
import shutil

import cv2
import numpy as np
import pytest
import trimesh
from mesh_samples import CASES, write, write_collada

from purse_ros.bundle import DEMO_BUNDLE, Bundle
from purse_ros.cli import main
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.thresholds import frames_needed, rank


@pytest.fixture
def info(capsys):
    def run(*words, status=0):
        assert main(["info", *map(str, words)]) == status
        return "".join(capsys.readouterr())

    return run


def test_a_bundles_objects_cameras_and_precisions_are_listed(info):
    text = info("demo")
    assert re.search(r"tugboat +1 +152 +16 +1 +its own", text)
    assert re.findall(r"Calibrated in (\w+) on \d+ distinct rendered", text) == ["int8", "float32"]
    assert "640×480, fx 600.0" in text
    assert "Next: a calibration on renders" in text


def test_the_frames_that_are_said_to_be_missing_are_just_enough(info, lmo_bundle):
    text = info(lmo_bundle, "--epsilon", 0.02, "--delta", 0.05)
    count, least, more = re.search(r"(?m)^duck +(\d+) +(0\.\d+) +(\d+)$", text).groups()
    assert int(count) == Calibration.load(lmo_bundle, None).of("duck", "pose").rows
    assert [rank(int(count) + int(more) - fewer, 0.02, 0.05) for fewer in (0, 1)] == [1, 0]
    assert rank(int(count), float(least), 0.05) == 1
    assert f"needs {frames_needed(0.02, 0.05)}. Add" in text.splitlines()[-1]
    assert "purse evaluate" in info(lmo_bundle).splitlines()[-1]


def test_a_stale_or_missing_calibration_is_reported(info, bundle_copy):
    manifest = bundle_copy / "manifest.json"
    manifest.write_text(re.sub(r'"min_confidence": [\d.]+', '"min_confidence": 0.77', manifest.read_text()))
    assert re.search(
        r"(?s)int8 calibration cannot be used.*other weights.*Next: calibrate", info(bundle_copy)
    )
    for path in bundle_copy.glob("calibration.*"):
        path.unlink()
    assert re.search(r"(?s)not calibrated.*needs 9 frames.*Next: calibrate", info(bundle_copy))


@pytest.mark.parametrize(
    ("made", "given", "cause"),
    [
        ("run/metadata.yaml", "run", "is a bag"),
        ("run/run_0.db3", "run", "is a bag"),
        ("run.mcap", "run.mcap", "is a bag"),
        ("data/test/000001/scene_camera.json", "data", "is a BOP data set"),
        ("parts.training/job.json", "parts", r"has not finished.*purse train --out \S+parts --resume"),
        ("parts.training/job.json", "parts.training", r"has not finished.*--out \S+parts --resume"),
        ("part.stl", "part.stl", "is a file"),
    ],
)
def test_what_is_no_bundle_is_called_what_it_is(tmp_path, made, given, cause):
    write(tmp_path / made, "")
    with pytest.raises(ValueError, match=cause):
        Bundle.load(tmp_path / given)


def test_a_finished_runs_state_points_to_its_bundle(info, tmp_path):
    write(tmp_path / "parts.training/job.json", "")
    (tmp_path / "parts").symlink_to(DEMO_BUNDLE)
    assert "Give the bundle that it wrote" in info(tmp_path / "parts.training", status=1)


def test_a_mesh_is_described_and_drawn(info, tmp_path):
    box = trimesh.creation.box((100, 60, 40)).apply_translation((300, 0, 20))
    box.visual.vertex_colors = (255, 0, 0)
    box.export(path := tmp_path / "my box.ply")
    text = info(path, "--units", "mm", "--picture", tmp_path / "box.png")
    for fact in ("100 × 60 × 40 mm", "24,800 mm²", "RGB 255, 0, 0", "outside", "(300, 0, 20) mm"):
        assert fact in text
    assert {str(path), "my box=x:2", "my box=y:2"} < set(shlex.split(text.splitlines()[-1]))
    blue, _, red = cv2.imread(str(tmp_path / "box.png")).T
    assert 0.15 < np.mean((red > 90) & (blue == 0)) < 0.6


def test_a_suggested_symmetry_comes_with_what_it_gives_up(info, tmp_path):
    tab = trimesh.creation.box((10, 12, 5)).apply_translation((55, 15, 0))
    (trimesh.creation.box((100, 50, 20)) + tab).export(path := tmp_path / "mount.stl")
    *_, caveat, command = info(path, "--units", "mm").splitlines()
    assert "--symmetry" in command
    assert "Drop it if your robot must know" in caveat


def test_a_package_path_is_found_in_a_sourced_workspace(info, tmp_path, monkeypatch):
    write_collada(tmp_path / "install/share/my_robot/meshes/u.dae")
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path}/other:{tmp_path}/install")
    assert "1,100 mm²" in info("package://my_robot/meshes/u.dae")
    assert "my_arm is not on AMENT_PREFIX_PATH" in info("package://my_arm/meshes/u.dae", status=1)


def test_a_readers_warning_reaches_the_user(info, tmp_path):
    folder = shutil.copytree(CASES / "obj_mtl_not_shipped", tmp_path / "meshes")
    assert re.search(r"(?s)Colours +none.*Warning: .*part\.mtl", info(folder, "--units", "mm"))


def test_an_option_for_the_other_kind_is_refused(info):
    assert "Drop --units" in info("demo", "--units", "mm", status=1)
    assert "Drop --epsilon" in info(CASES / "glb_draco/part.glb", "--epsilon", 0.1, status=1)
