"""The drift alarm and online thresholds, under shifts and without: python experiments/drift.py demo|lmo"""

import argparse
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.drift import VIEWS_AN_HOUR, DriftAlarm
from purse_ros.conformal.online import next_growth
from purse_ros.conformal.scores import Terms
from purse_ros.datasets.bop import BopFolder
from purse_ros.datasets.frame import Frame
from purse_ros.estimator import Estimator
from purse_ros.monitor import Monitor
from purse_ros.monitor.features import drift_features
from purse_ros.perception.observation import Observation
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.simulator import simulate

ROOT = Path(__file__).resolve().parents[1]
SPLITS, LABELS, PARKED = 10, 2000, 60
RNG = np.random.default_rng(0)


def darken(frame: Frame, gain: float) -> np.ndarray:
    """With sensor noise of two grey levels."""
    return np.clip(np.rint(gain * frame.rgb + RNG.normal(0, 2, frame.rgb.shape)), 0, 255).astype(np.uint8)


def blur(frame: Frame, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(frame.rgb, (0, 0), sigma)


def smear(frame: Frame, pixels: float) -> np.ndarray:
    """Motion blur: the camera pans this far during an exposure that starts at the stamp."""
    return cv2.blur(frame.rgb, (int(pixels), 1), anchor=(0, 0))


def zoom(frame: Frame, factor: float) -> np.ndarray:
    """The lens's focal length changes, and the camera info does not."""
    warp = cv2.getRotationMatrix2D(frame.camera.matrix[:2, 2].tolist(), 0, factor)
    return cv2.warpAffine(frame.rgb, warp, frame.rgb.shape[1::-1], flags=cv2.INTER_CUBIC)


class View:
    """One pass of the network, kept for every split."""

    def __init__(self, estimator: Estimator, frame: Frame, rgb: np.ndarray) -> None:
        self.observation = Observation(rgb, frame.camera)
        self.predictions = list(estimator.pipeline(self.observation))
        self.features, self.distances = drift_features(rgb, self.predictions), {}
        for seen in RNG.permutation(self.predictions):
            if (truths := frame.poses_of(seen.model.bop_id)).size:
                self.distances[seen.model.name] = seen.unit_sets["pose"].distances(truths)


def calibrated(base: Estimator, views: list[View]) -> Estimator:
    distances = {
        name: {
            base.rule.score: Terms.stack([view.distances[name] for view in views if name in view.distances])
        }
        for name in base.guarantees
    }
    calibration = Calibration(
        "",
        base.pipeline.precision,
        False,
        [views[0].observation.camera.to_json()],
        [],
        distances,
        [v.features for v in views],
    )
    return Estimator(base.pipeline, calibration, base.rule, 0, False)


def trial(estimator: Estimator, views: list[View]) -> tuple[float, str, list[bool], float]:
    """Views until the alarm, its cause, each set's hit, and the coverage once labels arrive ten frames late."""
    monitor, until = Monitor(estimator), np.inf
    for count, view in enumerate(views, 1):
        monitor.finish(monitor.begin(view.observation, view.predictions))
        if monitor.void_reason:
            until = count
            break
    hits, followed = [], []
    for name in estimator.guarantees:
        level = estimator.rule.thresholds(name, estimator.calibration.of(name, estimator.rule.score))
        if scores := [view.distances[name].ratio_to(level) for view in views if name in view.distances]:
            hits += [score <= 1 for score in scores]
            growth, missed = 1.0, []
            for score in RNG.choice(scores, LABELS):
                missed.append(score > growth)
                if len(missed) > 10:
                    growth = next_growth(growth, missed[-11], estimator.rule.epsilon, 10)
            followed.append(1 - np.mean(missed))
    return until, monitor.alarm.cause.rpartition("/")[2], hits, np.mean(followed) if followed else np.nan


def false_alarms(views: list[View], calibration_size: int, hours: int, rate: float) -> tuple[int, float]:
    """Calibration and stream are drawn from the views' features, and every view counts as distinct."""
    names = sorted({name for view in views for name in view.features})
    table = np.array([[view.features.get(name, np.nan) for name in names] for view in views])
    alarm = DriftAlarm([views[i].features for i in RNG.integers(len(views), size=calibration_size)], [], rate)
    alarms, highest = 0, 0.0
    for _ in range(hours * VIEWS_AN_HOUR // 2000):
        columns = table[RNG.integers(len(views), size=2000)].T
        alarm.see({name: values[~np.isnan(values)] for name, values in zip(names, columns, strict=True)})
        alarms, alarm.cause, highest = alarms + bool(alarm.cause), "", max(highest, alarm.evidence)
    return alarms, highest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", choices=("demo", "lmo"))
    parser.add_argument("--frames", type=int, default=160, help="at most; half calibrate")
    parser.add_argument("--split", default="test", help="of LM-O")
    parser.add_argument("--hours", type=int, default=0, help="simulated with no shift")
    shifts: dict[Callable[[Frame, float], np.ndarray], float] = {
        darken: 0.1,
        blur: 5.0,
        smear: 24.0,
        zoom: 1.15,
    }
    for shift, strength in shifts.items():
        parser.add_argument(f"--{shift.__name__}", type=float, nargs="*", default=[strength])
    args = parser.parse_args()
    is_demo = args.bundle == "demo"
    base = Estimator.load("demo" if is_demo else ROOT / "models" / "lmo")
    source = (
        simulate({BOP_ID: tugboat()}, 21)
        if is_demo
        else BopFolder(ROOT.parent / "shared/data/lmo", args.split)
    )
    frames = list(islice(source, args.frames))
    clean, half = [View(base, frame, frame.rgb) for frame in frames], len(frames) // 2
    orders = [RNG.permutation(len(frames)) for _ in range(SPLITS)]
    estimators = [calibrated(base, [clean[i] for i in order[:half]]) for order in orders]

    print(f"{half} frames calibrate and {len(frames) - half} are shown, in {SPLITS} random splits.")
    print(
        "| Shift | Sets a frame | Coverage | Alarms | Views to the alarm: median, most | Features | With labels |"
    )
    for shift, strength in [(None, 0), *((s, value) for s in shifts for value in getattr(args, s.__name__))]:
        views = [View(base, frame, shift(frame, strength)) for frame in frames] if shift else clean
        trials = [
            trial(e, [views[i] for i in order[half:]]) for e, order in zip(estimators, orders, strict=True)
        ]
        until, causes, hits, followed = zip(*trials, strict=True)
        print(
            f"| {f'{shift.__name__} {strength:g}' if shift else 'none'} "
            f"| {np.mean([len(view.distances) for view in views]):.2f} | {np.concatenate(hits).mean():.1%} "
            f"| {np.isfinite(until).sum()} of {SPLITS} | {np.median(until):g}, {max(until):g} "
            f"| {', '.join(sorted(set(causes) - {''}))} | {np.mean(followed):.1%} |",
            flush=True,
        )

    hardest = max(orders[0][half:], key=lambda index: clean[index].features.get("doubt", -np.inf))
    monitor = Monitor(estimators[0])
    for _ in range(PARKED):
        monitor(darken(frames[hardest], RNG.uniform(0.95, 1.05)), frames[hardest].camera)
    print(f"Parked on the hardest view, {PARKED} noisy frames gave {monitor.views} distinct views;", end=" ")
    print(monitor.void_reason or "no alarm")
    if args.hours:
        alarms, highest = false_alarms(clean, half, args.hours, monitor.false_alarms)
        print(f"{alarms} false alarms in {args.hours} hours at 30 Hz. The evidence reached {highest:.2f}.")


if __name__ == "__main__":
    main()
