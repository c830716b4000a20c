"""Disturbed labels as another estimator's poses: python experiments/external.py cat|desk|meshes"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from purse_ros.benchmark.scenes import disturbed
from purse_ros.bundle import Bundle
from purse_ros.calibrating.records import Record, Recorder
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop import BopFolder
from purse_ros.datasets.frame import Frame
from purse_ros.evaluation.metrics import Grasp, Tally, evaluate, random_splits
from purse_ros.perception.pipeline import Pipeline
from purse_ros.training.adoption import adopt_external
from purse_ros.training.objects import read_objects
from purse_ros.training.simulator import simulate

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"

RNG = np.random.default_rng(0)
HEADING = "| | Answered | Coverage | Median error | Median bound | Within 10°, 1 cm |"
# A third of the meshes, which trained nothing.
UNSEEN = {
    "YCB": sorted((DATA / "meshes").glob("ycb_*.ply"))[1::3],
    "T-LESS, with no colours": [
        DATA / "meshes" / f"tless_{number:02}.ply" for number in (2, 5, 8, 11, 13, 16, 19, 23, 27, 29)
    ],
}


def bundle_of(mesh: Path) -> Bundle:
    """With the symmetries that `purse info` suggests."""
    (model,) = read_objects([mesh], "mm", None, [], 16).models
    return adopt_external(read_objects([mesh], "mm", None, list(model.near_symmetry_options), 16).models)


def run(bundle: Bundle, frames: Iterable[Frame], depth: bool, metres: float = 0.03) -> list[Record]:
    """Each label is turned by 10°, and moved by `metres`, in a random direction."""
    (model,), recorder = bundle.objects, Recorder(bundle)
    pipeline = Pipeline(bundle, depth_objects=[model.name] * depth)
    for frame in frames:
        given = disturbed(frame.poses_of(model.bop_id), model, np.radians(10), metres, RNG)
        recorder.predict(replace(frame, given={model.name: given}), pipeline)
    return list(recorder.records.values())


def tally(bundle: Bundle, records: list[Record], epsilon: float = 0.1) -> Tally:
    trials = random_splits(bundle, records, 100, RNG)
    return evaluate(bundle.objects[0], trials, Rule(epsilon), Grasp(np.radians(10), 0.01), 2)


def report(name: str, tallies: list[Tally]) -> None:
    found = Tally.pooled(tallies).figures()
    sizes = [
        f"{np.degrees(found[f'rotation_{kind}']):.1f}°, {1000 * found[f'center_{kind}']:.1f} mm"
        for kind in ("error", "bound")
    ]
    cells = [
        name,
        f"{found['answered']:.0%}",
        f"{found['covered']:.0%}",
        *sizes,
        f"{found['graspable_instances']:.0%}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def real(mesh: Path, folder: Path) -> None:
    bundle, frames = bundle_of(mesh), list(BopFolder(folder, depth=True))
    for name, depth in (("By colour", False), ("With depth", True)):
        report(name, [tally(bundle, run(bundle, frames, depth))])
        (model,), recorder = bundle.objects, Recorder(bundle)
        pipeline = Pipeline(bundle, depth_objects=[model.name] * depth)
        for frame in frames:
            aside = np.append(RNG.normal(size=2), 0)
            given = frame.poses_of(model.bop_id).shifted(1.5 * model.diameter * aside / np.linalg.norm(aside))
            recorder.predict(replace(frame, given={model.name: given}), pipeline)
        kept = sum(bool(entry.sightings[model.name].predictions) for entry in recorder.records.values())
        print(f"Of {len(frames)} poses that are 1.5 diameters aside, {kept} get a set.")


def meshes() -> None:
    for name, paths in UNSEEN.items():
        tallies: dict[bool, list[Tally]] = {False: [], True: []}
        for bundle in map(bundle_of, paths):
            (model,) = bundle.objects
            frames = list(islice(simulate({model.bop_id: model.mesh}, 7030, upright=False, depth=True), 24))
            for depth, own in tallies.items():
                own.append(tally(bundle, run(bundle, frames, depth, 0.2 * model.diameter), 0.2))
        for depth, own in tallies.items():
            report(f"{name}: {len(paths)} meshes{', with depth' * depth}", own)


print(HEADING)
if sys.argv[1] == "cat":
    real(DATA / "lmo" / "models" / "obj_000006.ply", DATA / "lm_cat")
elif sys.argv[1] == "desk":
    real(DATA / "desk" / "models" / "obj_000002.ply", DATA / "desk")
else:
    meshes()
