"""`sensor_msgs` images and camera info, live or recorded, as arrays. Messages are read by their fields alone."""

import io
from typing import Any

import cv2
import numpy as np
import PIL.Image

from purse_ros.geometry.camera import Camera, checked_camera_matrix
from purse_ros.support.pictures import MAX_PIXELS

# Channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row, and ROS by its first.
_LAYOUTS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_ENCODINGS = {
    **{f"{name}{8 * size}": (size, *layout) for name, layout in _LAYOUTS.items() for size in (1, 2)},
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
}


def is_rectified(topic: str) -> bool:
    """By ROS's naming, as in image_rect_color or image_rect/compressed."""
    name = topic.removesuffix("/compressed").rpartition("/")[2]
    return not {"rect", "rectified"}.isdisjoint(name.split("_"))


def decode_image(image: Any) -> np.ndarray:
    """A `sensor_msgs/Image` or `CompressedImage` as (H,W,3) uint8 RGB."""
    if hasattr(image, "format"):
        return _decompress(image)
    size, channels, conversion = _layout(image.encoding)
    height, width, step, data = image.height, image.width, image.step, np.frombuffer(image.data, np.uint8)
    _check_size(width, height, image.encoding)
    if step < width * channels * size or len(data) != height * step:
        raise ValueError(
            f"{len(data)} bytes in rows of {step} do not make a {width}×{height} {image.encoding} image. "
            "Check the camera's driver."
        )
    samples = data.reshape(height, step)[:, : width * channels * size].reshape(height, width, channels, size)
    pixels = np.ascontiguousarray(samples[..., 0 if image.is_bigendian else -1])  # the most significant byte
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_camera(info: Any, rectified: bool = False) -> Camera:
    """A `sensor_msgs/CameraInfo` as the camera of its raw images, or of its rectified ones.

    Poses, true and estimated, belong to the header's frame, whose point x a rectified image shows at P [R x, 1].
    """
    # ROS 1 spells these fields in capitals.
    k, d, r, p = (np.array(getattr(info, n if hasattr(info, n) else n.upper()), float) for n in "kdrp")
    to_window, width, height = _window(info)
    name, values = ("P", p) if rectified else ("K", k)
    if not (values.any() and np.isfinite(values).all()):
        raise ValueError(f"the camera info's {name} is all zero or not finite. Calibrate the camera.")
    if not rectified:
        matrix = to_window @ checked_camera_matrix(k.reshape(3, 3))
        return Camera(matrix, width, height, d, info.distortion_model)
    matrix, turn = checked_camera_matrix(p.reshape(3, 4)[:, :3]), r.reshape(3, 3) if r.any() else np.eye(3)
    if not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3):
        raise ValueError(f"the camera info's R is {r.tolist()}, which is no rotation. Calibrate the camera.")
    position = -turn.T @ np.linalg.solve(matrix, p[3::4])
    return Camera(to_window @ matrix, width, height, rectification=turn, position=position)


def _window(info: Any) -> tuple[np.ndarray, int, int]:
    """The map (3,3) from the sensor's pixels to those of the binned region of interest, and that region's size."""
    x, y, width, height = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    if not (x or y or width or height):
        width, height = info.width, info.height
    if not (0 < width <= info.width - x and 0 < height <= info.height - y):
        raise ValueError(
            f"the camera info's region, {width}×{height} at ({x}, {y}), is empty or not inside its "
            f"{info.width}×{info.height} sensor. Check the camera's driver."
        )
    across, down = max(info.binning_x, 1), max(info.binning_y, 1)
    # A binned pixel's centre is the mean of the centres that it joins.
    shift = np.array([[1, 0, -x - (across - 1) / 2], [0, 1, -y - (down - 1) / 2], [0, 0, 1]])
    return np.diag([1 / across, 1 / down, 1]) @ shift, width // across, height // down


def _decompress(image: Any) -> np.ndarray:
    """`format` is a bare codec, or as in "bayer_rggb8; png compressed" and "rgb8; jpeg compressed bgr8"."""
    encoding, has_encoding, stored = image.format.partition(";")
    conversion = _layout(encoding.strip())[2] if has_encoding else None
    try:
        # Pillow reads the size before the pixels, and refuses a truncated file where OpenCV may fill it in.
        with PIL.Image.open(io.BytesIO(image.data), formats=("JPEG", "PNG")) as picture:
            _check_size(*picture.size, image.format)
            is_deep = picture.mode.startswith("I")
            is_grey = is_deep or picture.mode == "L"
            pixels = np.array(picture if is_grey else picture.convert("RGB"))
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(
            f"{len(image.data)} bytes of {image.format!r} are not a whole JPEG or PNG within the limit of "
            f"{MAX_PIXELS:,} pixels. Check the camera's driver."
        ) from error
    if is_grey:
        grey = (pixels >> 8).astype(np.uint8) if is_deep else pixels
        return cv2.cvtColor(grey, conversion if conversion and "bayer" in encoding else cv2.COLOR_GRAY2RGB)
    # The transport's encoder takes whatever it is given for BGR.
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if "compressed rgb" in stored else pixels


def _layout(encoding: str) -> tuple[int, int, int | None]:
    if encoding not in _ENCODINGS:
        raise ValueError(f"the encoding {encoding[:40]!r} is not supported. Publish rgb8, bgr8 or mono8.")
    return _ENCODINGS[encoding]


def _check_size(width: int, height: int, encoding: str) -> None:
    splits_a_pair = encoding in _ENCODINGS and _ENCODINGS[encoding][1] == 2 and width % 2
    if not 0 < height * width <= MAX_PIXELS or splits_a_pair:
        raise ValueError(
            f"a {encoding} image cannot be {width}×{height}; the limit is {MAX_PIXELS:,} pixels."
        )
