from itertools import product

import numpy as np
import pytest
from pose_problems import CAMERA, discs, spins, turn
from scipy.spatial.transform import Rotation

from purse_ros.geometry import PoseCut, Purse, Verdict

BOX = np.array(list(product((-0.06, 0.06), (-0.04, 0.04), (-0.02, 0.02))))
HOME = turn([0.2, -0.3, 0.5]), np.array([0.05, -0.05, 0.7])
FACES = np.vstack([np.eye(3), -np.eye(3)])


@pytest.fixture(scope="module")
def purse():
    return discs(BOX, *HOME, 3)


def is_member(purse, pose):
    return purse.contains(pose[0][None], pose[1][None])[0]


def placed(points, pose):
    return points @ pose[0].T + pose[1]


def cube(center, half):
    return FACES, FACES @ center + half


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
def test_reach_is_within_the_tolerance_of_its_witness(purse, tolerance):
    points = np.random.default_rng(0).normal(0, 0.04, (100, 3))
    reach = purse.reach(points, FACES, tolerance)
    assert ((reach.attained <= reach.upper) & (reach.upper <= reach.attained + tolerance)).all()
    for direction, attained, witness in zip(FACES, reach.attained, reach.witnesses, strict=True):
        assert is_member(purse, witness)
        assert (placed(points, witness) @ direction).max() == pytest.approx(attained)


def test_reach_over_a_bare_cut_is_known_in_closed_form():
    purse = discs(BOX, np.eye(3), HOME[1], 1000, cut=PoseCut(np.eye(3), HOME[1], 0.3, 0.02))
    reach = purse.reach([[0.1, 0, 0]], [[2, 0, 0], [0, 1, 0]], 1e-4)
    exact = np.array([2 * (0.05 + 0.02 + 0.1), -0.05 + 0.02 + 0.1 * np.sin(0.3)])
    assert ((exact <= reach.upper) & (reach.upper <= exact + 2e-4)).all()


def test_reach_covers_where_a_symmetry_puts_the_points():
    purse = discs(BOX, np.eye(3), HOME[1], 1, symmetries=spins(2, through=(0.01, 0, 0)))
    reach = purse.reach([[0.2, 0, 0]], [[-1, 0, 0]])
    assert reach.upper[0] == pytest.approx(0.18 - HOME[1][0], abs=0.01)
    assert is_member(purse, reach.witnesses[0])
    assert -placed(np.array([0.2, 0, 0]), reach.witnesses[0])[0] == pytest.approx(reach.attained[0])


def test_an_unbounded_set_still_has_a_near_end():
    purse = discs(BOX, *HOME, 100)
    reach = purse.reach(BOX, [[0, 0, 1], [0, 0, -1]], tolerance=0.01)
    assert reach.upper[0] == np.inf
    assert reach.upper[1] <= reach.attained[1] + 0.01
    assert purse.clear_of(BOX, [[0, 0, 1]], [0.05]).verdict is Verdict.HOLDS
    assert purse.clear_of(BOX, [[0, 0, -1]], [-100]).verdict is Verdict.FAILS
    assert purse.within(*HOME, np.inf, 100).verdict is Verdict.FAILS


def test_within_decides_one_percent_either_side_of_the_truth(purse):
    bounds = purse.bounds(*HOME, tolerance=0.002)
    angle, distance = bounds.rotation, bounds.translation
    assert purse.within(*HOME, 1.01 * angle, 1.01 * distance).verdict is Verdict.HOLDS
    turned, moved = purse.within(*HOME, 0.99 * angle, np.inf), purse.within(*HOME, np.inf, 0.99 * distance)
    assert turned.verdict is moved.verdict is Verdict.FAILS
    assert is_member(purse, turned.witness)
    assert is_member(purse, moved.witness)
    assert Rotation.from_matrix(HOME[0].T @ turned.witness[0]).magnitude() > 0.99 * angle
    assert np.linalg.norm(moved.witness[1] - HOME[1]) > 0.99 * distance


def test_a_narrow_cut_is_a_cylinder_along_the_line_of_sight():
    purse = discs(BOX, *HOME, 1000, cut=PoseCut(*HOME, 0.3, 0.05, 0.01))
    sight = HOME[1] / np.linalg.norm(HOME[1])
    side = np.cross(sight, [0, 1, 0]) / np.linalg.norm(np.cross(sight, [0, 1, 0]))
    reach = purse.reach([purse.center], [sight, side], 1e-5).upper - [sight @ HOME[1], 0]
    assert reach == pytest.approx([0.05, 0.01], abs=2e-5)
    aside = np.linalg.norm(np.cross(purse.sample(2000, np.random.default_rng(0)).translation, sight), axis=1)
    assert np.mean(aside < 0.01 / np.sqrt(2)) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("symmetries", [None, spins(36, through=(0.01, 0, 0))])
def test_a_far_origin_costs_nothing_at_the_centre(symmetries):
    away = np.eye(4)
    away[:3, 3] = 2.0, 0.3, -0.1
    moved = HOME[0], HOME[1] - HOME[0] @ away[:3, 3]
    near = discs(BOX, *HOME, 3, symmetries=symmetries)
    far = Purse(
        BOX + away[:3, 3], near.centers, near.shapes, CAMERA, away @ near.symmetries @ np.linalg.inv(away)
    )
    wanted, found = near.bounds(*HOME), far.bounds(*moved)
    assert found.center_translation == pytest.approx(wanted.translation, rel=0.06)
    limits = 1.01 * wanted.rotation, 1.01 * wanted.translation
    assert far.within(*moved, *limits, point=far.center).verdict is Verdict.HOLDS
    assert far.within(*moved, *limits).verdict is Verdict.FAILS


