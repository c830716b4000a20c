from itertools import product

import numpy as np
import pytest
from envelope_audit import audit_envelope, protrusion
from pose_problems import KINDS, discs, make_problem, spins, turn
from scipy.spatial import ConvexHull

from purse_ros.geometry import Pose, PoseCut
from purse_ros.geometry.ball import PoseBall
from purse_ros.geometry.envelope import certified_envelope

BOX = np.array(list(product((-0.06, 0.06), (-0.04, 0.04), (-0.02, 0.02))))
HOME = Pose(turn([0.2, -0.3, 0.5]), np.array([0.05, -0.05, 0.7]))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("sliver", "empty")])
def test_no_member_leaves_the_envelope(kind):
    seeds = range(8 if kind in ("cut", "symmetric", "unbounded") else 2)
    audits = list(filter(None, (audit_envelope(make_problem(kind, seed), seed) for seed in seeds)))
    assert audits
    for envelope, outside in audits:
        assert outside < 0
        assert envelope.volume == pytest.approx(ConvexHull(envelope.vertices).volume)
        edges = envelope.faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2).tolist()
        assert sorted(edges) == sorted(edge[::-1] for edge in edges), "it is not closed"


@pytest.mark.parametrize(
    ("limits", "order"),
    [
        ((0.1, 0.03, 0.005), 1),
        ((0.1, 0.01, np.inf), 1),
        ((0.1, 0.01, 0.02), 3),
        ((2.0, 0.01, 0.005), 1),
        ((4.0, 0.01, 0.005), 2),
    ],
)
def test_every_face_of_a_cuts_envelope_touches_a_member(limits, order):
    """The keypoint sets are so large that the cut alone counts, and the solver knows nothing of the closed form."""
    symmetries = spins(order, (1, 2, 3), (0.01, 0, 0.02))
    purse = discs(BOX + 0.01, *HOME, 500, symmetries=symmetries, cut=PoseCut(*HOME, *limits))
    planes = ConvexHull(certified_envelope(purse, BOX, HOME).vertices).equations[::12]
    reach = purse.reach(BOX, planes[:, :3], 2e-4, 200_000)
    assert (reach.attained < -planes[:, 3]).all()
    assert (-planes[:, 3] < reach.upper + 2e-6).all()


def test_a_fused_set_has_an_envelope_wherever_it_lies():
    pose = HOME.shifted(np.array([40.0, -3, -2]))
    purse = PoseBall((0.01, 0, 0.01), PoseCut(*pose, 0.05, 0.004), spins(2, through=(0.005, 0, 0)))
    envelope = certified_envelope(purse, BOX, pose)
    witnesses = purse.reach(BOX, ConvexHull(envelope.vertices).equations[::12, :3], 1e-4).witnesses
    assert -2e-4 < protrusion(envelope, BOX, Pose.stack(witnesses)) < 0


def test_the_envelope_of_one_pose_is_the_hull():
    purse = discs(BOX, *HOME, 3, cut=PoseCut(*HOME, 0, 0))
    envelope = certified_envelope(purse, BOX, HOME)
    assert envelope.volume == pytest.approx(0.12 * 0.08 * 0.04, rel=1e-3)
    assert -2e-6 < protrusion(envelope, BOX, HOME) < 0


def test_an_unbounded_set_has_no_envelope():
    assert certified_envelope(discs(BOX, *HOME, 500), BOX, HOME) is None


def test_the_demo_objects_mesh_stays_in_its_envelope(estimator, easy_frame):
    (estimate,) = estimator(easy_frame.rgb, easy_frame.camera)
    bounds, vertices = estimate.bounds, estimate.model.mesh.vertices
    poses = Pose.stack([estimate.samples, bounds.rotation_witness, bounds.translation_witness])
    assert protrusion(estimate.envelope, vertices[ConvexHull(vertices).vertices], poses) < 0
    assert estimate.envelope.volume < 2 * ConvexHull(vertices).volume
