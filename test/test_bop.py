import json

import numpy as np
import pytest

from purse_ros.datasets.bop import BopFolder, write_scene
from purse_ros.support.files import write_whole


@pytest.fixture
def scene(frames, tmp_path):
    write_scene(tmp_path / "test" / "000001", frames[:2])
    return tmp_path / "test" / "000001"


def test_frames_come_back_as_written_from_the_root_the_split_or_the_scene(scene, frames):
    for folder in (scene.parents[1], scene.parent, scene):
        for read, written in zip(BopFolder(folder), frames[:2], strict=True):
            assert read.digest == written.digest
            assert read.camera.matches(written.camera)
            np.testing.assert_allclose(read.labels[0].pose, written.labels[0].pose, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda truth: truth.pop("1"), "lacks frame 1"),
        (lambda truth: truth["0"][0].update(cam_t_m2c=[0.01, 0.02, 0.6]), "millimetres"),
        (lambda truth: truth["0"][0].update(cam_R_m2c=[1, 0, 0, 0, 1, 0, 0, 0, -1]), "not a rotation"),
        (lambda truth: truth["0"][0].pop("obj_id"), "obj_id"),
    ],
)
def test_bad_labels_are_refused(scene, change, cause):
    truth = json.loads((scene / "scene_gt.json").read_text())
    change(truth)
    (scene / "scene_gt.json").write_text(json.dumps(truth))
    with pytest.raises(ValueError, match=cause):
        BopFolder(scene)


def test_a_missing_or_truncated_picture_is_never_passed_over(scene):
    picture = scene / "rgb" / "000001.png"
    picture.write_bytes(picture.read_bytes()[:5000])
    with pytest.raises(ValueError, match="truncated"):
        list(BopFolder(scene))
    picture.unlink()
    with pytest.raises(ValueError, match="lacks frame 1"):
        BopFolder(scene)


def test_a_wrong_split_lists_those_that_exist(scene):
    with pytest.raises(ValueError, match="--split test"):
        BopFolder(scene.parents[1], "val")


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    write_whole(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        write_whole(tmp_path / "file", "not bytes")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
