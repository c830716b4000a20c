from dataclasses import replace

import numpy as np
import pytest
import trimesh
from mesh_samples import CASES, normals
from PIL import Image
from scipy.spatial import ConvexHull

from purse_ros.geometry.camera import project
from purse_ros.networks.template import draw_template, shows_backs
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.renderer import Canvas, Finish, Lighting
from purse_ros.objects.resting import standing_rotation
from purse_ros.objects.symmetry import Symmetry
from purse_ros.settings import NetworkSettings
from purse_ros.training.demo_object import tugboat
from purse_ros.training.job import TrainingJob
from purse_ros.training.mesh_files import read_mesh
from purse_ros.training.objects import read_objects
from purse_ros.training.shapes import BALL
from purse_ros.training.symmetries import Shape

MATRIX = np.array([[200.0, 0, 31.5], [0, 200, 31.5], [0, 0, 1]])
QUADRANTS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.uint8)
# A 10 cm square whose picture is upright to a camera that looks along +z.
SQUARE_OBJ = """mtllib square.mtl
v -5 5 0\nv 5 5 0\nv 5 -5 0\nv -5 -5 0
vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1
usemtl print
f 1/1 2/2 3/3 4/4
"""


def render(mesh, translation=(0, 0, 0.5)):
    pose, canvas, image = np.eye(4), Canvas(MATRIX, 64, 64), np.zeros((64, 64, 3), np.float32)
    pose[:3, 3] = translation
    canvas.draw(mesh, pose, Finish(np.ones(3), np.zeros(3), 0.0, 4))
    canvas.shade(image, Lighting(np.ones(3), np.zeros((0, 3)), np.zeros((0, 3))))
    return canvas, image


@pytest.fixture
def square(tmp_path):
    (tmp_path / "square.obj").write_text(SQUARE_OBJ)
    (tmp_path / "square.mtl").write_text("newmtl print\nKd 1 1 1\nmap_Kd my print.png\n")
    Image.fromarray(QUADRANTS.repeat(16, axis=0).repeat(16, axis=1)).save(tmp_path / "my print.png")
    return tmp_path / "square.obj"


@pytest.fixture
def box(tmp_path):
    trimesh.creation.box((100, 60, 40)).apply_translation((300, 0, 20)).export(tmp_path / "box.stl")
    return tmp_path / "box.stl"


def test_the_renderer_agrees_with_the_projection_to_a_fraction_of_a_pixel():
    translation = np.array([0.013, -0.021, 0.5])
    canvas, _ = render(Mesh.plain(BALL.vertices * 0.08, BALL.faces), translation)
    center = np.argwhere(canvas.owner == 0).mean(axis=0)[::-1]
    np.testing.assert_allclose(
        center, project(np.zeros((1, 3)), np.eye(3), translation, MATRIX)[0], atol=0.15
    )
    assert 1 / canvas.inverse_depth.max() == pytest.approx(0.46, abs=1e-3)


def test_a_mesh_with_no_colours_is_drawn_white():
    canvas, image = render(Mesh.plain(BALL.vertices * 0.08, BALL.faces))
    np.testing.assert_array_equal(image[canvas.owner == 0], 1)


def test_faces_that_are_turned_away_are_skipped_only_where_none_can_be_seen():
    ball = trimesh.creation.icosphere(2, 0.04)
    closed, bowl, inside_out = (
        Mesh.plain(ball.vertices, faces)
        for faces in (ball.faces, ball.faces[ball.triangles_center[:, 2] < 0.03], ball.faces[:, ::-1])
    )
    assert [shows_backs(mesh) for mesh in (closed, bowl, inside_out)] == [False, True, True]
    pose = np.column_stack([np.eye(3), (0.01, 0.02, 0.5)])
    whole, fronts = (draw_template(closed, pose, MATRIX, 64, None, backs).image for backs in (True, False))
    assert whole.any()
    np.testing.assert_array_equal(whole, fronts)


