"""Rendered scenes of 2 to 6 demo objects: which get a set, and when is an obstacle called clear?"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from hard_scenes import crowds

from purse_ros.estimate import Estimate, unaccounted
from purse_ros.estimator import Estimator
from purse_ros.geometry import Verdict

SCENES, SEED = 300, 7011
HALF_SIDE, AWAY = 0.01, 0.25  # metres: of the obstacle, which is a cube, and from it to every part's centre
NORMALS = np.vstack([np.eye(3), -np.eye(3)])


def is_clear(estimates: list[Estimate], center: np.ndarray) -> bool:
    """As the node's `check_clearance` answers."""
    verdicts = (each.clear_of(NORMALS, NORMALS @ center + HALF_SIDE).verdict for each in estimates)
    return bool(estimates) and not unaccounted(estimates) and all(each is Verdict.HOLDS for each in verdicts)


estimator, rng = (
    Estimator.load(sys.argv[1] if sys.argv[1:] else "demo", simulated=True),
    np.random.default_rng(0),
)
(model,) = estimator.bundle.objects
names = ("Nine-tenths visible, and has a set", "Sets that hold a true pose", "Sets in force")
names += ("Obstacle on a part at least half visible, called clear", "Obstacle away from all, called clear")
found, covered, in_force, on_part, away = outcomes = [], [], [], [], []
for frame in islice(crowds(SEED), SCENES):
    estimates, truths = estimator(frame.rgb, frame.camera), frame.poses_of(model.bop_id)
    covered += [each.contains(*truths).any() for each in estimates]
    in_force += [each.guarantee.in_force for each in estimates]
    centers = truths.apply(model.center)
    seen = np.reshape([each.pose.apply(model.center) for each in estimates if each.pose], (-1, 3))
    for label, center in zip(frame.labels, centers, strict=True):
        if label.visible_share >= 0.9:
            found.append((np.linalg.norm(seen - center, axis=1) < 0.3 * model.diameter).any())
        if label.visible_share >= 0.5:
            on_part.append(is_clear(estimates, center))
    places = centers.mean(axis=0) + rng.uniform(-0.4, 0.4, (100, 3))
    away.append(
        is_clear(
            estimates, next(each for each in places if np.linalg.norm(centers - each, axis=1).min() > AWAY)
        )
    )
for name, values in zip(names, outcomes, strict=True):
    print(f"| {name} | {sum(values)} of {len(values)} | {np.mean(values):.1%} |")
