"""Soundness, volume and time of envelopes, as Markdown tables. Run with OMP_NUM_THREADS=1."""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test" / "geometry"))

from envelope_audit import audit_envelope, protrusion
from pose_problems import DATA, KINDS, make_problem

from purse_ros.benchmark.yardstick import yardstick_seconds
from purse_ros.bundle import DEMO_BUNDLE
from purse_ros.datasets.bop import BopFolder
from purse_ros.estimate import Estimate
from purse_ros.estimator import Estimator
from purse_ros.fusion import Fusion
from purse_ros.geometry import Pose
from purse_ros.training.simulator import Simulator, simulate
from purse_ros.training.workcell import visits


def soundness(problems: int) -> int:
    """The number of random sets with a member outside the envelope."""
    seeds = range(1_000_000, 1_000_000 + problems)
    audits = [audit_envelope(make_problem(KINDS[seed % len(KINDS)], seed), seed) for seed in seeds]
    outside = np.array([audit[1] for audit in audits if audit])
    print(
        f"{len(outside)} of {problems} random sets have a known member and an envelope. A member leaves "
        f"{(outside > 0).sum()}. The nearest stays inside by {-1e3 * np.median(outside):.3f} mm at the median.\n"
    )
    return int((outside > 0).sum())


def row(name: str, estimates: Iterable[Estimate]) -> int:
    """The number of sets with a sample or a witness that takes the mesh outside the envelope."""
    ratios, seconds, units, left = [], [], [], 0
    for estimate in filter(lambda each: each.is_informative, estimates):
        start = time.thread_time()
        envelope = estimate.envelope
        seconds.append(time.thread_time() - start)
        start = time.thread_time()
        yardstick_seconds(1)
        units.append(time.thread_time() - start)
        hull, bounds = ConvexHull(estimate.model.mesh.vertices), estimate.bounds
        witnesses = filter(None, (bounds.rotation_witness, bounds.translation_witness))
        left += (
            protrusion(envelope, hull.points[hull.vertices], Pose.stack([estimate.samples, *witnesses])) > 0
        )
        ratios.append(envelope.volume / hull.volume)
    print(
        f"| {name} | {len(ratios)} | {left} | {np.median(ratios):.2f} | {np.percentile(ratios, 90):.2f} | "
        f"{np.mean(np.less_equal(ratios, 2)):.0%} | {np.median(np.divide(seconds, units)):.2f} |",
        flush=True,
    )
    return left


def fused(estimator: Estimator, scenes: int) -> Iterator[Estimate]:
    """Each scene's sets after three views, with the default error of the arm."""
    simulator = Simulator({model.bop_id: model.mesh for model in estimator.bundle.objects}, depth=True)
    for seed in range(scenes):
        fusion = Fusion(estimator, views=3)
        for frame in visits(simulator, [1_000_000 + seed], 3):
            depth = frame.depth if estimator.colour else None
            estimates = fusion(frame.rgb, frame.camera, frame.camera_pose, depth)
        yield from estimates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=330)
    parser.add_argument("--frames", type=int, default=30, help="of the demo; LM-O has its 30 of val")
    arguments = parser.parse_args()
    wrong = soundness(arguments.problems)
    print(
        "| Sets | Count | Left | Median volume | 90th percentile | At most 2 | Yardsticks |\n"
        + "|---" * 7
        + "|"
    )

    colour, rgbd = (
        Estimator.load("demo", simulated=True, depth=depth, device="cpu") for depth in (False, True)
    )
    meshes = {model.bop_id: model.mesh for model in colour.bundle.objects}
    frames = list(islice(simulate(meshes, seed=2, depth=True), arguments.frames))
    wrong += row("Demo, with depth", (e for f in frames for e in rgbd(f.rgb, f.camera, depth=f.depth)))
    wrong += row("Demo, by colour", (e for f in frames for e in colour(f.rgb, f.camera)))
    wrong += row("Demo, fused, with depth", fused(rgbd, arguments.frames // 3))
    wrong += row("Demo, fused, by colour", fused(colour, arguments.frames // 3))
    frames = list(BopFolder(DATA / "lmo", "val"))
    for score in ("pose", "ellipse"):
        lmo = Estimator.load(DEMO_BUNDLE.parents[1] / "models" / "lmo", score=score, device="cpu")
        wrong += row(f"LM-O, `{score}`", (e for f in frames for e in lmo(f.rgb, f.camera)))
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