@pytest.mark.parametrize("form", ["obj", "windows obj", "glb"])
def test_textures_are_the_right_way_up(square, form):
    if form == "glb":
        trimesh.load(square).export(square := square.with_suffix(".glb"))
    if form == "windows obj":
        for path in (square, square.with_suffix(".mtl")):
            path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    _, image = render(read_mesh(square, "cm").mesh)
    np.testing.assert_allclose(image[22:43:20, 22:43:20], QUADRANTS / 255, atol=0.02)


def test_a_missing_texture_is_named(square):
    (square.parent / "my print.png").unlink()
    with pytest.raises(ValueError, match=r"my print\.png"):
        read_mesh(square, "cm")


def test_a_files_colours_can_be_set_aside(square):
    (model,), (mesh,), _ = read_objects([square], "cm", None, [], 8, keep_colors=False)
    assert (model.mesh.has_colors, mesh.has_colors, len(mesh.textures)) == (False, False, 0)


def test_parts_that_share_a_texture_keep_one_copy(square):
    printed = read_mesh(square, "cm").mesh
    joined = Mesh.join([printed, Mesh.plain(BALL.vertices, BALL.faces[:1]), printed])
    assert (len(joined.textures), joined.face_textures.tolist()) == (1, [0, 0, -1, 0, 0])


def test_simplifying_keeps_a_thin_panels_faces_flat_and_its_colours_apart():
    panel = trimesh.creation.box((0.2, 0.1, 0.002)).subdivide(iterations=6)
    panel.unmerge_vertices()
    colors = np.abs(panel.face_normals).repeat(3, axis=0)
    turn = trimesh.transformations.euler_matrix(0.3, 0.5, 0.2)[:3, :3]
    simple = Mesh.plain(panel.vertices @ turn.T, panel.faces, colors).medium
    assert len(simple.faces) < len(panel.faces) / 4
    facing = np.abs(normals(simple) @ turn)
    assert np.average(facing.max(axis=1) > np.cos(np.radians(0.1)), weights=simple.face_areas) > 0.999
    assert np.average(simple.colors[simple.faces].max(axis=2).min(axis=1), weights=simple.face_areas) > 0.999
    assert simple.face_areas.sum() == pytest.approx(panel.area, rel=0.01)


def test_a_bop_id_may_be_zero():
    models = read_objects([CASES / "bop_id_zero/models"], None, None, [], 8).models
    assert [model.bop_id for model in models] == [0, 1]


@pytest.mark.parametrize("axis", ["x", "y", "z", "-x", "-y", "-z"])
def test_standing_turns_the_up_axis_to_z_without_mirroring(axis):
    up = np.eye(3)["xyz".index(axis[-1])] * (-1 if "-" in axis else 1)
    np.testing.assert_array_equal(standing_rotation(axis) @ up, (0, 0, 1))
    assert np.linalg.det(standing_rotation(axis)) == pytest.approx(1)


def test_a_glb_keeps_its_frame_and_stands_on_its_y_axis_also_when_resumed(tmp_path):
    trimesh.creation.box((0.02, 0.1, 0.04)).export(tmp_path / "tower.glb")
    models, meshes, up_axes = read_objects([tmp_path / "tower.glb"], None, None, [], 8)
    np.testing.assert_allclose(meshes[0].bounds[1], (0.01, 0.05, 0.02), atol=1e-6)
    models = (replace(models[0], resting=up_axes[0]),)
    TrainingJob(models, meshes, None, True, 1, 0, 0, NetworkSettings()).save(tmp_path)
    stage, rng = TrainingJob.load(tmp_path).stage(), np.random.default_rng(0)
    scenes = [stage.arrange(0, [], 5, 1, rng) for _ in range(20)]
    assert np.median([scene.items[0].pose[:3, 1] @ scene.up for scene in scenes]) == pytest.approx(1)


