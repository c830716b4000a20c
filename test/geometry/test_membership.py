import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from independent_members import slacks
from pose_problems import CAMERA, KINDS, discs, make_problem, spins, turn

from purse_ros.geometry import Answer, PoseCut, Purse, Verdict, average_pose

POINTS = 0.05 * np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
HOME = np.eye(3), np.array([0, 0, 1.0])
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def poses_near(problem, seed):
    rng = np.random.default_rng(seed)
    (rotation, translation), centroid = problem.truth, problem.purse.points.mean(axis=0)
    noise = rng.normal(size=(50, 6)) * 10 ** rng.uniform(-5, -1, (50, 1))
    rotations = turn(noise[:, :3]) @ rotation
    return rotations, (rotation @ centroid + translation) * (1 + noise[:, 3:]) - rotations @ centroid


@seeded
@given(st.sampled_from([kind for kind in KINDS if kind != "symmetric"]), st.integers(0, 999))
def test_margins_follow_the_definition(kind, seed):
    problem = make_problem(kind, seed)
    poses = poses_near(problem, seed)
    columns = slacks(problem.purse, *poses)
    ratios = np.delete(columns, len(problem.purse.points), axis=1).min(axis=1)
    expected = np.where(columns[:, len(problem.purse.points)] > 0, ratios, -np.inf)
    np.testing.assert_allclose(problem.purse.margins(*poses), expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(problem.purse.contains(*poses), expected >= 0)


@seeded
@given(st.integers(0, 999), st.tuples(*[st.floats(-10, 10)] * 3))
def test_moving_the_origin_changes_no_margin(seed, shift):
    problem = make_problem("cut", seed)
    purse, cut, (rotations, translations) = problem.purse, problem.purse.cut, poses_near(problem, seed)
    moved_cut = PoseCut(
        cut.rotation, cut.translation - cut.rotation @ shift, cut.angle, cut.distance, cut.across
    )
    moved = Purse(purse.points + shift, purse.centers, purse.shapes, CAMERA, cut=moved_cut)
    margins = moved.margins(rotations, translations - rotations @ shift)
    np.testing.assert_allclose(margins, purse.margins(rotations, translations), atol=1e-7)


@seeded
@given(st.integers(0, 999))
def test_a_set_rebuilt_from_its_attributes_gives_the_same_margins(seed):
    problem = make_problem("symmetric", seed)
    purse, poses = problem.purse, poses_near(problem, seed)
    rebuilt = Purse(
        purse.points, purse.centers, purse.shapes, purse.camera_matrix, purse.symmetries, purse.cut
    )
    np.testing.assert_array_equal(rebuilt.margins(*poses), purse.margins(*poses))


def test_membership_tries_exactly_the_listed_symmetries():
    quarters = spins(4, through=(0.01, 0, 0))
    purse = discs(POINTS, *HOME, 3, symmetries=quarters[:2])
    inside = purse.contains(quarters[:, :3, :3], quarters[:, :3, 3] + HOME[1])
    assert inside.tolist() == [True, False, False, True]


def test_a_pose_behind_the_camera_is_outside_though_it_projects_into_the_sets():
    flat = POINTS * (1, 1, 0)
    assert discs(flat, *HOME, 3).margins([np.diag([-1.0, -1, 1])], [-HOME[1]]).tolist() == [-np.inf]


def test_a_cut_of_zero_radius_holds_its_centre_alone():
    purse = discs(POINTS, *HOME, 3, cut=PoseCut(*HOME, 0, 0))
    assert purse.contains([HOME[0]] * 2, [HOME[1], HOME[1] + 1e-9]).tolist() == [True, False]
    assert not purse.bounds(*HOME, work_limit=500).empty


def test_no_poses_get_no_verdicts():
    assert discs(POINTS, *HOME, 3).contains(np.empty((0, 3, 3)), np.empty((0, 3))).shape == (0,)


def test_rounded_rotations_are_accepted():
    rotation = turn([0.3, -1, 2])
    assert discs(POINTS, rotation, HOME[1], 1).contains([rotation.round(4)], [HOME[1]]).all()


@pytest.mark.parametrize(
    ("rotations", "translations", "message"),
    [
        ([np.eye(3)], [[0, 0, np.nan]], "finite"),
        ([np.full((3, 3), np.inf)], [[0, 0, 1]], "finite"),
        ([1.01 * np.eye(3)], [[0, 0, 1]], "orthonormal"),
        ([np.zeros((3, 3))], [[0, 0, 1]], "orthonormal"),
        ([np.diag([1, 1, -1])], [[0, 0, 1]], "reflection"),
        (np.eye(3), [0, 0, 1], "shape"),
        ([np.eye(3)] * 2, [[0, 0, 1]], "shape"),
    ],
)
def test_a_malformed_pose_is_an_error_and_not_a_verdict(rotations, translations, message):
    with pytest.raises(ValueError, match=message):
        discs(POINTS, *HOME, 3).contains(rotations, translations)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": POINTS[:3]}, "at least 4"),
        ({"points": np.ones((4, 3))}, "same point"),
        ({"centers": np.zeros((5, 2))}, "centers must have shape"),
        ({"centers": np.full((4, 2), np.nan)}, "centers must be finite"),
        ({"shapes": np.zeros((4, 2, 2))}, "positive definite"),
        ({"shapes": [[[1, 2], [2, 1]]] * 4}, "positive definite"),
        ({"shapes": [[[1, 0.5], [0, 1]]] * 4}, "symmetric"),
        ({"camera_matrix": CAMERA.T}, "camera_matrix"),
        ({"symmetries": spins(2)[::-1]}, "identity"),
        ({"symmetries": [np.eye(4), np.diag([1, 1, -1, 1])]}, "reflection"),
        ({"cut": 0.1}, "PoseCut"),
    ],
)
def test_a_malformed_set_is_refused_with_the_cause(change, message):
    good = {"points": POINTS, "centers": np.zeros((4, 2)), "shapes": [np.eye(2)] * 4, "camera_matrix": CAMERA}
    with pytest.raises(ValueError, match=message):
        Purse(**good | change)


