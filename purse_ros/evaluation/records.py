"""Running the deployed path over labelled frames, and making a calibration of the result."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from purse_ros.bundle import Bundle, ObjectModel
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.scores import SCORES
from purse_ros.datasets.frame import Frame
from purse_ros.geometry import Camera
from purse_ros.network.predictor import Prediction, Predictor
from purse_ros.signs import frame_signs


@dataclass(frozen=True)
class Sighting:
    """One object in one frame: where it truly is, and where it was predicted. Either may be nowhere."""

    truths: np.ndarray  # (N,4,4)
    visible_shares: np.ndarray  # (N,), NaN where unknown
    predictions: list[Prediction]
    distances: dict[str, np.ndarray]  # by score: (predictions, terms); empty unless there are both

    def calibration_row(self, score: str, draw: float) -> np.ndarray:
        """One set stands for the frame, picked by a uniform `draw`."""
        return self.distances[score][int(draw * len(self.predictions))]


@dataclass(frozen=True)
class Record:
    digest: str
    camera: Camera
    sightings: dict[str, Sighting]  # by object
    signs: dict[str, float]


def record(
    bundle: Bundle, frames: Iterable[Frame], device: str | None, scores: tuple[str, ...] = SCORES
) -> list[Record]:
    """A picture that comes twice counts once, and one that trained the network is refused."""
    predictor = Predictor(bundle, device)
    records: dict[str, Record] = {}
    for frame in tqdm(frames, desc="frames", unit="frame", leave=False, disable=None):
        if (digest := frame.digest) in bundle.trained_frames:
            raise ValueError(
                "some of these frames trained the network, so its sets would look better on them than they are. "
                "Give frames that `purse train --real` did not get."
            )
        if digest not in records:
            predictions = predictor(frame.rgb, frame.camera)
            sightings = {model.name: _sighting(model, frame, predictions, scores) for model in bundle.objects}
            records[digest] = Record(digest, frame.camera, sightings, frame_signs(frame.rgb, predictions))
    if not any(len(sighting.truths) for entry in records.values() for sighting in entry.sightings.values()):
        ids = ", ".join(f"{model.bop_id} ({model.name})" for model in bundle.objects)
        raise ValueError(
            f"no frame has a label for the bundle's objects, whose ids are {ids}. Check each obj_id."
        )
    return list(records.values())


def _sighting(model: ObjectModel, frame: Frame, found: list[Prediction], scores: tuple[str, ...]) -> Sighting:
    labels = [label for label in frame.labels if label.bop_id == model.bop_id]
    truths = np.array([label.pose for label in labels]).reshape(-1, 4, 4)
    predictions = [prediction for prediction in found if prediction.model is model]
    distances = {
        score: np.array([prediction.distances(score, truths) for prediction in predictions])
        for score in scores
        if labels and predictions
    }
    return Sighting(truths, np.array([label.visible_share for label in labels]), predictions, distances)


def calibrate(
    bundle: Bundle, records: list[Record], simulated: bool, rng: np.random.Generator
) -> Calibration:
    distances = {}
    for model in bundle.objects:
        scored = [entry.sightings[model.name] for entry in records if entry.sightings[model.name].distances]
        draws = rng.random(len(scored))
        distances[model.name] = {
            score: np.array(
                [sighting.calibration_row(score, draw) for sighting, draw in zip(scored, draws, strict=True)]
            )
            for score in (scored[0].distances if scored else SCORES)
        }
    cameras = {str(entry.camera.to_json()): entry.camera.to_json() for entry in records}
    digests = [entry.digest for entry in records]
    signs = [entry.signs for entry in records]
    return Calibration(bundle.fingerprint, simulated, list(cameras.values()), digests, distances, signs)
