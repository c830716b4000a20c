"""What training takes from a part's mesh: how it rests, what it nearly repeats, and what passes for it."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from purse_ros.cli import main
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.resting import STABLE, Resting, stable_rests
from purse_ros.training.backgrounds import paintings
from purse_ros.training.objects import read_objects
from purse_ros.training.scenes import CLUTTER, Stage
from purse_ros.training.shapes import BOX, CONE
from purse_ros.training.simulator import Simulator

BRICK = replace(BOX, vertices=BOX.vertices * np.float32([0.12, 0.08, 0.04]))


def test_a_brick_rests_on_its_six_faces_and_most_on_the_largest():
    ups, shares = stable_rests(BRICK)
    assert (abs(ups).max(axis=1) > 0.999).all()
    x, y, z = (shares[abs(ups[:, axis]) > 0.9].sum() for axis in range(3))
    assert 0.05 < x < y < z
    assert shares[ups[:, 2] > 0.9].sum() == pytest.approx(z / 2, abs=0.01)


def test_how_it_rests_does_not_depend_on_the_files_axes():
    turn = Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix()
    (ups, shares), (turned, own) = map(
        stable_rests, (CONE, Mesh.plain(CONE.vertices @ turn.T + 2, CONE.faces))
    )
    for up in ups:
        assert own[turned @ turn @ up > 0.99].sum() == pytest.approx(shares[ups @ up > 0.99].sum(), abs=0.03)


def test_a_flat_sheet_lies_flat():
    sheet = Mesh.plain(0.1 * np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), [[0, 1, 2], [0, 2, 3]])
    rng, resting = np.random.default_rng(0), Resting(sheet, STABLE)
    assert np.median([abs(resting.attitude(rng)[2, 2]) for _ in range(50)]) > 0.99


def test_clutter_holds_boxes_but_none_in_the_bricks_proportions():
    rng = np.random.default_rng(0)
    stage = Stage([BRICK], [BRICK], paintings(2, rng), upright=True)
    items = [item for _ in range(200) for item in stage.arrange(CLUTTER, [CLUTTER] * 3, 3, 2, rng).items]
    sides = np.array(
        [
            np.sort(np.linalg.norm(each.pose[:3, :3], axis=0) * np.ptp(each.mesh.bounds, axis=0))
            for each in items
            if len(each.mesh.faces) == len(BOX.faces)
        ]
    )
    assert len(sides) > 30
    assert np.ptp(np.log(sides / (1, 2, 3)), axis=1).min() > 0.25


def test_a_colour_and_metal_reach_the_pictures(tmp_path):
    trimesh.creation.box((120, 80, 40)).export(path := tmp_path / "box.stl")

    def pixels(**finish):
        (model,) = read_objects([path], "mm", None, [], 8, **finish).models
        simulator = Simulator({1: model.mesh}, materials=[model.material])
        frames = [frame for frame, _ in zip(simulator.scenes(0), range(6), strict=False)]
        places = [frame.camera.matrix @ frame.poses_of(1).apply(model.center)[0] for frame in frames]
        return model, np.array(
            [f.rgb[int(y / z), int(x / z)] for f, (x, y, z) in zip(frames, places, strict=True)]
        )

    model, seen = pixels(colors=["box=#f0d000"], materials=["matte"])
    red, _, blue = np.median(seen, axis=0)
    assert model.has_known_colors
    assert red > 2 * blue
    model, seen = pixels(materials=["box=Metal"])
    assert (model.mesh.has_colors, model.has_known_colors) == (True, False)
    assert np.median(np.ptp(seen, axis=1)) < 60


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--color=lid=red", "names no object"),
        ("--color=reddish", "CSS colour"),
        ("--material=wood", "or metal"),
        ("--color=red --color=blue", "both for every object"),
        ("--material=box=metal --material=box=matte", "both for box"),
    ],
)
def test_a_finish_that_is_not_understood_is_refused(tmp_path, capsys, option, cause):
    trimesh.creation.box((120, 80, 40)).export(path := tmp_path / "box.stl")
    assert main(["train", str(path), "--units", "mm", *option.split(), "--out", str(tmp_path / "box")]) == 1
    assert cause in capsys.readouterr().err
