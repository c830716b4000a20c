"""How the networks' output cells lie on their input's pixels."""

import numpy as np

STRIDE = 4
CELL_OFFSET = 2  # Output cell i describes input pixel STRIDE * i + CELL_OFFSET.
BOX_UNIT = 32.0  # pixels


def cell_pixels(height: int, width: int) -> np.ndarray:
    """(height·width, 2): the crop pixel that each output cell describes, row by row."""
    return np.indices((height, width))[::-1].reshape(2, -1).T * float(STRIDE) + CELL_OFFSET
