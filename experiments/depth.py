"""Sets with depth on the real cat, and ghosts: python experiments/depth.py cat|ghosts"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test"))

from hard_scenes import hidden, with_holes  # noqa: E402

from purse_ros.bundle import Bundle  # noqa: E402
from purse_ros.calibrating.calibrate import calibration_distances  # noqa: E402
from purse_ros.calibrating.records import Record, Recorder  # noqa: E402
from purse_ros.conformal.calibration import Calibration  # noqa: E402
from purse_ros.conformal.rule import Rule  # noqa: E402
from purse_ros.datasets.bop import BopFolder  # noqa: E402
from purse_ros.datasets.frame import Frame  # noqa: E402
from purse_ros.evaluation.metrics import Grasp, Judge, Trial, evaluate  # noqa: E402
from purse_ros.perception.observation import Observation  # noqa: E402
from purse_ros.perception.pipeline import Pipeline  # noqa: E402
from purse_ros.training.demo_object import tugboat  # noqa: E402
from purse_ros.training.simulator import simulate  # noqa: E402

RNG, BUNDLE = np.random.default_rng(0), Bundle.load(ROOT / "models" / "lmo")
NAMES, CAT = [model.name for model in BUNDLE.objects], BUNDLE.objects[2]
COLOUR, RGBD = Pipeline(BUNDLE), Pipeline(BUNDLE, depth_objects=NAMES)
CHANGES = {
    "As recorded": lambda frame: frame,
    "40% hidden": lambda frame: hidden(frame, CAT, 0.4, RNG),
    "Half its depth missing": lambda frame: with_holes(frame, CAT, 0.5, RNG),
    "Depth 4 px aside": lambda frame: replace(frame, depth=np.roll(frame.depth, 4, axis=1)),
    "Depth 10 px aside": lambda frame: replace(frame, depth=np.roll(frame.depth, 10, axis=1)),
    "Depth 30 px aside": lambda frame: replace(frame, depth=np.roll(frame.depth, 30, axis=1)),
    "Depth × 10": lambda frame: replace(frame, depth=10 * frame.depth),
    "Depth × 1.1": lambda frame: replace(frame, depth=1.1 * frame.depth),
    "Depth × 1.03": lambda frame: replace(frame, depth=1.03 * frame.depth),
    "Depth × 1.01": lambda frame: replace(frame, depth=1.01 * frame.depth),
}


def run(pipeline: Pipeline, frames: list[Frame]) -> list[Record]:
    recorder = Recorder(BUNDLE)
    for frame in frames:
        recorder.predict(frame, pipeline)
    return list(recorder.records.values())


def report(name: str, shown: list[Record], calibrating: list[Record], colour: list[Record] | None) -> None:
    """Each split calibrates on two thirds of the frames as in `calibrating`, and reports on the rest as `shown`."""

    def calibration(records: list[Record], numbers: np.ndarray) -> Calibration:
        used = [records[number] for number in numbers]
        features, distances = (
            [entry.drift_features for entry in used],
            calibration_distances(BUNDLE, used, RNG),
        )
        return Calibration("", "", False, [used[0].camera.to_json()], [], distances, features)

    trials, wrong = [], []
    for used, rest in (np.split(RNG.permutation(len(shown)), [2 * len(shown) // 3]) for _ in range(100)):
        trials.append(
            Trial(
                calibration(calibrating, used), [shown[n] for n in rest], colour and calibration(colour, used)
            )
        )
        judge = Judge.of(CAT.name, trials[-1], Rule())
        for entry in trials[-1].held_out:
            pairs = zip(
                judge.ratios(seen := entry.sightings[CAT.name]), judge.guarantees(entry, seen), strict=True
            )
            wrong += [ratio > 1 and guarantee.in_force for ratio, guarantee in pairs]
    found = evaluate(CAT, trials, Rule(), Grasp(np.radians(10), 0.01), 10).figures()
    shares = [found[key] for key in ("answered", "used_depth", "in_force", "covered")] + [np.mean(wrong)]
    bound = f"{np.degrees(found['rotation_bound']):.1f}°, {1000 * found['center_bound']:.1f} mm"
    cells = [name, *(f"{share:.0%}" for share in shares), bound, f"{found['graspable_instances']:.0%}"]
    print("|", " | ".join(cells), "|", flush=True)


def cat() -> None:
    frames = list(BopFolder(ROOT.parent / "shared/data/lm_cat", depth=True))
    print(
        "| Frames | Answered | Used depth | In force | Coverage | In force, and miss | Median bound | Graspable |"
    )
    colour, plain = run(COLOUR, frames), run(RGBD, frames)
    report("By colour alone", colour, colour, None)
    for name, change in CHANGES.items():
        changed = [change(frame) for frame in frames]
        shown = plain if changed[0] is frames[0] else run(RGBD, changed)
        report(name, shown, plain, colour)
        if "hidden" in name or "missing" in name:
            report(
                "The same, calibrated so", shown, shown, run(COLOUR, changed) if "hidden" in name else colour
            )


def ghosts() -> None:
    """The LM-O bundle looks for its eight objects in renders of other things."""
    counts = Counter[Pipeline]()
    for frame in islice(simulate({1: tugboat()}, 7020, depth=True), 500):
        for pipeline, depth in ((COLOUR, None), (RGBD, frame.depth)):
            counts[pipeline] += len(list(pipeline(Observation(frame.rgb, frame.camera, depth))))
    print(f"In 500 frames: {counts[COLOUR]} ghosts by colour alone, and {counts[RGBD]} with depth.")


{"cat": cat, "ghosts": ghosts}[sys.argv[1]]()
