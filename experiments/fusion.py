"""Fused sets and ids: python experiments/fusion.py arm|ids, or desk BUNDLE with a bundle of the desk's dragon"""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test"))

from hard_scenes import camera_offset, stage  # noqa: E402

from purse_ros.bundle import DEMO_BUNDLE, Bundle  # noqa: E402
from purse_ros.calibrating.groups import calibrate_groups  # noqa: E402
from purse_ros.calibrating.records import Recorder  # noqa: E402
from purse_ros.datasets.bop import BopFolder  # noqa: E402
from purse_ros.datasets.frame import Frame  # noqa: E402
from purse_ros.estimate import Estimate  # noqa: E402
from purse_ros.estimator import Estimator  # noqa: E402
from purse_ros.fusion import Fusion, Tracker  # noqa: E402
from purse_ros.fusion.views import EXACT_CAMERA, USUAL_CAMERA  # noqa: E402
from purse_ros.geometry import Pose, Verdict  # noqa: E402
from purse_ros.perception.observation import Observation  # noqa: E402
from purse_ros.perception.pipeline import Pipeline  # noqa: E402
from purse_ros.perception.prediction import Prediction  # noqa: E402
from purse_ros.training.simulator import Simulator  # noqa: E402
from purse_ros.training.workcell import Workcell, visits  # noqa: E402

CALIBRATING, REPORTING = range(5000, 5039), range(6200, 6272)  # seeds
ERRORS = {"exact": EXACT_CAMERA, "0.2°, 1 mm": USUAL_CAMERA}


def predicted(pipeline: Pipeline, frame: Frame) -> list[Prediction]:
    return list(pipeline(Observation(frame.rgb, frame.camera)))


def fused(fusion: Fusion, frame: Frame, found: list[Prediction], offset: np.ndarray) -> list[Estimate]:
    camera = Pose.from_matrix(frame.camera_pose @ offset)
    return fusion.fuse(found, fusion.tracker(found, camera), frame.camera, camera)


def truth_of(frame: Frame) -> Pose:
    return Pose.from_matrix(frame.camera_pose) @ frame.poses_of(1)


def with_groups(folder: Path, simulator: Simulator, seeds: range = CALIBRATING) -> Estimator:
    estimator = Estimator.load(shutil.copytree(DEMO_BUNDLE, folder), simulated=True)
    recorder = Recorder(estimator.bundle)
    for frame in visits(simulator, seeds, 3):
        recorder.predict(frame, estimator.pipeline)
    records, rng = list(recorder.records.values()), np.random.default_rng(0)
    calibrate_groups(estimator.bundle.objects, records, "pose", {}, rng).save(folder, estimator.calibration)
    return estimator


def arm(folder: Path) -> None:
    """Three views of each scene, 30° to 90° round from each other. Then the part is pushed by twice its bound."""
    plain = Estimator.load("demo", simulated=True)
    plain.folder, simulator = None, Simulator({1: plain.bundle.objects[0].mesh})
    estimators = {"Sharing ε": plain, "Groups": with_groups(folder, simulator)}
    sizes, pushes = defaultdict(list), defaultdict(list)
    for seed in REPORTING:
        rng = np.random.default_rng([seed, 9])
        cell = Workcell(simulator, seed, rng.uniform(2.3, 4.5))
        places = np.radians([rng.uniform(30, 90, 4).cumsum(), rng.uniform(30, 60, 4)]).T
        shots = [(frame := cell.look(*place), predicted(plain.pipeline, frame)) for place in places[:3]]
        runs = {}
        for camera, error in ERRORS.items():
            offset = camera_offset(error, rng)
            for name, estimator in estimators.items():
                fusion = Fusion(estimator, 3, error)
                first, _, last = (fused(fusion, *shot, offset) for shot in shots)
                runs[name, camera] = fusion, offset, last
                for label, sets in ((name, last), ("One view", first if estimator is plain else [])):
                    sizes[label, camera] += [outcome(each, frame) for each in sets[:1]]
        camera, moves = list(ERRORS)[seed % 2], seed // 2 % 2
        fusion, offset, last = runs["Groups", camera]
        if len(last) == 1 and last[0].views == 3:
            direction = np.append(rng.normal(size=2), 0) if moves else frame.camera_pose[:3, 2]
            cell.push(2 * last[0].bounds.center_translation * direction / np.linalg.norm(direction))
            frames = [cell.look(*places[2 + moves]) for _ in range(2)]
            after = [
                each
                for frame in frames
                for each in fused(fusion, frame, predicted(plain.pipeline, frame), offset)[:1]
            ]
            kind = "Along the table, as the camera moves" if moves else "Along a still camera's line of sight"
            pushes[kind, camera].append(
                [any(each.moved for each in after[:1]), is_fooled(last[0], after, frames[0])]
            )
    print("| | Camera poses | Sets | In force | Coverage | Median bound |")
    for key, rows in sorted(sizes.items()):
        (in_force, covered, *_), (*_, angle, distance) = np.mean(rows, axis=0), np.median(rows, axis=0)
        figures = f"{len(rows)} | {in_force:.0%} | {covered:.1%} | {np.degrees(angle):.1f}°, {1000 * distance:.1f} mm"
        print(f"| {' | '.join(key)} | {figures} |")
    print("| Push | Camera poses | Pushes | Noticed in the next frame | With a wrong HOLDS |")
    for key, rows in sorted(pushes.items()):
        print(f"| {' | '.join(key)} | {len(rows)} | {' | '.join(map(str, np.sum(rows, axis=0)))} |")