@pytest.mark.parametrize("radius", [-1, np.nan])
def test_a_cut_refuses_a_meaningless_radius(radius):
    with pytest.raises(ValueError, match="distance"):
        PoseCut(*HOME, 0.1, radius)


def test_cuts_are_values():
    assert len({PoseCut(*HOME, 0.1, np.inf), PoseCut(*HOME, 0.1, np.inf), PoseCut(*HOME, 0.2, np.inf)}) == 2


def test_a_set_does_not_follow_changes_to_its_inputs():
    points = POINTS.copy()
    purse = discs(points, *HOME, 3)
    points *= 2
    assert purse.contains([HOME[0]], [HOME[1]]).all()
    assert not purse.points.flags.writeable


@pytest.mark.parametrize("answer", [Verdict.FAILS, Answer(Verdict.UNDECIDED)])
def test_an_answer_cannot_be_mistaken_for_true(answer):
    with pytest.raises(TypeError, match="three values"):
        bool(answer)


def test_the_average_of_opposite_errors_is_the_pose_between():
    rotation = turn([2, 1, -2])
    average = average_pose(turn([[0.4, 0, 0], [-0.4, 0, 0]]) @ rotation, [[0, 0, 1], [0, 1, 2]])
    np.testing.assert_allclose(average[0], rotation, atol=1e-12)
    np.testing.assert_allclose(average[1], [0, 0.5, 1.5])
    with pytest.raises(ValueError, match="zero poses"):
        average_pose(np.empty((0, 3, 3)), np.empty((0, 3)))


def test_membership_loads_no_compiler():
    program = (
        "import sys, numpy as np; from purse_ros.geometry import Purse;"
        "Purse(np.eye(4, 3), np.eye(4, 2), [np.eye(2)] * 4, np.eye(3)).contains([np.eye(3)], [[0, 0, 1]]);"
        "print('numba' in sys.modules)"
    )
    root = Path(__file__).resolve().parents[2]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True).strip() == "False"
