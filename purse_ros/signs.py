"""What a frame shows without labels. Calibration stores it, so that later frames can be compared."""

import numpy as np

from purse_ros.network.predictor import Prediction


def frame_signs(rgb: np.ndarray, predictions: list[Prediction]) -> dict[str, float]:
    """Finite numbers by name, from the frame as the camera gave it."""
    return {f"{seen.model.name}/confidence": seen.confidence for seen in reversed(predictions)}
