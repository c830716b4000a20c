"""What a structured-light or stereo sensor makes of true depth."""

import cv2
import numpy as np

_LEAST_NOISE, _NOISE_AT_A_METRE = (
    0.0005,
    0.0015,
)  # metres. The second part grows with the square of the depth.
_GRAIN = 3  # pixels, over which the noise is alike
_JITTER = 0.6  # pixels, by which edges wander
_SCALE_ERROR, _REGISTRATION_ERROR = 0.002, 0.4  # of a whole frame: a share of the depth, and pixels
_EDGE_STEP = (
    0.015  # of the depth, from one pixel to the next. A steeper surface, or an edge, returns nothing.
)


def sensed(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(H,W) float32 in whole millimetres, with zero in the holes."""
    height, width = depth.shape

    def noise(grain: int) -> np.ndarray:
        coarse = rng.standard_normal((height // grain + 1, width // grain + 1), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    rows, columns = (
        each + _JITTER * noise(_GRAIN) + np.float32(rng.normal(0, _REGISTRATION_ERROR))
        for each in np.indices(depth.shape, np.float32)
    )
    seen = cv2.remap(depth, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    # The projector sits to one side, so an edge casts a shadow. Dark and shiny patches return nothing either.
    is_steep = cv2.morphologyEx(seen, cv2.MORPH_GRADIENT, np.ones((2, 2))) > _EDGE_STEP * seen
    shadows = cv2.dilate(is_steep.astype(np.uint8), np.ones((1, 3)), anchor=(0, 0))
    holes = (shadows > 0) | (noise(6 * _GRAIN) > rng.uniform(1.3, 2.6))

    deviation = _LEAST_NOISE + _NOISE_AT_A_METRE * seen**2
    measured = seen * np.float32(rng.normal(1, _SCALE_ERROR)) + deviation * noise(_GRAIN)
    return np.where(holes, 0, np.rint(1000 * measured) / 1000).astype(np.float32)
