"""Several of one part in a frame."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hard_scenes import crowds

from purse_ros.estimate import unaccounted
from purse_ros.perception.observation import Observation
from purse_ros.perception.pipeline import Pipeline
from purse_ros.settings import Settings
from purse_ros.upgrades import MANIFEST_UPGRADES


@pytest.fixture(scope="module")
def scenes():
    return list(islice(crowds(0), 20))


def gaps(frame, model, poses):
    """From each true instance to the nearest of the poses, in diameters."""
    seen = np.reshape([pose.apply(model.center) for pose in poses], (-1, 3))
    apart = np.linalg.norm(frame.poses_of(1).apply(model.center)[:, None] - seen, axis=2)
    return apart.min(axis=1, initial=np.inf) / model.diameter


@pytest.mark.slow
def test_parts_in_plain_sight_get_a_set_and_those_that_do_not_are_noticed(estimator, scenes):
    (model,), rows = estimator.bundle.objects, []
    for frame in scenes:
        estimates = estimator(frame.rgb, frame.camera)
        found = gaps(frame, model, [each.pose for each in estimates]) < 0.3
        rows += [
            (label.visible_share, hit, unaccounted(estimates))
            for label, hit in zip(frame.labels, found, strict=True)
        ]
    visible, found, noticed = np.transpose(rows)
    assert found[visible >= 0.9].mean() >= 0.95
    assert np.logical_or(found, noticed)[visible >= 0.5].mean() >= 0.97
    assert (noticed == 0).mean() > 0.6


@pytest.mark.slow
def test_a_bundle_that_looks_no_further_still_notices_the_parts_that_it_passes_over(estimator, scenes):
    settings, (model,) = estimator.bundle.settings, estimator.bundle.objects
    released = Settings.from_json(MANIFEST_UPGRADES[3]({**settings.to_json(), "onnx": None}))
    pipeline, noticed = (
        Pipeline(replace(estimator.bundle, settings=released), "cpu"),
        [],
    )
    for frame in scenes:
        found = list(pipeline(Observation(frame.rgb, frame.camera)))
        pairs = zip(frame.labels, gaps(frame, model, [each.pose for each in found]), strict=True)
        noticed += [
            found[0].unresolved > 0 for label, gap in pairs if gap > 0.3 and label.visible_share > 0.9
        ]
    assert len(noticed) >= 3
    assert all(noticed)