def outcome(estimate: Estimate, frame: Frame) -> tuple[float, ...]:
    sizes = estimate.bounds.rotation, estimate.bounds.center_translation
    return estimate.guarantee.in_force, estimate.contains(*truth_of(frame)).any(), *sizes


def is_fooled(before: Estimate, after: list[Estimate], frame: Frame) -> bool:
    """Whether a grasp of the old or the new estimate, which allows a tenth over the old bound, wrongly HOLDS."""
    limit, center = 1.1 * before.bounds.center_translation, before.center
    return any(
        each.within(*pose, np.inf, limit, point=center).verdict is Verdict.HOLDS
        and pose.gap_to(truth_of(frame), center)[1].min() > limit
        for each in after
        for pose in (before.pose, each.pose)
    )


def count_ids(folder: Path, recordings: Iterable[Iterable[Frame]], bop_id: int) -> None:
    """A swap is an id that passes to another part. A change is a part that gets a new id."""
    pipeline = Pipeline(Bundle.load(folder))
    (model,), counts = pipeline.bundle.objects, defaultdict(lambda: np.zeros(3, int))
    for recording in recordings:
        states = {name: (Tracker(), {}, {}) for name in ("With camera poses", "Without")}
        for frame in recording:
            found, centers = predicted(pipeline, frame), frame.poses_of(bop_id).apply(model.center)
            gaps = [np.linalg.norm(centers - each.pose.apply(model.center), axis=1) for each in found]
            for name, (tracker, parts, ids) in states.items():
                camera = None if name == "Without" else Pose.from_matrix(frame.camera_pose)
                for gap, instance in zip(gaps, tracker(found, camera), strict=True):
                    if gap.min() < 0.3 * model.diameter:
                        part = gap.argmin()
                        counts[name] += (
                            1,
                            parts.get(instance, part) != part,
                            ids.get(part, instance) != instance,
                        )
                        parts[instance], ids[part] = part, instance
    print("| | Sets on a part | Swaps | Changes |")
    for name, row in counts.items():
        print(f"| {name} | {' | '.join(map(str, row))} |")


def orbit(seed: int) -> Iterable[Frame]:
    """Once around six identical parts, 10° a frame."""
    cell = Workcell(stage(seed), seed, 5.0, parts=6)
    return (
        cell.look(angle, np.radians(45 + 15 * np.sin(3 * angle))) for angle in np.radians(range(0, 360, 10))
    )


if __name__ == "__main__":
    if sys.argv[1] == "ids":
        count_ids(DEMO_BUNDLE, map(orbit, range(7000, 7003)), 1)
    elif sys.argv[1] == "desk":
        count_ids(Path(sys.argv[2]), [BopFolder(ROOT.parent / "shared" / "data" / "desk")], 2)
    else:
        with TemporaryDirectory() as scratch:
            arm(Path(scratch, "bundle"))