def test_a_glb_keeps_its_nodes_transforms_and_colours(tmp_path):
    scene = trimesh.Scene()
    for color, x in (((255, 0, 0), -0.04), ((0, 0, 255), 0.04)):
        part = trimesh.creation.box((0.05, 0.05, 0.05))
        part.visual.vertex_colors = color
        scene.add_geometry(part, transform=trimesh.transformations.translation_matrix((x, 0, 0)))
    scene.export(tmp_path / "pair.glb")
    _, image = render(read_mesh(tmp_path / "pair.glb", "m").mesh)
    np.testing.assert_allclose(image[32, [15, 48]], [[1, 0, 0], [0, 0, 1]], atol=1e-5)


@pytest.mark.parametrize(("units", "cause"), [(None, "does not state its units"), ("m", "123 m across")])
def test_units_are_never_guessed(box, units, cause):
    with pytest.raises(ValueError, match=cause):
        read_objects([box], units, None, [], 8)


@pytest.mark.parametrize(
    ("suffix", "options"), [("ply", {}), ("ply", {"encoding": "ascii"}), ("stl", {}), ("glb", {})]
)
@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_a_truncated_mesh_is_refused(tmp_path, suffix, options, share):
    data = trimesh.creation.icosphere(radius=0.05).export(file_type=suffix, **options)
    (tmp_path / f"ball.{suffix}").write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match=f"ball.{suffix}"):
        read_mesh(tmp_path / f"ball.{suffix}", "m")


def test_the_hull_encloses_the_mesh_closely(estimator):
    vertices, hull = tugboat().vertices, ConvexHull(estimator.bundle.objects[0].hull)
    assert (vertices @ hull.equations[:, :3].T + hull.equations[:, 3]).max() <= 0
    assert hull.volume < 1.05 * ConvexHull(vertices).volume


