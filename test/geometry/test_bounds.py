from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from pose_problems import CAMERA, DATA, KINDS, discs, duck, make_problem, spins, turn
from scipy.spatial.transform import Rotation
from soundness import audit

from purse_ros.geometry import PoseCut, Purse, warm_up
from purse_ros.geometry.solver import branching, cells, certificate, cover, farthest, p3p

CORNERS = np.array(list(product((-0.05, 0.05), (-0.04, 0.04), (-0.03, 0.03))))
HOME = turn([0.4, -0.3, 1]), np.array([0.1, -0.05, 0.8])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_no_independent_member_passes_a_bound(kind):
    audits = [audit(make_problem(kind, seed), seed) for seed in range(12)]
    assert [result.faults for result in audits] == [[]] * 12
    assert kind == "empty" or np.nanmax([result.closeness for result in audits]) > 0.99


def test_the_bound_on_a_cell_holds_and_is_nearly_reached():
    rng = np.random.default_rng(0)
    lattice = np.array(list(product(np.linspace(-1, 1, 7), repeat=3)))
    for _ in range(300):
        frame, matrix = turn(rng.normal(size=3)), rng.normal(size=(3, 3))
        center, half = rng.uniform(-1, 1, 3), 10 ** rng.uniform(-3, 0) * rng.uniform(0.2, 1, 3)
        rotations = frame @ Rotation.from_quat(np.insert(center + half * lattice, 3, 1, axis=1)).as_matrix()
        most = (rotations * matrix).sum(axis=(1, 2)).max() + 2
        cell = cells.Cell(frame, center, half)
        assert most <= cells.upper_bound(matrix, 2, cell, rng.normal(0, 5))
        assert most <= cells.upper_bound(matrix, 2, cell, most) <= most + 4 * half @ half


@pytest.mark.skipif(not DATA.exists(), reason=f"the shared data is not at {DATA}")
def test_the_duck_is_within_one_percent_above_its_authors_values():
    purse, record = duck()
    bounds = purse.bounds(record["rotation"], record["translation"], tolerance=0.01)
    assert 1 <= np.degrees(bounds.rotation) / record["worst_rotation_deg"] <= 1.01
    assert 1 <= bounds.translation / record["worst_translation_m"] <= 1.01


@pytest.mark.parametrize("tolerance", [0.3, 0.05, 0.005])
@pytest.mark.parametrize("kind", ["ordinary", "planar", "sub-pixel", "uneven", "cut"])
def test_radii_are_within_the_tolerance_of_their_witnesses(kind, tolerance):
    for seed in range(5):
        problem = make_problem(kind, seed)
        bounds, (rotation, translation) = problem.purse.bounds(*problem.estimate, tolerance), problem.estimate
        angle = Rotation.from_matrix(rotation.T @ bounds.rotation_witness[0]).magnitude()
        distance = np.linalg.norm(bounds.translation_witness[1] - translation)
        assert (bounds.rotation_attained, bounds.translation_attained) == pytest.approx((angle, distance))
        assert bounds.rotation <= (1 + tolerance) * angle + 2e-6
        assert bounds.translation <= (1 + tolerance) * distance + 2e-9


def test_a_set_that_is_only_its_cut_has_the_cuts_radii():
    bounds = discs(CORNERS, *HOME, 500, cut=PoseCut(*HOME, 0.3, 0.05)).bounds(*HOME)
    assert (bounds.rotation, bounds.translation) == pytest.approx((0.3, 0.05))
    assert (bounds.box_max - bounds.box_min < 0.2).all()


def test_a_pose_far_from_the_set_is_bounded_tightly_too():
    bounds = discs(CORNERS, *HOME, 2).bounds(turn([2, 0, 0]) @ HOME[0], HOME[1] + (3, 4, 0), 0.01)
    assert 2 < bounds.rotation < 2.1
    assert 5 < bounds.translation < 5.1


def test_with_no_work_allowed_the_bounds_still_hold():
    purse = discs(CORNERS, *HOME, 5)
    rough, fine = purse.bounds(*HOME, work_limit=0), purse.bounds(*HOME)
    assert rough.rotation >= fine.rotation_attained
    assert rough.translation >= fine.translation_attained


def test_cones_that_share_a_direction_are_unbounded():
    purse = discs(CORNERS, *HOME, 100)
    bounds = purse.bounds(*HOME)
    assert (bounds.rotation, bounds.translation, bounds.box_max[2]) == (np.pi, np.inf, np.inf)
    assert bounds.translation_attained > 1000
    assert purse.contains(*(part[None] for part in bounds.translation_witness)).all()