def test_each_of_a_grasps_axes_has_its_own_limit(purse):
    point, axes = BOX[3], turn([0.5, 0.1, -0.9])
    directions, place = (HOME[0] @ axes).T, placed(point, HOME)
    both_ways = np.vstack([directions, -directions])
    exact = (purse.reach([point], both_ways, 1e-6).upper - both_ways @ place).reshape(2, 3).max(axis=0)

    def ask(limits):
        return purse.within(*HOME, np.inf, np.inf, point=point, max_offsets=limits, axes=axes)

    assert ask(1.01 * exact).verdict is Verdict.HOLDS
    for axis in range(3):
        answer = ask(np.where(np.arange(3) == axis, 0.99, 1.01) * exact)
        assert answer.verdict is Verdict.FAILS
        assert is_member(purse, answer.witness)
        assert abs((placed(point, answer.witness) - place) @ directions[axis]) > 0.99 * exact[axis]


def test_within_is_modulo_symmetry(purse):
    flipped = HOME[0] @ turn([0, 0, np.pi]), HOME[1]
    assert purse.within(*flipped, 0.3, 0.1).verdict is Verdict.FAILS
    assert discs(BOX, *HOME, 3, symmetries=spins(2)).within(*flipped, 0.3, 0.1).verdict is Verdict.HOLDS


def test_too_little_work_leaves_a_question_undecided(purse):
    assert purse.within(*HOME, 0.3, 0.1, work_limit=0).verdict is Verdict.UNDECIDED


def test_an_empty_set_never_says_that_anything_holds(purse):
    empty = Purse(BOX, purse.centers[[1, 0, 2, 3, 4, 5, 6, 7]], purse.shapes, CAMERA)
    assert empty.within(*HOME, np.inf, np.inf).verdict is Verdict.UNDECIDED
    assert empty.clear_of(BOX, [[0, 0, 1]], [-1]).verdict is Verdict.UNDECIDED
    reach = empty.reach(BOX, FACES)
    assert reach.empty
    assert (reach.upper == np.inf).all()


def test_a_wall_is_decided_a_tenth_of_a_millimetre_either_side(purse):
    normal = np.array([0.6, 0, -0.8])
    touching = -purse.reach(BOX, [-normal], tolerance=2e-5).upper[0]
    assert purse.clear_of(BOX, [3 * normal], [3 * (touching - 1e-4)]).verdict is Verdict.HOLDS
    answer = purse.clear_of(BOX, [normal], [touching + 1e-4])
    assert answer.verdict is Verdict.FAILS
    assert is_member(purse, answer.witness)
    assert (placed(BOX, answer.witness) @ normal).min() <= touching + 1e-4


def test_a_box_that_no_face_separates_is_cleared_past_its_edge():
    pose = turn([0, 0, np.pi / 4]), np.array([0, 0, 0.7])
    purse, obstacle = discs(BOX, *pose, 2), cube([0.1, -0.1, 0.7], 0.06)
    assert (-purse.reach(BOX, -FACES).attained < obstacle[1]).all()
    assert purse.clear_of(BOX, *obstacle).verdict is Verdict.HOLDS


def test_a_small_box_that_a_corner_can_enter_fails(purse):
    member = [part[0] for part in purse.sample(1, np.random.default_rng(0))]
    normals, offsets = cube(placed(BOX[5], member), 2e-4)
    answer = purse.clear_of(BOX, normals, offsets)
    assert answer.verdict is Verdict.FAILS
    assert is_member(purse, answer.witness)
    assert (placed(BOX, answer.witness) @ normals.T <= offsets).all(axis=1).any()


def test_an_obstacle_between_the_points_is_never_cleared(purse):
    assert purse.clear_of(BOX, *cube(HOME[1], 0.002)).verdict is Verdict.UNDECIDED


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda purse: purse.reach(np.empty((0, 3)), FACES), "at least one point"),
        (lambda purse: purse.reach(BOX, [[0, 0, 0]]), "zero vector"),
        (lambda purse: purse.within(*HOME, np.nan, 1), "max_angle"),
        (lambda purse: purse.within(*HOME, 10, 1), "radians"),
        (lambda purse: purse.within(*HOME, 1, 1, max_offsets=[1, 1]), "max_offsets must have shape"),
        (lambda purse: purse.within(*HOME, 1, 1, max_offsets=[1, -1, 1]), "max_offsets must be zero"),
        (lambda purse: purse.clear_of(BOX, *(-part for part in cube(HOME[1], 0.2))), "holds no point"),
        (lambda purse: purse.within(2 * HOME[0], HOME[1], 1, 1), "orthonormal"),
        (lambda purse: purse.clear_of(BOX, FACES, [0]), "offsets must have shape"),
        (lambda purse: purse.clear_of(BOX, np.empty((0, 3)), []), "at least one normal"),
    ],
)
def test_a_malformed_question_is_refused(purse, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(purse)
