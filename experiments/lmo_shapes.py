"""How wide LM-O's sets are across the line of sight, and in the picture: python experiments/lmo_shapes.py"""

from pathlib import Path

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import record
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop import BopFolder
from purse_ros.estimate import Estimate
from purse_ros.evaluation.metrics import Judge, random_splits

ROOT = Path(__file__).resolve().parents[1]


def sizes(estimate: Estimate) -> tuple[float, float]:
    """The centre's largest certified reach in four directions across, and the keypoint sets' median half-length."""
    place = estimate.pose.apply(estimate.center)
    across = np.linalg.svd(place[None])[2][1:]
    reach = estimate.purse.reach([estimate.center], [*across, *-across], 1e-4).upper.max()
    return reach, np.median(np.sqrt(np.linalg.eigvalsh(estimate.purse.shapes)[:, 1]))


bundle, rows = Bundle.load(ROOT / "models" / "lmo"), []
records = record(bundle, BopFolder(ROOT.parent / "shared/data/lmo"), "cpu")
for trial in random_splits(bundle, records, 10, np.random.default_rng(0)):
    for model in bundle.objects:
        judge = Judge.of(model.name, trial, Rule())
        for sighting in (entry.sightings[model.name] for entry in trial.held_out):
            if sighting.truths.size:
                answers = [each for each in judge.estimates(sighting) if each.is_informative]
                rows.append(sizes(answers[0]) if answers else (np.inf, np.inf))
for name, values in (("All instances", rows), ("Those answered", [row for row in rows if row[0] < np.inf])):
    print("| {} | {:.4f} m | {:.1f} px |".format(name, *np.median(values, axis=0)))
