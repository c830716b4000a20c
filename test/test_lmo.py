"""The LM-O bundle on real frames."""

from itertools import islice

import numpy as np
import pytest

from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import record
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.scores import SCORES
from purse_ros.datasets.bop import BopFolder
from purse_ros.evaluation.metrics import Grasp, Tally, evaluate, random_splits


@pytest.fixture(scope="module")
def bundle(lmo_bundle):
    return Bundle.load(lmo_bundle)


@pytest.fixture(scope="module", params=["int8", "float32"])
def precision(request):
    return request.param


@pytest.fixture(scope="module")
def records(bundle, shared_data, precision):
    return record(bundle, BopFolder(shared_data / "lmo"), "cpu", precision)


@pytest.mark.slow
def test_held_out_frames_are_covered_and_answered(bundle, records):
    trials = random_splits(bundle, records, 100, np.random.default_rng(1))
    tallies = [evaluate(model, trials, Rule(0.1), Grasp(0.3, 0.1), measured=3) for model in bundle.objects]
    for tally in tallies:
        assert 0.875 <= tally.figures()["covered"] <= 0.94
    figures = Tally.pooled(tallies).figures()
    assert figures["answered"] >= 0.68
    assert figures["recalled"] >= 0.48
    assert np.degrees(figures["rotation_bound"]) < 23
    assert figures["translation_bound"] < 0.085


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.slow
def test_the_stored_calibration_is_what_this_code_computes(bundle, records, lmo_bundle, precision, score):
    """A change to detection, cropping, decoding or a score makes every stored calibration silently wrong."""
    stored = Calibration.load(lmo_bundle, bundle.fingerprint, [precision])
    assert stored.frames == [entry.digest for entry in records]
    matches = []
    for model in bundle.objects:
        sightings = [entry.sightings[model.name] for entry in records]
        computed = np.concatenate([each.distances[score].worst for each in sightings if each.distances])
        matches += [
            np.isclose(computed, value, rtol=0.02).any() for value in stored.of(model.name, score).worst
        ]
        level = np.quantile(stored.of(model.name, score).worst, 0.5)
        assert np.quantile(computed, 0.5) == pytest.approx(level, rel=0.05)
    assert np.mean(matches) > 0.97


def test_labels_are_read_as_exact_rotations_in_metres(shared_data):
    poses = np.array(
        [label.pose for frame in islice(BopFolder(shared_data / "lmo", "val"), 5) for label in frame.labels]
    )
    np.testing.assert_allclose(np.linalg.det(poses), 1, atol=1e-12)
    assert 0.3 < poses[:, 2, 3].min() < poses[:, 2, 3].max() < 1.6
