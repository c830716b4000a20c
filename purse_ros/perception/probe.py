"""A calibration's check that this machine computes what was calibrated.

The probe is a few small renders, each with what every stage of the pipeline made of it. The stages are given fixed
inputs, so that a difference names its cause, and is not amplified by the stages after it.
"""

import base64
from collections import defaultdict
from itertools import groupby
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Camera, Pose
from purse_ros.geometry.camera import project
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import Canvas, Lighting
from purse_ros.perception.observation import Observation
from purse_ros.perception.pipeline import Pipeline

_PICTURES = 4
_CAMERA = Camera(np.array([[300, 0, 127.5], [0, 300, 95.5], [0, 0, 1]]), 256, 192)
_LIGHT = Lighting(np.full(3, 0.5), np.array([[0.36, -0.48, -0.8]]), np.full((1, 3), 0.5))
_SURE = 0.9  # A less confident prediction may come and go with rounding, so it is not expected.

# The most that each quantity may differ at the median, and its unit. Two versions of OpenCV give pixels that differ
# by a grey level, which moves none of these by half as much.
_TOLERANCES = {
    "detector boxes": (0.04, " box units"),
    "keypoint peaks": (0.35, " px"),
    "keypoint spreads": (0.1, " in the logarithm"),
    "matched keypoints": (0.1, " px"),
    "match deviations": (0.025, " in the logarithm"),
    "keypoint sets": (0.1, " in the logarithm"),
    "cut angles": (0.05, " in the logarithm"),
    "cut distances": (0.08, " in the logarithm"),
}


def make_probe(pipeline: Pipeline) -> list[dict[str, Any]]:
    models = [
        each
        for each in pipeline.bundle.objects
        if each.name in pipeline.depth_objects or not pipeline.depth_objects
    ]
    groups = groupby(models, lambda model: model.network)
    return [entry for _, own in groups for entry in _entries(pipeline, list(own))]


def _entries(pipeline: Pipeline, models: list[ObjectModel]) -> list[dict[str, Any]]:
    probe = []
    for number in range(_PICTURES):
        model = models[number * len(models) // _PICTURES]
        rotation = Rotation.from_euler("zx", [40 + 85 * number, 130], degrees=True).as_matrix()
        pose = Pose(rotation, (0, 0, 3.5 * model.diameter) - rotation @ model.center)
        png = base64.b64encode(cv2.imencode(".png", _render(model, pose))[1].tobytes()).decode()
        entry = {
            "object": model.name,
            "pose": pose.as_xyz_xyzw().tolist(),
            "camera": _CAMERA.to_json(),
            "png": png,
        }
        found = _measure(pipeline, entry, _SURE)
        probe.append(
            {**entry, "expected": {name: values.round(4).tolist() for name, values in found.items()}}
        )
    return probe


def probe_differences(pipeline: Pipeline, probe: list[dict[str, Any]]) -> dict[str, float]:
    """For each quantity, the median difference from what the probe expects."""
    differences = defaultdict[str, list[float]](list)
    for entry in probe if pipeline.checks_poses else ():
        found = _measure(pipeline, entry, 0.0)
        for name, expected in entry["expected"].items():
            differences[name] += np.nan_to_num(
                abs(found.get(name, np.nan) - np.array(expected)), nan=np.inf
            ).tolist()
    return {name: float(np.median(differences[name])) for name in _TOLERANCES if name in differences}


def check_probe(pipeline: Pipeline, probe: list[dict[str, Any]]) -> None:
    for name, difference in probe_differences(pipeline, probe).items():
        limit, unit = _TOLERANCES[name]
        if difference > limit:
            raise ValueError(
                f"{pipeline.precision} on {pipeline.engine.device} does not compute here what was calibrated: the "
                f"{name} of the calibration's probe are off by {difference:.2g}{unit}, and {limit:g} is allowed. "
                "The processor, GPU or a library differs. "
                f"Run `purse calibrate BUNDLE{' --depth' * bool(pipeline.depth_objects)}` on this machine."
            )


def _drawn(model: ObjectModel, pose: Pose) -> Canvas:
    canvas = Canvas(_CAMERA.matrix, _CAMERA.width, _CAMERA.height)
    canvas.draw(model.mesh, pose.as_matrix())
    return canvas


def _render(model: ObjectModel, pose: Pose) -> np.ndarray:
    """On grey tiles, which compress well."""
    rows, columns = np.indices((_CAMERA.height, _CAMERA.width)) // 32
    image = np.repeat(0.25 + 0.05 * ((2 * rows + 3 * columns) % 5)[..., None], 3, axis=2).astype(np.float32)
    _drawn(model, pose).shade(image, _LIGHT)
    return cv2.convertScaleAbs(cv2.GaussianBlur(image, (3, 3), 0.6), alpha=230)


def _measure(pipeline: Pipeline, entry: dict[str, Any], least_confidence: float) -> dict[str, np.ndarray]:
    (model,) = (each for each in pipeline.bundle.objects if each.name == entry["object"])
    pose, camera = Pose.from_xyz_xyzw(entry["pose"]), Camera(**entry["camera"])
    pixels = cv2.imdecode(np.frombuffer(base64.b64decode(entry["png"]), np.uint8), cv2.IMREAD_COLOR)
    nearness = _drawn(model, pose).inverse_depth
    depth = (
        np.divide(1, nearness, out=np.zeros_like(nearness), where=nearness > 0)
        if pipeline.depth_objects
        else None
    )
    rough = pose.shifted(model.diameter * np.array([0.02, -0.02, 0.1]))
    observation = Observation(np.asarray(pixels), camera, depth, poses={model.name: rough.at(None)})
    image = pipeline.prepare(observation)
    found = pipeline.proposer(observation, image).network_outputs(model, pose)

    for match in filter(None, pipeline.refiner(image, [(model, rough)], camera.matrix)):
        found["matched keypoints"] = project(model.keypoints, *match.fit.pose, camera.matrix)
        found["match deviations"] = np.log(match.fit.covariance.diagonal()) / 2

    sure = [
        each for each in pipeline(observation) if each.model is model and each.confidence > least_confidence
    ]
    if sure and (cut := (unit_set := sure[0].unit_sets["pose"]).cut):
        found["keypoint sets"] = np.log(np.linalg.det(unit_set.keypoints.shapes)) / 4
        found["cut angles"], found["cut distances"] = np.log(cut.angle), np.log(cut.distance)
    return {name: np.ravel(values).astype(float) for name, values in found.items()}
