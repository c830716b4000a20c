"""Brightening dim frames. The networks learnt from well-lit scenes, and find little in others."""

import cv2
import numpy as np

_LEAST_PEAK, _MOST_GAIN = 128, 16


def brightened(rgb: np.ndarray) -> np.ndarray:
    """Scaled until its brightest patch is half white. A patch is small, so a lit object on black is left alone."""
    sparse = cv2.resize(rgb, (160, 120), interpolation=cv2.INTER_NEAREST)
    peak = max(
        int(cv2.resize(sparse, (40, 30), interpolation=cv2.INTER_AREA).max()), _LEAST_PEAK // _MOST_GAIN
    )
    return cv2.convertScaleAbs(rgb, alpha=_LEAST_PEAK / peak) if peak < _LEAST_PEAK else rgb
