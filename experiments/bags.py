"""What reading bags costs, as ratios of processor time. Run with OMP_NUM_THREADS=1.

With --lmo: whether LM-O's `val` frames give the same figures as a folder, as a bag, and through the live node.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from purse_ros.cli import main
from purse_ros.datasets.bags.writer import write_bag
from purse_ros.datasets.frame import FrameLocation
from purse_ros.estimator import Estimator
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.simulator import simulate

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test" / "bags"))
FRAMES = 30


def evaluate(folder: Path, *args: object) -> dict:
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["evaluate", *map(str, args), "--json", str(folder / "figures.json")]) == 0
    return json.loads((folder / "figures.json").read_text())


def measure_costs(folder: Path) -> None:
    frames = list(islice(simulate({BOP_ID: tugboat()}, seed=11), 10 * FRAMES))
    for count in (2, FRAMES, 10 * FRAMES):
        video = (
            replace(frame, location=FrameLocation(stamp=(n + 1) * 10**8))
            for n, frame in enumerate(frames[:count])
        )
        write_bag(folder / str(count), video, [BOP_ID])
    estimator = Estimator.load("demo", simulated=True)
    evaluate(folder, "demo", folder / "2")  # loads the kernels
    start = time.process_time()
    for frame in frames:
        estimator(frame.rgb, frame.camera)
    alone, seconds = time.process_time() - start, []
    for count in (FRAMES, 10 * FRAMES):
        start = time.process_time()
        evaluate(folder, "demo", folder / str(count))
        seconds.append(time.process_time() - start)
    print(f"The estimator alone: {1000 * alone / len(frames):.0f} ms a frame.")
    print(f"Evaluating {len(frames)} frames adds {seconds[1] / alone - 1:.1%} to it.")
    print(f"Ten times the frames take {seconds[1] / seconds[0]:.1f} times as long.")
    # A child's own high-water mark: its ru_maxrss would start from this process's.
    code = "from purse_ros.cli import main; main(); print(open('/proc/self/status').read())"
    for count in (FRAMES, 10 * FRAMES):
        output = subprocess.check_output(
            [sys.executable, "-c", code, "evaluate", "demo", folder / str(count)]
        )
        print(f"Peak memory for {count} frames: {int(output.split(b'VmHWM:')[1].split()[0]) / 1024:.0f} MB.")


def compare_lmo(folder: Path) -> None:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    from live_node import record_node

    bundle, data = ROOT / "models" / "lmo", ROOT.parent / "shared" / "data" / "lmo" / "val"
    main(["replay", str(data), "--record", str(folder / "bag")])
    record_node(
        (folder / "live", folder / "light"), data, 30, (1, 5, 6, 8, 9, 10, 11, 12), 0.7, bundle=bundle
    )
    expected = evaluate(folder, bundle, data)["objects"]
    for name, options in (("bag", []), ("live", ["--recorded"])):
        result = evaluate(folder, bundle, folder / name, *options)
        one, other = (
            np.array([[*row.values()] for row in each.values()], float)
            for each in (expected, result["objects"])
        )
        unequal = ~np.isclose(one, other, rtol=1e-6, equal_nan=True)
        print(
            f"{name}: {result['data'][0]['distinct']} frames; {unequal.sum()} of {one.size} figures differ."
        )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lmo", action="store_true")
with tempfile.TemporaryDirectory() as scratch:
    (compare_lmo if parser.parse_args().lmo else measure_costs)(Path(scratch))
