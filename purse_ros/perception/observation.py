"""What the pipeline is given for one frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from purse_ros.depth_images import known_depth
from purse_ros.geometry import Camera, Pose
from purse_ros.perception.features import picture_features


@dataclass(frozen=True, eq=False)
class Observation:
    rgb: np.ndarray  # (H,W,3) uint8, as the camera gave it; `NO_PICTURE` where there are only poses
    camera: Camera
    depth: np.ndarray | None = (
        None  # float metres, registered to `rgb`, at any resolution; 0 or NaN where unknown
    )
    depth_fault: str = "there is no depth image"  # what is said if depth is wanted, and there is none
    poses: Mapping[str, Pose] | None = None  # by object: a batch of another estimator's, of the mesh's frame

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
        if rgb.size or self.poses is None:
            self.camera.check_size(rgb)
        if self.depth is not None:
            object.__setattr__(self, "depth", depth := np.asarray(self.depth))
            if depth.dtype.kind != "f" or depth.ndim != 2:
                raise ValueError(
                    f"depth must be (H,W) floats in metres, not {depth.shape} {depth.dtype}. "
                    "Divide millimetres by 1000."
                )
            self.camera.check_shape(depth)

    @cached_property
    def ideal_depth(self) -> np.ndarray | None:
        """In the pixels of the undistorted picture, with zero where unknown."""
        return None if self.depth is None else self.camera.undistort_depth(known_depth(self.depth))

    @cached_property
    def features(self) -> dict[str, float]:
        return picture_features(self.rgb)
