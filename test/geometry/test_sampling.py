import numpy as np
import poselib
import pytest
from independent_members import angles_to, members_among
from pose_problems import KINDS, discs, make_problem, turn
from scipy.spatial.transform import Rotation
from scipy.stats import ks_2samp

from purse_ros.benchmark.yardstick import p3p_poses
from purse_ros.geometry import PoseCut
from purse_ros.geometry.solver import sampling
from purse_ros.geometry.solver.p3p import solve_p3p

TETRAHEDRON = 0.05 * np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
AHEAD = np.array([0, 0, 1.0])


@pytest.mark.parametrize("depth", [0.3, 1, 10])
def test_p3p_finds_the_same_poses_as_poselib(depth):
    rng = np.random.default_rng(0)
    for _ in range(300):
        points = rng.uniform(-0.1, 0.1, (3, 3))
        rays = (
            points @ turn(rng.normal(size=3)) + depth * np.array([0.3, -0.2, 1]) + rng.normal(0, 0.01, (3, 3))
        )
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        ours, theirs = np.dstack(solve_p3p(points[None], rays[None])), poselib.p3p(rays, points)
        theirs = [pose for pose in theirs if np.isfinite(pose.Rt).all()]
        assert len(ours) == len(theirs)
        assert all(np.abs(ours - pose.Rt).max(axis=(1, 2)).min() < 1e-5 for pose in theirs)


def test_p3p_gives_nothing_for_collinear_points():
    points = np.outer([0, 1, 2.0], [0.1, 0, 0])
    assert len(solve_p3p(points[None], points[None] + AHEAD)[0]) == 0


def test_the_p3p_sampler_matches_one_built_on_poselib():
    purse, rng = discs(TETRAHEDRON, turn([0.3, 0.2, 1]), AHEAD, 6), np.random.default_rng(0)
    ours, theirs = purse.sample_p3p(5000, rng), members_among(purse, *p3p_poses(purse, 5000, rng, False))
    assert purse.contains(*ours).all()
    assert len(ours[0]) == pytest.approx(len(theirs[0]), rel=0.1)
    assert ks_2samp(ours[1][:, 2], theirs[1][:, 2]).pvalue > 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_samples_are_distinct_members_within_the_bounds(kind):
    for seed in range(4):
        problem = make_problem(kind, seed)
        purse, bounds = problem.purse, problem.purse.bounds(*problem.estimate)
        samples = purse.sample(60, np.random.default_rng(seed))
        assert len(np.unique(samples[1], axis=0)) == (0 if bounds.empty else 60)
        assert purse.contains(*samples).all()
        if not bounds.empty:
            size = purse.approximate_size(*problem.estimate, samples)
            assert 0 < size.rotation <= bounds.rotation
            assert 0 < size.translation <= bounds.translation


def brute_force(purse, draw_rotations, depths, count, rng):
    """Rejection sampling, with keypoint 0 uniform in its own cone between two depths."""
    kept, radius = [], np.sqrt(purse.shapes[0, 0, 0])
    while sum(len(batch[0]) for batch in kept) < count:
        rotations = draw_rotations(40_000)
        disc = radius * np.sqrt(rng.random(40_000)) * np.exp(2j * np.pi * rng.random(40_000))
        pixels = np.column_stack([disc.real, disc.imag, np.ones(40_000)]) + np.append(purse.centers[0], 0)
        seen = (
            pixels
            @ np.linalg.inv(purse.camera_matrix).T
            * rng.uniform(*np.power(depths, 3), (40_000, 1)) ** (1 / 3)
        )
        translations = seen - rotations @ purse.points[0]
        inside = purse.contains(rotations, translations)
        kept.append((rotations[inside], translations[inside]))
    return tuple(np.concatenate(parts) for parts in zip(*kept, strict=True))


def haar_within(angle, center, rng):
    """Uniform rotations, by thinning a ball of rotation vectors to the Haar density."""

    def draw(count):
        sizes, axes = angle * np.cbrt(rng.random(3 * count)), rng.normal(size=(count, 3))
        sizes = sizes[rng.random(len(sizes)) < np.sinc(sizes / (2 * np.pi)) ** 2][:count]
        return turn(axes * (sizes / np.linalg.norm(axes, axis=1))[:, None]) @ center

    return draw


