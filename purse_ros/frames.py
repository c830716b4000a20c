"""`sensor_msgs` images and camera info, live or recorded, as arrays. Messages are read by their fields alone."""

import io
from functools import lru_cache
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
    "8UC1": (1, *_LAYOUTS["mono"]),
}
# A plane of brightness and then one of colour: the bytes for each pixel, and the conversion to RGB.
_SEMI_PLANAR = {
    "nv12": (1.5, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1.5, cv2.COLOR_YUV2RGB_NV21),
    "nv24": (3, cv2.COLOR_YUV2RGB_YUY2),
}
NO_PICTURE = np.zeros((0, 0, 3), np.uint8)
_DEPTH_ENCODINGS = ("16UC1", "32FC1", "64FC1")


def without_transport(topic: str) -> str:
    return topic.removesuffix("/compressed").removesuffix("/compressedDepth")


def is_rectified(topic: str) -> bool:
    """By ROS's naming, as in image_rect_color or image_rect/compressed."""
    name = without_transport(topic).rpartition("/")[2]
    return not {"rect", "rectified"}.isdisjoint(name.split("_"))


def is_depth(topic: str, image: Any) -> bool:
    """By the encoding. Some drivers label depth as mono16, and then only the topic's name tells."""
    label = image.format if hasattr(image, "format") else image.encoding
    encoding = label.partition(";")[0].strip()
    is_named = encoding == "mono16" and "depth" in topic.lower()
    return encoding in _DEPTH_ENCODINGS or "compressedDepth" in label or is_named


def decode_image(image: Any) -> np.ndarray:
    """A `sensor_msgs/Image` or `CompressedImage` as (H,W,3) uint8 RGB."""
    if hasattr(image, "format"):
        return _decompress(image)
    _check_encoding(image.encoding)
    check_size(image.width, image.height, image.encoding)
    return _decode_semi_planar(image) if image.encoding in _SEMI_PLANAR else _decode_packed(image)


def decode_camera(info: Any, rectified: bool = False) -> Camera:
    """A `sensor_msgs/CameraInfo` as the camera of its raw images, or of its rectified ones.

    Poses, true and estimated, belong to the header's frame, whose point x a rectified image shows at P [R x, 1].
    The same numbers give the same object, which keeps its undistortion maps.
    """
    # ROS 1 spells these fields in capitals.
    fields = (np.array(getattr(info, n if hasattr(info, n) else n.upper()), float) for n in "kdrp")
    to_window, width, height = _window(info)
    numbers = tuple(each.tobytes() for each in (*fields, to_window))
    return _camera(numbers, width, height, info.distortion_model, rectified)


@lru_cache(maxsize=4)
def _camera(numbers: tuple[bytes, ...], width: int, height: int, model: str, rectified: bool) -> Camera:
    k, d, r, p, to_window = map(np.frombuffer, numbers)
    to_window = to_window.reshape(3, 3)
    name, values = ("P", p) if rectified else ("K", k)
    if not (values.any() and np.isfinite(values).all()):
        raise ValueError(f"the camera info's {name} is all zero or not finite. Calibrate the camera.")
    if not rectified:
        matrix = to_window @ checked_camera_matrix(k.reshape(3, 3))
        return Camera(matrix, width, height, d, model)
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