def test_declared_symmetries_make_a_group_about_the_objects_own_centre(box):
    (model,), (mesh,), _ = read_objects([box], "mm", None, ["box=z:2", "box=x:2"], 8)
    assert len(model.symmetry.transforms) == 4
    assert not mesh.has_colors
    for transform in model.symmetry.transforms:
        moved = mesh.vertices @ transform[:3, :3].T + transform[:3, 3]
        np.testing.assert_allclose([moved.min(axis=0), moved.max(axis=0)], mesh.bounds, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"), [("box=z:4", "does not have"), ("lid=z:2", "names are box"), ("z2", "NAME=")]
)
def test_a_wrong_symmetry_is_refused(box, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_objects([box], "mm", None, [text], 8)


def test_every_turn_of_a_cylinder_gets_the_same_label(tmp_path):
    trimesh.creation.cylinder(0.03, 0.1).apply_translation((0.2, 0, 0)).export(tmp_path / "can.ply")
    (model,), *_ = read_objects([tmp_path / "can.ply"], "m", None, ["can=z:inf"], 8)
    pose = trimesh.transformations.compose_matrix(angles=(1, 0.3, 2), translate=(0, 0, 0.6))
    labels = [model.symmetry.facing_copies(pose @ turn) for turn in model.symmetry.transforms[::17]]
    np.testing.assert_allclose(labels, [labels[0]] * len(labels), atol=1e-9)


def test_a_bop_models_folder_brings_its_ids_units_and_symmetries(shared_data):
    (duck, eggbox), *_ = read_objects(
        [shared_data / f"lmo/models/obj_{n:06}.ply" for n in (9, 10)], None, None, [], 8
    )
    assert (duck.bop_id, len(duck.symmetry.transforms), len(eggbox.symmetry.transforms)) == (9, 1, 2)
    assert duck.diameter == pytest.approx(0.109, abs=1e-4)


@pytest.mark.parametrize("shape", ["box", "cylinder", "tilted cylinder", "hexagon"])
def test_an_undeclared_symmetry_is_noticed_and_the_advice_works(tmp_path, shape):
    mesh = trimesh.creation.box((0.1, 0.06, 0.04))
    if shape != "box":
        mesh = trimesh.creation.cylinder(0.03, 0.1, sections=6 if shape == "hexagon" else 48)
    if shape == "tilted cylinder":
        mesh.apply_transform(trimesh.transformations.euler_matrix(0.5, 0.7, 0))
    mesh.export(tmp_path / "part.stl")
    (model,), *_ = read_objects([tmp_path / "part.stl"], "m", None, [], 8)
    advice = list(model.near_symmetry_options)
    (model,), *_ = read_objects([tmp_path / "part.stl"], "m", None, advice, 8)
    assert len(model.symmetry.transforms) == {"box": 4, "hexagon": 12}.get(shape, 240)
    assert (model.near_symmetry_options, len(model.near_symmetries)) == ((), 0)


def test_a_print_breaks_a_shapes_symmetry(square):
    (model,), *_ = read_objects([square], "cm", None, [], 8)
    assert "z:" not in " ".join(model.near_symmetry_options)


def with_tab(shape):
    """In millimetres. Without the tab, each is symmetric about the z axis."""

    def box(size, place):
        return trimesh.creation.box(size).apply_translation(place)

    walls = [box((6, 40, 28), (x, 0, 20)) for x in (-24, 24)]
    parts = {
        "mount": [box((90, 40, 6), (0, 0, 3)), *walls, box((8, 10, 7), (38, 12, 9.5))],
        "mount with a tab that sticks out": [
            box((90, 40, 6), (0, 0, 3)),
            *walls,
            box((8, 14, 6), (49, 12, 3)),
        ],
        "block": [box((60, 40, 30), (0, 0, 0)), box((6, 14, 14), (33, 10, 6))],
        "can": [trimesh.creation.cylinder(20, 60, sections=64), box((5, 14, 14), (22, 0, 20))],
    }
    return trimesh.util.concatenate(parts[shape])


@pytest.mark.parametrize("angles", [(0, 0, 0), (0.5, 0.7, 0.2)], ids=["upright", "tilted"])
@pytest.mark.parametrize(
    ("shape", "copies"), [("mount", 2), ("mount with a tab that sticks out", 2), ("block", 4), ("can", 240)]
)
def test_a_tab_that_shifts_the_centroid_hides_no_turn(tmp_path, shape, copies, angles):
    place = trimesh.transformations.compose_matrix(angles=angles, translate=(30, -20, 10))
    with_tab(shape).apply_transform(place).export(path := tmp_path / "part.stl")
    (model,), *_ = read_objects([path], "mm", None, [], 8)
    (declared,), *_ = read_objects([path], "mm", None, list(model.near_symmetry_options), 8)
    assert len(declared.symmetry.transforms) == copies
    assert declared.near_symmetry_options == ()
    place[:3, 3] /= 1000
    for motions in (model.near_symmetries, declared.symmetry.transforms):
        # In the part's own frame, each keeps the origin and the z axis. One is the half turn.
        own = np.linalg.inv(place) @ motions @ place
        assert np.abs(own[:, :3, 3]).max() < 3e-4
        assert np.abs(own[:, :2, 2]).max() < 0.01
        assert np.abs(own[:, :3, :3] - np.diag([-1, -1, 1])).max(axis=(1, 2)).min() < 0.01


def test_the_tugboat_is_near_no_symmetry():
    assert Shape("tugboat", tugboat()).nearly_symmetric([], Symmetry())[0] == ()


def test_an_exact_symmetry_is_not_moved_by_a_fit(tmp_path):
    trimesh.creation.box((100, 60, 40)).export(tmp_path / "box.stl")
    (model,), *_ = read_objects([tmp_path / "box.stl"], "mm", None, ["box=z:2"], 8)
    np.testing.assert_allclose(model.symmetry.transforms[1], np.diag([-1, -1, 1, 1]), atol=1e-9)
