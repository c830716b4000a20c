"""Which of a mesh's axes points up when its object stands upright. The mesh's own frame is never turned."""

import numpy as np

DEFAULT_UP_AXIS = "z"


def standing_rotation(up_axis: str) -> np.ndarray:
    """The rotation (3,3) that takes an axis such as `y` or `-z` to +z."""
    sign = -1 if up_axis.startswith("-") else 1
    return np.roll(np.eye(3), 2 - "xyz".index(up_axis[-1]), axis=0) * [[1], [sign], [sign]]