def _decode_packed(image: Any) -> np.ndarray:
    size, channels, conversion = _ENCODINGS[image.encoding]
    height, width, step, data = image.height, image.width, image.step, np.frombuffer(image.data, np.uint8)
    splits_a_pair = channels == 2 and width % 2
    if step < width * channels * size or len(data) != height * step or splits_a_pair:
        raise malformed(image)
    samples = data.reshape(height, step)[:, : width * channels * size].reshape(height, width, channels, size)
    pixels = np.ascontiguousarray(samples[..., 0 if image.is_bigendian else -1])  # the most significant byte
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _decode_semi_planar(image: Any) -> np.ndarray:
    """The planes are laid out as in Video4Linux."""
    size, conversion = _SEMI_PLANAR[image.encoding]
    height, width, data = image.height, image.width, np.frombuffer(image.data, np.uint8)
    # Drivers disagree on whether `step` counts the colour plane, but data without padding has only one reading.
    step = width if len(data) == size * height * width else image.step
    splits_a_block = image.encoding != "nv24" and (width % 2 or height % 2)
    if step < width or len(data) != size * height * step or splits_a_block:
        raise malformed(image)
    rows = data.reshape(-1, step)
    if image.encoding != "nv24":
        return cv2.cvtColor(rows[:, :width], conversion)
    # OpenCV has no NV24, so each pixel becomes a YUYV pair.
    luma, chroma = rows[:height, :width], rows[height:].reshape(height, step, 2)[:, :width]
    pairs = np.dstack([luma, chroma[..., 0], luma, chroma[..., 1]]).reshape(height, 2 * width, 2)
    return np.ascontiguousarray(cv2.cvtColor(pairs, conversion)[:, ::2])


def _decompress(image: Any) -> np.ndarray:
    """`format` is a bare codec, or as in "bayer_rggb8; png compressed" and "rgb8; jpeg compressed bgr8".

    That is the camera's encoding, and then the one that the transport converted it to, if any.
    """
    encoding, has_encoding, codec = (part.strip() for part in image.format.partition(";"))
    converted = codec.partition("compressed ")[2]
    if has_encoding and not converted.startswith(("bgr", "rgb")):
        _check_encoding(encoding)
    try:
        # Pillow reads the size before the pixels, and refuses a truncated file where OpenCV may fill it in.
        with PIL.Image.open(io.BytesIO(image.data), formats=("JPEG", "PNG", "TIFF")) as picture:
            check_size(*picture.size, image.format)
            if picture.format == "TIFF" and picture.mode in ("F", "I"):
                raise ValueError("the TIFF holds signed or 32-bit samples. Publish rgb8, bgr8 or mono8.")
            is_deep = picture.mode.startswith("I")
            is_grey = is_deep or picture.mode == "L"
            pixels = np.array(picture if is_grey else picture.convert("RGB"))
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(
            f"{len(image.data)} bytes of {image.format!r} are not a whole JPEG, PNG or TIFF within the limit of "
            f"{MAX_PIXELS:,} pixels. Publish one of those, or the raw image."
        ) from error
    if is_grey:
        grey = (pixels >> 8).astype(np.uint8) if is_deep else pixels
        is_mosaic = encoding.startswith("bayer") and not converted.startswith("mono")
        conversion = _ENCODINGS[encoding][2] if is_mosaic and encoding in _ENCODINGS else None
        return cv2.cvtColor(grey, conversion or cv2.COLOR_GRAY2RGB)
    # The transport's encoder takes whatever it is given for BGR. For TIFF, that is the camera's own encoding.
    given = converted or (encoding if codec.startswith("tiff") else "")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if given.startswith("rgb") else pixels


def _check_encoding(encoding: str) -> None:
    if encoding in _DEPTH_ENCODINGS:
        raise ValueError(
            f"the encoding {encoding!r} is that of depth. Give the topic of the camera's picture."
        )
    if encoding not in _ENCODINGS and encoding not in _SEMI_PLANAR:
        raise ValueError(f"the encoding {encoding[:40]!r} is not supported. Publish rgb8, bgr8 or mono8.")


def check_size(width: int, height: int, encoding: str, limit: int = MAX_PIXELS) -> None:
    if not 0 < height * width <= limit:
        raise ValueError(f"a {encoding} image cannot be {width}×{height}; the limit is {limit:,} pixels.")


def malformed(image: Any) -> ValueError:
    return ValueError(
        f"{len(image.data)} bytes in rows of {image.step} do not make a {image.width}×{image.height} "
        f"{image.encoding} image. Check the camera's driver."
    )
