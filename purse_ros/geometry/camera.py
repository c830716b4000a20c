"""The pinhole camera, and the removal of lens distortion."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from purse_ros.geometry.poses import Pose, checked, checked_pose
from purse_ros.support.pictures import MAX_PIXELS

# What drivers and calibration tools call OpenCV's two lens models. RealSense's own ROS driver publishes all three
# of its Brown-Conrady variants as plumb_bob.
_PINHOLE_NAMES = (
    "plumb_bob",
    "rational_polynomial",
    "radtan",
    "brown_conrady",
    "modified_brown_conrady",
    "inverse_brown_conrady",
)
_FISHEYE_NAMES = ("equidistant", "fisheye", "kannala_brandt", "kannala_brandt4")
# ROS's name for each, by the number of coefficients.
_PINHOLE_MODELS = {5: "plumb_bob", **dict.fromkeys((8, 12, 14), "rational_polynomial")}
_FISHEYE_MODELS = {4: "equidistant"}
_NO_MAP: Any = None  # OpenCV's second map, where the first has both coordinates


def checked_camera_matrix(camera_matrix: ArrayLike) -> np.ndarray:
    matrix = checked("camera_matrix", camera_matrix, 3, 3)
    if matrix[2].tolist() != [0, 0, 1] or matrix[1, 0] != 0 or min(matrix[0, 0], matrix[1, 1]) <= 0:
        raise ValueError(
            "camera_matrix must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]] with positive focal lengths, "
            f"not {matrix.tolist()}. Calibrate the camera."
        )
    return matrix


def _standard_lens(model: str, coefficients: np.ndarray) -> tuple[str, np.ndarray]:
    """The model under ROS's name, without the zeros that a driver padded its coefficients with."""
    name = model.lower().replace(" ", "_").replace("-", "_")
    if name not in _FISHEYE_NAMES and not coefficients.any():
        return "plumb_bob", np.zeros(5)
    models = _FISHEYE_MODELS if name in _FISHEYE_NAMES else _PINHOLE_MODELS if name in _PINHOLE_NAMES else {}
    if len(coefficients) >= 4 and np.isfinite(coefficients).all():
        for count, standard in models.items():
            if not coefficients[count:].any():
                return standard, np.append(coefficients, np.zeros(count))[:count]
    raise ValueError(
        f"distortion {model!r} with coefficients {coefficients.tolist()} is not supported. "
        "Use plumb_bob (5), rational_polynomial (8) or equidistant (4)."
    )


