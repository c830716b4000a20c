"""Drift features: what a frame shows without labels. A calibration stores them, to compare later frames with.

Stored features are known by name, so one whose definition changes needs a new name.
"""

import cv2
import numpy as np
from scipy.special import logit

from purse_ros.perception.prediction import Prediction


def drift_features(rgb: np.ndarray, predictions: list[Prediction]) -> dict[str, float]:
    """Finite logarithms by name, from the frame as the camera gave it. Each is larger where the frame is harder.

    `duck/doubt` belongs to one object, and `doubt` is its mean over the objects. A frame with no detection has no
    features, because nothing is promised of it: a robot may look away.
    """
    objects = {name: _object_features(seen) for name, seen in surest(predictions).items()}
    if not objects:
        return {}
    own = {
        f"{name}/{feature}": value
        for name, features in objects.items()
        for feature, value in features.items()
    }
    means = {
        feature: np.mean([features[feature] for features in objects.values()])
        for feature in ("doubt", "misfit")
    }
    return {name: round(float(value), 3) for name, value in (own | means | _picture_features(rgb)).items()}


def surest(predictions: list[Prediction]) -> dict[str, Prediction]:
    """Each object's most confident prediction."""
    return {seen.model.name: seen for seen in sorted(predictions, key=lambda each: each.confidence)}


def _object_features(seen: Prediction) -> dict[str, float]:
    return {
        "doubt": -logit(np.clip(seen.confidence, 1e-8, 1 - 1e-8)),
        "misfit": np.log(np.clip(seen.misfit, 1e-8, 1e8)),
    }


def _picture_features(rgb: np.ndarray) -> dict[str, float]:
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (320, 240), interpolation=cv2.INTER_AREA)
    light, edges = np.log1p(grey.mean()), np.abs(cv2.Laplacian(grey, cv2.CV_32F)).mean()
    return {"darkness": -light, "glare": light, "blur": np.log1p(grey.std()) - np.log(edges + 0.01)}
