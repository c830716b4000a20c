"""Brightening dim frames. The networks learnt from well-lit scenes, and find little in others."""

import cv2
import numpy as np

from purse_ros.settings import ExposureSettings


def brightened(rgb: np.ndarray, settings: ExposureSettings) -> np.ndarray:
    """The brightest patch sets the gain. A patch is small, so a lit object on black is left alone."""
    patches, least = np.array([settings.patch_columns, settings.patch_rows]), settings.least_peak
    sparse = cv2.resize(rgb, (settings.samples_per_patch * patches).tolist(), interpolation=cv2.INTER_NEAREST)
    peak = max(
        int(cv2.resize(sparse, patches.tolist(), interpolation=cv2.INTER_AREA).max()),
        least / settings.max_gain,
    )
    return cv2.convertScaleAbs(rgb, alpha=least / peak) if peak < least else rgb