def assert_same_distribution(purse, center, ours, theirs):
    def features(rotations, translations):
        vectors = Rotation.from_matrix(rotations @ center.T).as_rotvec()
        return np.column_stack(
            [vectors, angles_to(center, rotations), translations, purse.margins(rotations, translations)]
        )

    for one, other in zip(features(*ours).T, features(*theirs).T, strict=True):
        assert ks_2samp(one, other).pvalue > 1e-3


@pytest.mark.parametrize("method", ["rejection", "walk"])
def test_samples_of_a_cut_set_agree_with_brute_force(method, monkeypatch):
    rng, center = np.random.default_rng(1), turn([0.3, 0.2, 1])
    purse = discs(TETRAHEDRON, center, AHEAD, 12, cut=PoseCut(center, AHEAD * 1.05, 0.4, 0.2))
    if method == "walk":
        monkeypatch.setattr(sampling, "_rejection_sample", lambda *_: np.empty((0, 12)))
    expected = brute_force(purse, haar_within(0.4, center, rng), (0.75, 1.35), 3000, rng)
    assert_same_distribution(purse, center, purse.sample(1000, rng), expected)


def test_samples_of_a_wide_set_follow_the_haar_measure():
    rng = np.random.default_rng(2)
    purse = discs(TETRAHEDRON, np.eye(3), AHEAD, 60, cut=PoseCut(np.eye(3), AHEAD, np.inf, 0.3))
    expected = brute_force(purse, haar_within(np.pi, np.eye(3), rng), (0.6, 1.4), 3000, rng)
    assert angles_to(np.eye(3), expected[0]).max() > 2
    assert_same_distribution(purse, np.eye(3), purse.sample(5000, rng), expected)


def test_both_parts_of_a_planar_set_get_their_share():
    rng, tag = np.random.default_rng(3), TETRAHEDRON * (1, 1, 0)
    purse = discs(tag, turn([0.9, 0, 0]), AHEAD, 6)
    balls = [haar_within(0.55, turn([tilt, 0, 0]), rng) for tilt in (0.9, -0.9)]
    expected = brute_force(
        purse, lambda n: np.vstack([ball(n // 2) for ball in balls]), (0.8, 1.25), 600, rng
    )
    ours = purse.sample(4000, rng)
    tilts, expected_tilts = (Rotation.from_matrix(poses[0]).as_rotvec()[:, 0] for poses in (ours, expected))
    assert np.abs(tilts).min() > 0.3
    assert 0.05 < (tilts < 0).mean() < 0.4
    assert (tilts < 0).mean() == pytest.approx((expected_tilts < 0).mean(), abs=0.05)
    assert_same_distribution(purse, np.eye(3), ours, expected)


@pytest.mark.slow
def test_a_set_a_thousandth_of_a_pixel_wide_and_a_whole_turn_long_is_filled():
    rod = np.outer([-1, -0.3, 0.4, 1], [0.1, 0, 0])
    purse = discs(rod, turn([0, 0.5, 0]), AHEAD, 1e-3)
    rotations, translations = purse.sample(400, np.random.default_rng(4))
    spin = np.arctan2(rotations[:, 1, 2], rotations[:, 1, 1])
    assert purse.contains(rotations, translations).all()
    assert np.histogram(spin, 4, (-np.pi, np.pi))[0].min() > 60


def test_an_unbounded_set_is_sampled_out_to_where_the_object_spans_a_pixel():
    purse = discs(TETRAHEDRON, np.eye(3), AHEAD, 200)
    depths = purse.sample(500, np.random.default_rng(5))[1][:, 2]
    assert depths.max() == pytest.approx(2 * np.linalg.norm(TETRAHEDRON[0]) * 572.4, rel=0.01)


def test_the_same_generator_state_gives_the_same_samples():
    purse = make_problem("ordinary", 0).purse
    first, again, other = (purse.sample(20, np.random.default_rng(seed))[1] for seed in (6, 6, 7))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_counts_of_zero_give_nothing_and_negative_ones_are_refused():
    purse, rng = make_problem("ordinary", 0).purse, np.random.default_rng(0)
    for sampler in (purse.sample, purse.sample_p3p):
        assert [part.shape for part in sampler(0, rng)] == [(0, 3, 3), (0, 3)]
        with pytest.raises(ValueError, match="not negative"):
            sampler(-1, rng)
