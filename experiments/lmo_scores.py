"""Compare the scores of `models/lmo` on the same frames and splits, as `purse evaluate` would one by one."""

from pathlib import Path

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import record
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.scores import SCORES
from purse_ros.datasets.bop import BopFolder
from purse_ros.evaluation.metrics import Grasp, Tally, evaluate, random_splits
from purse_ros.evaluation.table import format_figures
from purse_ros.support.tables import format_table

root = Path(__file__).resolve().parents[1]
bundle = Bundle.load(root / "models" / "lmo")
records = record(bundle, BopFolder(root.parent / "shared" / "data" / "lmo"), None)
trials, grasp = random_splits(bundle, records, 200, np.random.default_rng(0)), Grasp(np.radians(20), 0.08)

pooled = {
    score: Tally.pooled([evaluate(model, trials, Rule(score=score), grasp, 10) for model in bundle.objects])
    for score in SCORES
}
print(format_figures({score: tally.figures() for score, tally in pooled.items()}))

rows = [["pose coverage, ball, per keypoint", *(model.name for model in bundle.objects)]]
for epsilon in (0.1, 0.05):
    rule = Rule(epsilon, score="ball", per_keypoint=True)
    covered = [evaluate(model, trials, rule, grasp, 0).figures()["covered"] for model in bundle.objects]
    rows.append([f"epsilon {epsilon}", *(f"{share:.3f}" for share in covered)])
print(f"\n{format_table(rows)}")

shown = [sighting for entry in records for sighting in entry.sightings.values() if sighting.truths.size]
surest = np.array([max((each.confidence for each in one.predictions), default=0) for one in shown])
print("\nanswered from a confidence of", *(f"{c}: {(surest >= c).mean():.1%}" for c in (0.2, 0.3, 0.4, 0.5)))
