"""When is the promise void, and is that when sets miss? python experiments/drift.py shifts|lmo|parked|orbits"""

import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test"))

from hard_scenes import orbit, smeared, stage, with_noise  # noqa: E402

from purse_ros.conformal.online import next_growth  # noqa: E402
from purse_ros.datasets.bop import BopFolder  # noqa: E402
from purse_ros.datasets.frame import Frame  # noqa: E402
from purse_ros.estimate import Estimate  # noqa: E402
from purse_ros.estimator import Estimator  # noqa: E402
from purse_ros.monitor import Monitor  # noqa: E402
from purse_ros.training.demo_object import BOP_ID, tugboat  # noqa: E402
from purse_ros.training.simulator import simulate  # noqa: E402

RNG = np.random.default_rng(0)
SHIFTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "None": lambda rgb: rgb,
    **{f"Light × {gain}": lambda rgb, gain=gain: gain * rgb for gain in (0.15, 0.03)},
    **{
        f"Defocus, σ = {sigma} px": lambda rgb, sigma=sigma: cv2.GaussianBlur(rgb, (0, 0), sigma)
        for sigma in (2, 5)
    },
    **{
        f"Motion, {length} px": lambda rgb, length=length: smeared(rgb, length, RNG.uniform(0, 7))
        for length in (8, 12, 24)
    },
    "Focal length × 1.15": lambda rgb: cv2.warpAffine(
        rgb, cv2.getRotationMatrix2D((319.5, 239.5), 0, 1.15), (640, 480)
    ),
}


def outcomes(estimates: list[Estimate], frame: Frame) -> list[tuple[float, bool]]:
    """For each set of an object that is there: how far out the truth lies, and whether the promise is in force."""
    truths = [frame.poses_of(each.model.bop_id) for each in estimates]
    pairs = zip(estimates, truths, strict=True)
    return [
        (1 - each.purse.margins(*poses).max(), each.guarantee.in_force) for each, poses in pairs if poses.size
    ]


def with_labels(ratios: np.ndarray) -> float:
    """The coverage over 2,000 sets drawn from these, when each one's label comes ten frames late."""
    growth, missed = 1.0, []
    for ratio in RNG.choice(ratios, 2000):
        missed.append(ratio > growth)
        growth = next_growth(growth, missed[-11], 0.1, 10) if len(missed) > 10 else growth
    return 1 - float(np.mean(missed))


def shifts(estimator: Estimator, frames: list[Frame]) -> None:
    print(
        "| Shift | Sets a frame | Coverage | Void at once | In force, and miss | Frames to the alarm | With labels |"
    )
    for name, shift in SHIFTS.items():
        monitor, rows, until = Monitor(estimator), [], "None"
        for number, frame in enumerate(frames, 1):
            rgb = with_noise(shift(frame.rgb), RNG)
            rows += outcomes(estimator(rgb, frame.camera), frame)
            if not monitor.void_reason and monitor(rgb, frame.camera) and monitor.void_reason:
                until = str(number)
        if rows:
            ratios, in_force = np.transpose(rows)
            shares = (ratios <= 1).mean(), 1 - in_force.mean(), (in_force * (ratios > 1)).mean()
            cells = " | ".join(f"{share:.0%}" for share in shares)
            print(
                f"| {name} | {len(rows) / len(frames):.2f} | {cells} | {until} | {with_labels(ratios):.0%} |",
                flush=True,
            )


def parked(estimator: Estimator) -> None:
    """Each of 40 scenes is seen sharp, then smeared for ten frames, and then sharp again."""
    for length in (8, 12, 16, 24, 40):
        wrong, back = [], []
        for frame in islice(simulate({BOP_ID: tugboat()}, 7002), 40):
            monitor, blurred = Monitor(estimator), smeared(frame.rgb, length, RNG.uniform(0, 7))
            images = [frame.rgb, *[blurred] * 10, frame.rgb]
            before, *during, after = (
                outcomes(monitor(with_noise(rgb, RNG), frame.camera), frame) for rgb in images
            )
            wrong += [any(in_force and ratio > 1 for ratio, in_force in each) for each in during]
            back += [all(in_force for _, in_force in after)] if before and before[0][1] else []
        print(f"{length} px: {sum(wrong)} of {len(wrong)} frames have a set in force that misses.", end=" ")
        print(f"The next sharp frame is in force in {sum(back)} of {len(back)} scenes.", flush=True)


def orbits(estimator: Estimator) -> None:
    props, shares, rows, rung = stage(7003), [], [], 0
    for seed in range(7100, 7132):
        monitor = Monitor(estimator)
        own = [outcomes(monitor(frame.rgb, frame.camera), frame) for frame in orbit(props, seed, 36)]
        shares.append(np.mean([not all(in_force for _, in_force in each) for each in own]))
        rows, rung = rows + [row for each in own for row in each], rung + bool(monitor.void_reason)
    print(
        f"{np.sum(np.greater(shares, 0.1))} of {len(shares)} orbits lose the promise for over a tenth of their frames."
    )
    print(f"The alarm rang in {rung}. {np.mean(shares):.1%} of frames are void.")
    print(f"Coverage is {(np.array(rows)[:, 0] <= 1).mean():.1%}.")


if sys.argv[1] == "lmo":
    shifts(Estimator.load(ROOT / "models" / "lmo"), list(BopFolder(ROOT.parent / "shared/data/lmo", "val")))
elif sys.argv[1] == "shifts":
    shifts(Estimator.load("demo", simulated=True), list(islice(simulate({BOP_ID: tugboat()}, 7004), 100)))
else:
    {"parked": parked, "orbits": orbits}[sys.argv[1]](Estimator.load("demo", simulated=True))
