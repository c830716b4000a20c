"""Time `bounds`, `sample` and the semidefinite relaxation against a yardstick, on one core.

The yardstick is 1,000 trials of the talk's sampler, as a Python loop over PoseLib's P3P. The sets are made
from LM-O's labelled poses and meshes, with random ellipses. Run with OMP_NUM_THREADS=1.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
import trimesh

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test" / "geometry"))

from pose_problems import CAMERA, DATA, duck, ellipses, project, turn

from purse_ros.benchmark.yardstick import yardstick
from purse_ros.geometry import PoseCut, Purse, nearest_rotation, warm_up
from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.relaxation import relaxed_bounds

Result = TypeVar("Result")
Case = tuple[Purse, Pose]

_RELAXED_SETS = 20


def timed(function: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def farthest_vertices(mesh: Path, count: int) -> Array:
    vertices = np.asarray(trimesh.load(mesh).vertices) / 1000
    chosen = [np.linalg.norm(vertices, axis=1).argmax()]
    while len(chosen) < count:
        chosen.append(np.linalg.norm(vertices[:, None] - vertices[chosen], axis=2).min(axis=1).argmax())
    return vertices[chosen]


def lmo_cases(sets: int, keypoints: int, radii: tuple[float, float], cut: bool, seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    frames = json.loads((DATA / "lmo" / "test" / "000002" / "scene_gt.json").read_text())
    labels = [label for frame in frames.values() for label in frame]
    meshes = (DATA / "lmo" / "models_eval").glob("obj_*.ply")
    models = {int(mesh.stem[4:]): farthest_vertices(mesh, keypoints) for mesh in meshes}
    for label in rng.choice(labels, sets, replace=False):
        points, translation = models[label["obj_id"]], np.array(label["cam_t_m2c"]) / 1000
        rotation = nearest_rotation(np.reshape(label["cam_R_m2c"], (3, 3)))
        typical = np.exp(rng.uniform(np.log(1.5 * radii[0]), np.log(radii[1] / 1.5)))
        sizes, offsets = typical * 1.5 ** rng.uniform(-1, 1, (keypoints, 2)), rng.uniform(0, 0.6, keypoints)
        centers, shapes = ellipses(project(points, rotation, translation), sizes, offsets, rng)
        estimate = turn(rng.normal(0, 0.04, 3)) @ rotation, translation * rng.normal(1, 0.015)
        limits = PoseCut(*estimate, rng.uniform(0.26, 0.7), rng.uniform(0.05, 0.15)) if cut else None
        yield Purse(points, centers, shapes, CAMERA, cut=limits), estimate


def measure(cases: list[Case]) -> dict[str, str]:
    """Medians over the cases. Each timed call gets a fresh Purse, so it pays for all its own set-up."""
    rng, rows, relaxed, tight, bounded = np.random.default_rng(0), [], [], 0, 0
    for purse, pose in cases:
        parts = purse.points, purse.centers, purse.shapes, purse.camera_matrix, purse.symmetries, purse.cut
        members, unit = timed(yardstick, purse, rng)
        bounds, seconds = timed(Purse(*parts).bounds, *pose)
        samplers = [timed(Purse(*parts).sample, count, rng)[1] / count for count in (100, 1000, 10_000)]
        if bounds.empty or bounds.translation == np.inf:
            continue
        rows.append([unit, members, seconds, seconds / unit, *samplers])
        bounded += 1
        tight += (
            max(
                bounds.rotation - 1.05 * bounds.rotation_attained,
                bounds.translation - 1.05 * bounds.translation_attained,
            )
            <= 1e-12
        )
        if len(relaxed) < _RELAXED_SETS:
            try:
                loose, seconds = timed(relaxed_bounds, purse, *pose)
                relaxed.append(
                    [seconds, loose.rotation / bounds.rotation, loose.translation / bounds.translation]
                )
            except RuntimeError:
                relaxed.append([np.nan] * 3)
    unit, members, seconds, share, *samplers = np.median(rows, axis=0)
    solved = [row for row in relaxed if not np.isnan(row[0])]
    solving, angle, distance = np.median(solved, axis=0)
    return {
        "Yardstick": f"{unit * 1e3:.1f} ms, {members:.0f} members",
        "`bounds`": f"{seconds * 1e3:.2f} ms",
        "`bounds`, in yardsticks": f"{share:.2f}",
        "`bounds`, 99th percentile": f"{np.percentile(rows, 99, axis=0)[2] * 1e3:.1f} ms",
        "Both radii within 5%": f"{tight} of {bounded}",
        **{
            f"`sample({count})`, and its rate in yardstick rates": f"{each * count * 1e3:.1f} ms, "
            f"{unit / members / each:.0f}×"
            for count, each in zip((100, 1000, 10_000), samplers, strict=True)
        },
        "Relaxation": f"{solving * 1e3:.0f} ms, solved {len(solved)} of {len(relaxed)}",
        "Its angle and distance, over ours": f"{angle:.1f}×, {distance:.1f}×",
    }


def print_columns(columns: dict[str, dict[str, str]]) -> None:
    print("| Median | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for name in next(iter(columns.values())):
        print(f"| {name} | " + " | ".join(column[name] for column in columns.values()) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="sets of each kind")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    if not DATA.exists():
        sys.exit(f"the benchmark needs LM-O and the duck under {DATA}")
    warm_up()
    purse, record = duck()
    kinds = {
        "9 keypoints, 2-20 px": lmo_cases(arguments.sets, 9, (2, 20), False, arguments.seed),
        "16 keypoints, 5-50 px": lmo_cases(arguments.sets, 16, (5, 50), False, arguments.seed),
        "The same, cut": lmo_cases(arguments.sets, 16, (5, 50), True, arguments.seed),
        "Duck, repeated": iter([(purse, (record["rotation"], record["translation"]))] * 20),
    }
    print_columns({kind: measure(list(cases)) for kind, cases in kinds.items()})
    bounds, seconds = timed(purse.bounds, record["rotation"], record["translation"], 0.01)
    print(
        f"\nDuck at 1%, {seconds * 1e3:.1f} ms: {np.degrees(bounds.rotation_attained):.2f}° to "
        f"{np.degrees(bounds.rotation):.2f}° (its author: {record['worst_rotation_deg']:.2f}°), "
        f"{bounds.translation_attained:.4f} to {bounds.translation:.4f} m "
        f"({record['worst_translation_m']:.4f} m)"
    )


if __name__ == "__main__":
    main()
