"""What the pipeline is given for one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from purse_ros.geometry import Camera
from purse_ros.perception.features import picture_features


@dataclass(frozen=True, eq=False)
class Observation:
    rgb: np.ndarray  # (H,W,3) uint8, as the camera gave it
    camera: Camera

    def __post_init__(self) -> None:
        if not isinstance(self.camera, Camera):
            raise ValueError(
                "the camera must be a Camera(camera_matrix, width, height), from purse_ros.geometry."
            )
        object.__setattr__(self, "rgb", rgb := np.ascontiguousarray(self.rgb))
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
            raise ValueError(
                f"an image must be (H,W,3) uint8 RGB, not {rgb.shape} {rgb.dtype}. Convert it first."
            )
        self.camera.check_size(rgb)

    @cached_property
    def features(self) -> dict[str, float]:
        return picture_features(self.rgb)
