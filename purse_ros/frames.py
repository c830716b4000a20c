"""`sensor_msgs` images and camera info, live or recorded, as arrays. Messages are read by their fields alone."""

from typing import Any

import cv2
import numpy as np

from purse_ros.geometry.camera import MAX_PIXELS, Camera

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


def decode_image(image: Any) -> np.ndarray:
    """A `sensor_msgs/Image` as (H,W,3) uint8 RGB."""
    if image.encoding not in _ENCODINGS:
        raise ValueError(f"the encoding {image.encoding!r} is not supported. Publish rgb8, bgr8 or mono8.")
    size, channels, conversion = _ENCODINGS[image.encoding]
    height, width, step, data = image.height, image.width, image.step, np.frombuffer(image.data, np.uint8)
    if not 0 < height * width <= MAX_PIXELS or (channels == 2 and width % 2):
        raise ValueError(
            f"a {image.encoding} image cannot be {width}×{height}; the limit is {MAX_PIXELS:,} pixels."
        )
    if step < width * channels * size or len(data) != height * step:
        raise ValueError(
            f"{len(data)} bytes in rows of {step} do not make a {width}×{height} {image.encoding} image. "
            "Check the camera's driver."
        )
    samples = data.reshape(height, step)[:, : width * channels * size].reshape(height, width, channels, size)
    pixels = np.ascontiguousarray(samples[..., 0 if image.is_bigendian else -1])  # the most significant byte
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_camera(info: Any, rectified: bool = False) -> Camera:
    """A `sensor_msgs/CameraInfo` as the camera of its raw images, or of its rectified ones."""
    roi = info.roi
    whole = not (roi.x_offset or roi.y_offset) and (roi.width, roi.height) in (
        (0, 0),
        (info.width, info.height),
    )
    if not whole or max(info.binning_x, info.binning_y) > 1:
        raise ValueError("binning and regions of interest are not supported. Publish the whole frame.")
    if not rectified:
        return Camera(np.reshape(info.k, (3, 3)), info.width, info.height, info.d, info.distortion_model)
    projection = np.reshape(info.p, (3, 4))
    if projection[:, 3].any() or (np.any(info.r) and not np.allclose(info.r, np.eye(3).ravel(), atol=1e-6)):
        raise ValueError(
            "stereo-rectified images are not in the camera's optical frame. Subscribe to the raw ones."
        )
    return Camera(projection[:, :3], info.width, info.height)
