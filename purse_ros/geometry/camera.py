"""The pinhole camera, and the removal of lens distortion."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

MAX_PIXELS = 64_000_000
_COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}


class Camera:
    """Sets live in the ideal pixels of `matrix`; `undistort` takes an image there."""

    def __init__(
        self,
        camera_matrix: ArrayLike,
        width: int,
        height: int,
        distortion: ArrayLike = (),
        distortion_model: str = "plumb_bob",
    ) -> None:
        self.matrix = np.array(camera_matrix, float)
        self.width, self.height = int(width), int(height)
        self.distortion = np.array(() if distortion is None else distortion, float).ravel()
        self.distortion_model = distortion_model
        if self.matrix.shape != (3, 3) or not np.isfinite(self.matrix).all():
            raise ValueError(f"the camera matrix must be 3×3 and finite, not {self.matrix.tolist()}.")
        (fx, _, _), (lower, fy, _), last = self.matrix.tolist()
        if min(fx, fy) <= 0 or lower != 0 or last != [0, 0, 1]:
            raise ValueError(f"{self.matrix.tolist()} is not a camera matrix. Calibrate the camera.")
        if min(self.width, self.height) < 1 or self.width * self.height > MAX_PIXELS:
            raise ValueError(f"the camera is {width}×{height}; frames may have 1 to {MAX_PIXELS:,} pixels.")
        # An equidistant lens is not a pinhole even where all its coefficients are zero.
        self.is_distorted = bool(self.distortion.any()) or distortion_model == "equidistant"
        counts = _COEFFICIENT_COUNTS.get(distortion_model, ())
        if self.is_distorted and not (len(self.distortion) in counts and np.isfinite(self.distortion).all()):
            raise ValueError(
                f"distortion {distortion_model!r} with coefficients {self.distortion.tolist()} is not supported. "
                "Use plumb_bob (5), rational_polynomial (8) or equidistant (4)."
            )

    def to_json(self) -> dict[str, Any]:
        """The arguments that make this camera again."""
        size = {"width": self.width, "height": self.height}
        lens = {"distortion": self.distortion.tolist(), "distortion_model": self.distortion_model}
        return {"camera_matrix": self.matrix.tolist(), **size, **lens}

    def matches(self, other: "Camera") -> bool:
        """Whether the two are the same camera, up to the rounding in a calibration file."""
        if (self.width, self.height, self.is_distorted) != (other.width, other.height, other.is_distorted):
            return False
        same_lens = not self.is_distorted or (
            (self.distortion_model, len(self.distortion)) == (other.distortion_model, len(other.distortion))
            and np.allclose(self.distortion, other.distortion, rtol=1e-3, atol=1e-4)
        )
        return bool(same_lens and np.allclose(self.matrix, other.matrix, rtol=1e-3, atol=0.1))

    def undistort(self, image: np.ndarray) -> np.ndarray:
        if image.shape[:2] != (self.height, self.width):
            raise ValueError(
                f"the image is {image.shape[1]}×{image.shape[0]}, but the camera is {self.width}×{self.height}. "
                "Give the camera that belongs to this image."
            )
        return cv2.remap(image, *self._maps, cv2.INTER_LINEAR) if self.is_distorted else image

    @cached_property
    def _maps(self) -> tuple[np.ndarray, np.ndarray]:
        lens = cv2.fisheye if self.distortion_model == "equidistant" else cv2
        size = (self.width, self.height)
        return lens.initUndistortRectifyMap(
            self.matrix, self.distortion, np.eye(3), self.matrix, size, cv2.CV_32FC1
        )


def project(
    points: np.ndarray, rotation: np.ndarray, translation: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """Object points (K,3) under poses (...,3,3) and (...,3) to pixels (...,K,2); infinite behind the camera."""
    rays = matrix @ rotation @ points.T + matrix @ translation[..., None]
    depths = rays[..., 2:, :]
    pixels = np.divide(rays[..., :2, :], depths, out=np.full_like(rays[..., :2, :], np.inf), where=depths > 0)
    return pixels.swapaxes(-1, -2)