class Camera:
    """Sets live in the ideal pixels of `matrix`; `undistort` takes an image there.

    A stereo-rectified image sees the point x of the camera's frame at `matrix @ rectification @ (x - position)`.
    `undistort` undoes the rectification, and `purse_ros.perception.stereo` the position.
    """

    def __init__(
        self,
        camera_matrix: ArrayLike,
        width: int,
        height: int,
        distortion: ArrayLike = (),
        distortion_model: str = "plumb_bob",
        rectification: ArrayLike = ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
        position: ArrayLike = (0, 0, 0),
    ) -> None:
        self.matrix = checked_camera_matrix(camera_matrix).copy()
        self.width, self.height = int(width), int(height)
        coefficients = np.array(() if distortion is None else distortion, float).ravel()
        self.distortion_model, self.distortion = _standard_lens(distortion_model, coefficients)
        self.rectification, self.position = checked_pose(rectification, position)
        self._is_turned = not _close(self.rectification, np.eye(3), 0, 1e-6)
        if min(self.width, self.height) < 1 or self.width * self.height > MAX_PIXELS:
            raise ValueError(f"the camera is {width}×{height}; frames may have 1 to {MAX_PIXELS:,} pixels.")
        # An equidistant lens is not a pinhole even where all its coefficients are zero.
        self.is_distorted = bool(self.distortion.any()) or self.distortion_model == "equidistant"

    @property
    def projection(self) -> np.ndarray:
        """(3,4): the P of a `sensor_msgs/CameraInfo`."""
        return self.matrix @ Pose(np.eye(3), -self.rectification @ self.position).as_matrix()[:3]

    @property
    def is_stereo(self) -> bool:
        return self._is_turned or bool(self.position.any())

    def to_json(self) -> dict[str, Any]:
        """The arguments that make this camera again."""
        size = {"width": self.width, "height": self.height}
        lens = {"distortion": self.distortion.tolist(), "distortion_model": self.distortion_model}
        stereo = {"rectification": self.rectification.tolist(), "position": self.position.tolist()}
        return {"camera_matrix": self.matrix.tolist(), **size, **lens, **(stereo if self.is_stereo else {})}

    def matches(self, other: "Camera") -> bool:
        """Whether the two are the same camera, up to the rounding in a calibration file."""
        if (self.width, self.height, self.is_distorted) != (other.width, other.height, other.is_distorted):
            return False
        # Each model has its own number of coefficients.
        same_lens = len(self.distortion) == len(other.distortion) and _close(
            self.distortion, other.distortion, 1e-3, 1e-4
        )
        same_place = _close(self.rectification, other.rectification, 0, 2e-4) and _close(
            self.position, other.position, 0, 2e-4
        )
        return same_lens and same_place and _close(self.matrix, other.matrix, 1e-3, 0.1)

    def check_size(self, image: np.ndarray) -> None:
        if image.shape[:2] != (self.height, self.width):
            raise ValueError(
                f"the image is {image.shape[1]}×{image.shape[0]}, but the camera is {self.width}×{self.height}. "
                "Give the camera that belongs to this image."
            )

    def check_shape(self, depth: np.ndarray) -> None:
        """A depth image may have any resolution, but it shows this whole view."""
        height, width = depth.shape
        if not depth.size or abs(width * self.height / (height * self.width) - 1) > 0.02:
            raise ValueError(
                f"the depth image is {width}×{height}, which is not the shape of its {self.width}×{self.height} "
                "camera. Give depth that is registered to the picture, or the depth's own camera info."
            )

    def undistort(self, image: np.ndarray) -> np.ndarray:
        self.check_size(image)
        is_ideal = not (self.is_distorted or self._is_turned)
        return image if is_ideal else cv2.remap(image, *self._maps, cv2.INTER_LINEAR)

    def undistort_depth(self, depth: np.ndarray) -> np.ndarray:
        """The same for a depth image of any resolution. Depths are never blended, which would invent surfaces."""
        if depth.shape != (self.height, self.width):
            depth = cv2.resize(depth, (self.width, self.height), interpolation=cv2.INTER_NEAREST_EXACT)
        if self.is_distorted or self._is_turned:
            depth = cv2.remap(depth, *self._maps, cv2.INTER_NEAREST)
        return depth / self._rectified_depths if self._is_turned else depth

    def distort(self, depth: np.ndarray) -> np.ndarray:
        """From ideal pixels back to those of the lens."""
        return (
            cv2.remap(depth, self._ideal_pixels, _NO_MAP, cv2.INTER_NEAREST) if self.is_distorted else depth
        )

    @cached_property
    def _rectified_depths(self) -> np.ndarray:
        """(H,W): how deep the rectified camera sees each ideal pixel's point at depth 1."""
        x, y, constant = self.rectification[2] @ np.linalg.inv(self.matrix)
        rows, columns = np.indices((self.height, self.width), sparse=True)
        return (x * columns + y * rows + constant).astype(np.float32)

    @cached_property
    def _ideal_pixels(self) -> np.ndarray:
        lens: Any = cv2.fisheye if self.distortion_model == "equidistant" else cv2
        pixels = np.dstack(np.meshgrid(np.arange(self.width), np.arange(self.height))).astype(np.float32)
        ideal = lens.undistortPoints(pixels.reshape(-1, 1, 2), self.matrix, self.distortion, P=self.matrix)
        return ideal.reshape(pixels.shape)

    @cached_property
    def _maps(self) -> tuple[np.ndarray, np.ndarray]:
        lens = cv2.fisheye if self.distortion_model == "equidistant" else cv2
        size = self.width, self.height
        return lens.initUndistortRectifyMap(
            self.matrix, self.distortion, self.rectification.T.copy(), self.matrix, size, cv2.CV_32FC1
        )


def _close(first: np.ndarray, second: np.ndarray, share: float, gap: float) -> bool:
    """`np.allclose` is slower on small arrays, and each frame asks a dozen times."""
    return bool((abs(first - second) <= gap + share * abs(second)).all())


def project(
    points: np.ndarray, rotation: np.ndarray, translation: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """Object points (K,3) under poses (...,3,3) and (...,3) to pixels (...,K,2); infinite behind the camera."""
    rays = matrix @ rotation @ points.T + matrix @ translation[..., None]
    depths = rays[..., 2:, :]
    pixels = np.divide(rays[..., :2, :], depths, out=np.full_like(rays[..., :2, :], np.inf), where=depths > 0)
    return pixels.swapaxes(-1, -2)
