"""Drift features: what a frame shows without labels, each larger where it is harder. `conformal/drift.py` judges them.

A calibration stores them by name, so a feature whose definition changes needs a new name.
"""

import cv2
import numpy as np

_LARGEST_WINDOW = 192  # pixels a side. A larger object is shrunk, so that smear counts against its size.
_FAR = 8  # pixels each way, over which a smeared edge has still made its whole step
_DIRECTIONS = [(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 8]


def picture_features(rgb: np.ndarray) -> dict[str, float]:
    """Of the whole frame, as the camera gave it. `grey` is 1 for a frame with no colour, and else 0."""
    sparse = cv2.resize(rgb, (160, 120), interpolation=cv2.INTER_NEAREST)
    light = cv2.mean(cv2.cvtColor(sparse, cv2.COLOR_RGB2GRAY))[0]
    return {"darkness": float(-np.log1p(light)), "grey": float((sparse[..., 1:] == sparse[..., :1]).all())}


def window_scale(pixels: np.ndarray) -> float:
    """About how much `smear` shrinks the object at these pixels (K,2)."""
    return min(1.0, _LARGEST_WINDOW / (np.ptp(pixels, axis=0).max() + 2 * _FAR))


def smear(rgb: np.ndarray, pixels: np.ndarray) -> float:
    """How soft the edges among these pixels (K,2) are, in their softest direction: about log(width of the blur).

    A sharp edge makes its whole step within two pixels, and a smeared one only a part of it. Fourth powers leave
    the answer to the strongest edges, and little of it to noise.
    """
    low, high = (
        np.clip(each, 0, rgb.shape[1::-1]).astype(int)
        for each in (pixels.min(axis=0) - _FAR, pixels.max(axis=0) + _FAR + 1)
    )
    scale = min(1.0, _LARGEST_WINDOW / max(*(high - low), 1))
    width, height = np.rint(scale * (high - low)).astype(int).tolist()
    if min(width, height) <= 3 * _FAR:
        return 0.0  # Too little of it is in the frame to tell.
    grey = cv2.cvtColor(rgb[low[1] : high[1], low[0] : high[0]], cv2.COLOR_RGB2GRAY)
    window = cv2.GaussianBlur(
        cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32), (3, 3), 0
    )

    def log_step(x: float, y: float) -> float:
        ahead, behind = (
            cv2.getRectSubPix(
                window,
                (width - 2 * _FAR, height - 2 * _FAR),
                ((width - 1) / 2 + side * x, (height - 1) / 2 + side * y),
            )
            for side in (1, -1)
        )
        steps = cv2.subtract(ahead, behind)
        return np.log1p(cv2.norm(cv2.multiply(steps, steps), cv2.NORM_L2SQR) / steps.size) / 4

    return float(max(log_step(_FAR * x, _FAR * y) - log_step(x, y) for x, y in _DIRECTIONS))