def test_cones_that_meet_only_in_pairs_are_bounded():
    angles = np.radians([0, 120, 240, 0])
    points = 0.05 * np.column_stack([np.cos(angles), np.sin(angles), [0, 0, 0, 0.1]])
    bounds = discs(points, np.eye(3), (0, 0, 1), 0.93 * 0.05 * 572.4).bounds(np.eye(3), (0, 0, 1))
    assert 10 < bounds.translation <= 1.05 * bounds.translation_attained


def test_an_empty_set_is_proved_so_and_passes_no_test_of_size():
    purse = discs(CORNERS, *HOME, 2)
    bounds = Purse(CORNERS, purse.centers[[1, 0, 2, 3, 4, 5, 6, 7]], purse.shapes, CAMERA).bounds(*HOME)
    assert bounds.empty
    assert (bounds.rotation, bounds.translation, bounds.rotation_witness) == (np.pi, np.inf, None)


def test_a_cut_that_misses_the_set_leaves_it_empty():
    assert discs(CORNERS, *HOME, 2, cut=PoseCut(HOME[0], 2 * HOME[1], 1, 0.1)).bounds(*HOME).empty


@pytest.mark.parametrize("order", [2, 315])
def test_every_symmetric_copy_of_the_pose_gets_the_same_radii(order):
    symmetries = spins(order, through=(0.01, 0.02, 0))
    purse, copy = discs(CORNERS, *HOME, 4, symmetries=symmetries), symmetries[order // 2]
    here, there = purse.bounds(*HOME), purse.bounds(HOME[0] @ copy[:3, :3], HOME[0] @ copy[:3, 3] + HOME[1])
    assert here.rotation < 0.3
    assert (there.rotation, there.translation) == pytest.approx((here.rotation, here.translation), rel=0.05)


def test_a_spin_about_the_axis_of_a_cylinder_is_no_error():
    rod = np.outer([-1, -0.3, 0.4, 1], [0, 0, 0.1])
    pose = turn([0.7, 0, 0]), HOME[1]
    assert discs(rod, *pose, 0.5).bounds(*pose).rotation == np.pi
    assert discs(rod, *pose, 0.5, symmetries=spins(72)).bounds(*pose).rotation < 0.3


@pytest.mark.parametrize("radius", [1e-100, 1e-9, 1e9, 1e100])
def test_absurd_sizes_never_give_a_wrong_answer(radius):
    bounds = discs(CORNERS, *HOME, radius).bounds(*HOME, work_limit=2000)
    assert not bounds.empty
    assert bounds.translation == np.inf or radius < 1
    assert ((bounds.box_min <= HOME[1]) & (HOME[1] <= bounds.box_max)).all()


@pytest.mark.parametrize("options", [{"tolerance": 0}, {"tolerance": np.nan}, {"work_limit": -1}])
def test_meaningless_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        discs(CORNERS, *HOME, 2).bounds(*HOME, **options)


def test_threads_that_share_a_set_get_the_same_answers():
    purse = discs(CORNERS, *HOME, 6)

    def ask(_):
        return purse.bounds(*HOME).translation, purse.sample(50, np.random.default_rng(0))[1].sum()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, range(16)))) == 1


def test_warming_up_leaves_nothing_to_compile():
    kernels = (
        branching.maximize,
        certificate.depth_limit,
        cover.draw,
        cover.refine,
        farthest._triangle_bound,
        p3p._solve_all,
    )
    warm_up()
    assert [len(kernel.signatures) for kernel in kernels] == [1] * len(kernels)
    cut = PoseCut(np.asfortranarray(HOME[0]), HOME[1], 1, 1)
    purse = discs(
        np.asfortranarray(CORNERS, np.float32), *HOME, 6, symmetries=spins(36, through=(1, 0, 0)), cut=cut
    )
    purse.bounds(cut.rotation, cut.translation, tolerance=1)
    purse.sample(5, np.random.default_rng(0))
    purse.clear_of(CORNERS, np.vstack([np.eye(3), -np.eye(3)]), np.r_[HOME[1], -HOME[1]] + 0.001)
    assert [len(kernel.signatures) for kernel in kernels] == [1] * len(kernels)


def test_a_half_turn_that_is_a_degree_and_a_half_short_still_gives_tight_bounds():
    """As in LM-O's glue, whose published symmetry is 178.5°."""
    symmetries = np.array([np.eye(4), np.eye(4)])
    symmetries[1, :3, :3] = turn([0, 0, np.radians(178.45)])
    purse = discs(CORNERS, *HOME, 300, symmetries=symmetries, cut=PoseCut(*HOME, np.radians(140), 0.3))
    bounds = purse.bounds(*HOME)
    assert bounds.rotation_attained <= bounds.rotation <= 1.05 * bounds.rotation_attained
