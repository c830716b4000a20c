"""Quantise a bundle with GPTQ's rounding and with ONNX Runtime's own, and compare each result with float32."""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np

from purse_ros.bundle import DETECT, MATCH, READ, Bundle, bundle_folder
from purse_ros.calibrating.records import Record, Recorder
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop import BopFolder
from purse_ros.evaluation.metrics import Grasp, Tally, evaluate, random_splits
from purse_ros.geometry.camera import project
from purse_ros.perception.pipeline import Pipeline
from purse_ros.support.tables import format_table
from purse_ros.training import quantization
from purse_ros.training.job import TrainingJob
from purse_ros.training.rounding import round_kernels
from purse_ros.training.samples import Batches

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("bundle", type=bundle_folder)
parser.add_argument("data", type=Path, help="a BOP folder")
parser.add_argument("--split", default="val")
parser.add_argument("--frames", type=int, default=300, help="at most")
parser.add_argument("--backgrounds", type=Path, help="for the scenes on which it is quantised")
parser.add_argument("--seed", type=int, default=0, help="of those scenes")
args = parser.parse_args()
bundle, frames = Bundle.load(args.bundle), list(islice(BopFolder(args.data, args.split), args.frames))
models, settings = bundle.objects, bundle.settings.network
job = TrainingJob(models, [each.mesh for each in models], args.backgrounds, True, 0, 0, args.seed, settings)
batches = Batches(job.stage(), models, settings, args.seed)


def run(pipeline: Pipeline) -> list[Record]:
    recorder = Recorder(bundle)
    for frame in frames:
        recorder.predict(frame, pipeline)
    return list(recorder.records.values())


def output_errors(pipeline: Pipeline) -> list[str]:
    """Each network gets the inputs that it got in float32, in the first 300 calls."""
    errors: dict[str, list[float]] = {DETECT: [], READ: [], MATCH: []}
    for (name, inputs), wanted in zip(calls, answers, strict=True):
        gaps = pipeline.engine.run(name, *inputs)[0] - wanted
        if name == DETECT:  # the chance of "no object", in the cells that probably show one
            errors[name] += np.abs(gaps[:, -1])[wanted[:, -1] < 0.5].tolist()
        elif name == READ:  # the keypoints, in the crops that show the object
            errors[name] += np.hypot(gaps[:, 1::7], gaps[:, 2::7])[wanted[:, 0] > 0].ravel().tolist()
        else:  # the flow, in the cells that are seen
            flow, seen = (each[:, 1:].reshape(len(each), 6, -1) for each in (gaps, wanted))
            errors[name] += np.hypot(flow[:, 0], flow[:, 1])[seen[:, 5] > 0].tolist()
    return [f"{np.median(each):.4f}" for each in errors.values()]


def pose_gaps(records: list[Record]) -> np.ndarray:
    """For each labelled object that float32 finds, how many pixels its surface moves. Infinite if it is lost."""
    gaps = []
    for first, second in zip(exact, records, strict=True):
        for model in models:
            pair = [each.sightings[model.name] for each in (first, second)]
            if pair[0].truths.size and pair[0].predictions:
                found = [each.predictions[0].pose for each in pair if each.predictions]
                pixels = [project(model.surface, *pose, first.camera.matrix) for pose in found if pose]
                gaps.append(np.linalg.norm(pixels[0] - pixels[1], axis=1).mean() if pixels[1:] else np.inf)
    return np.array(gaps)


def figures(records: list[Record]) -> list[str]:
    """At epsilon 0.2, over ten splits of the frames."""
    trials, grasp = random_splits(bundle, records, 10, np.random.default_rng(0)), Grasp(np.radians(20), 0.08)
    each = Tally.pooled([evaluate(model, trials, Rule(0.2), grasp, 10) for model in models]).figures()
    bound = f"{np.degrees(each['rotation_bound']):.2f}°, {1000 * each['translation_bound']:.1f} mm"
    return [f"{each['answered']:.1%}", f"{each['recalled']:.1%}", bound]


float32 = Pipeline(bundle, "cpu", "float32", 1, bundle.scores)
with patch.object(float32.engine, "run", wraps=float32.engine.run) as spy:
    exact = run(float32)
calls = [(each.args[0], [np.asarray(part) for part in each.args[1:]]) for each in spy.call_args_list[:300]]
answers = [float32.engine.run(name, *inputs)[0] for name, inputs in calls]

print(f"Medians, apart from the gap's 90th percentile, on {len(frames)} frames.")
rows = [["", "detector", "keypoints px", "flow px", "pose gap px", "90th", "answered", "recall", "bound"]]
rows.append(["float32", *[""] * 5, *figures(exact)])
gaps = []
for way, rounding in (("GPTQ", round_kernels), ("nearest level", lambda *_: None)):
    with patch.object(quantization, "round_kernels", rounding):
        graphs = quantization.int8_graphs(bundle.networks, batches)
    int8 = Pipeline(replace(bundle, networks=bundle.networks | graphs), "cpu", "int8", 1, bundle.scores)
    records = run(int8)
    gaps.append(pose_gaps(records))
    sizes = [f"{each:.3f}" for each in np.quantile(gaps[-1], (0.5, 0.9), method="nearest")]
    rows.append([way, *output_errors(int8), *sizes, *figures(records)])
print(format_table(rows))
closer, farther = (np.count_nonzero(first < second) for first, second in (gaps, gaps[::-1]))
print(f"With GPTQ, {closer} poses are closer to float32's, and {farther} are farther.")
