import numpy as np
import pytest
from pose_problems import discs, make_problem, turn

from purse_ros.geometry import PoseCut

pytest.importorskip("cvxpy", reason="the semidefinite relaxation is an optional extra")

from purse_ros.geometry.relaxation import relaxed_bounds

POINTS = np.random.default_rng(0).uniform(-0.05, 0.05, (6, 3))
HOME = turn([0.3, 1, -0.4]), np.array([0.1, 0, 0.8])


@pytest.mark.parametrize("kind", ["ordinary", "planar", "cut"])
def test_no_witness_passes_the_relaxation(kind):
    for seed in range(3):
        problem = make_problem(kind, seed)
        bounds, relaxed = (
            problem.purse.bounds(*problem.estimate),
            relaxed_bounds(problem.purse, *problem.estimate),
        )
        assert not relaxed.empty
        assert bounds.rotation_attained <= relaxed.rotation * 1.001
        assert bounds.translation_attained <= relaxed.translation * 1.001


def test_the_relaxation_is_exact_on_a_bare_cut():
    purse = discs(POINTS - POINTS.mean(axis=0), *HOME, 300, cut=PoseCut(*HOME, 0.3, 0.05))
    relaxed = relaxed_bounds(purse, *HOME)
    assert (relaxed.rotation, relaxed.translation) == pytest.approx((0.3, 0.05), rel=1e-3)


def test_the_relaxation_agrees_on_unbounded_and_empty_sets():
    assert relaxed_bounds(discs(POINTS, *HOME, 300), *HOME).translation == np.inf
    assert relaxed_bounds(
        discs(POINTS, *HOME, 2, cut=PoseCut(HOME[0], HOME[1] + (0.1, 0, 0), 0.1, 0.01)), *HOME
    ).empty
