"""Time and tightness of `bounds` and `sample` on the sets that `models/lmo` publishes. Run with OMP_NUM_THREADS=1."""

import argparse

import numpy as np
from geometry_speed import DATA, measure, print_columns

from purse_ros.bundle import DEMO_BUNDLE
from purse_ros.datasets.bop import BopFolder
from purse_ros.estimator import Estimator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--split", default="test")
frames = list(BopFolder(DATA / "lmo", parser.parse_args().split))
columns = {}
for score in ("pose", "ellipse"):
    estimator = Estimator.load(DEMO_BUNDLE.parents[1] / "models" / "lmo", score=score, device="cpu")
    estimator.warm_up()
    estimates = [estimate for frame in frames for estimate in estimator(frame.rgb, frame.camera)]
    unbounded = sum(each.bounds is not None and each.bounds.translation == np.inf for each in estimates)
    columns[f"`{score}`"] = {
        "Sets; empty; no member known; unbounded": f"{len(estimates)}; {sum(each.empty for each in estimates)}; "
        f"{sum(not (each.pose or each.empty) for each in estimates)}; {unbounded}",
        **measure([(each.purse, each.pose) for each in estimates if each.pose]),
    }
print_columns(columns)
