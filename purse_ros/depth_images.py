"""Depth images, live or recorded, as arrays in metres, and as the colour camera would see them."""

import io
import struct
from typing import Any

import numpy as np
import PIL.Image
from numba import njit

from purse_ros.frames import check_size, malformed
from purse_ros.geometry import Camera, Pose
from purse_ros.support.pictures import MAX_DEPTH_PIXELS

MAX_DEPTH_GAP = 0.02
"""Seconds between a picture's stamp and its depth image's, by default: over half a frame at 30 Hz."""

# By REP 118: each encoding's type, and the metres in one of its steps.
_ENCODINGS = {"16UC1": ("u2", 1e-3), "mono16": ("u2", 1e-3), "32FC1": ("f4", 1.0), "64FC1": ("f8", 1.0)}
_HEADER = struct.Struct(
    "<iff"
)  # compressed_depth_image_transport's: an unused number, then the inverse depth's two


def decode_depth(image: Any) -> np.ndarray:
    """A `sensor_msgs/Image` or `CompressedImage` as (H,W) float32 metres, with zero where the depth is unknown."""
    if hasattr(image, "format"):
        return known_depth(_decompress(image))
    kind, metres = _encoding(image.encoding)
    check_size(image.width, image.height, image.encoding, MAX_DEPTH_PIXELS)
    samples = np.dtype((">" if image.is_bigendian else "<") + kind)
    data, used = np.frombuffer(image.data, np.uint8), image.width * samples.itemsize
    if image.step < used or len(data) != image.height * image.step:
        raise malformed(image)
    steps = np.ascontiguousarray(data.reshape(image.height, image.step)[:, :used]).view(samples)
    return np.multiply(steps, metres, dtype=np.float32) if kind == "u2" else known_depth(steps)


def known_depth(depth: np.ndarray) -> np.ndarray:
    """As float32, with zero for NaN, for infinities and for whatever is not in front of the camera."""
    return np.where((depth > 0) & (depth < 1e30), depth, 0).astype(np.float32, copy=False)


def as_millimetres(depth: np.ndarray) -> np.ndarray:
    """As uint16, with zero for what is unknown or too far for that."""
    steps = np.rint(1000 * known_depth(depth))
    return np.where(steps < 2**16, steps, 0).astype(np.uint16)


def registered(
    depth: np.ndarray, sensor: Camera | None, sensor_pose: Pose | None, camera: Camera
) -> np.ndarray:
    """A depth image as the `camera` would have taken it.

    `sensor` is the depth's own camera, if that is known. `sensor_pose` leads from its frame into the `camera`'s, and
    is `None` where the two are one frame.
    """
    if sensor_pose is None and (sensor is None or sensor.matches(camera)):
        camera.check_shape(depth)
        return depth
    if sensor is None:
        raise ValueError(
            "the depth image is in another frame than the picture, and has no camera info. Give it one."
        )
    sensor.check_shape(depth)
    pose, ideal = sensor_pose or Pose.identity(), np.zeros((camera.height, camera.width), np.float32)
    into_view = Pose(camera.rectification, -camera.rectification @ camera.position)
    projection = camera.matrix @ (into_view @ pose.shifted(pose.rotation @ sensor.position)).as_matrix()[:3]
    rays = projection[:, :3] @ np.linalg.inv(sensor.matrix)
    # A pixel of the sensor covers about this many of the camera's, each way.
    footprint = camera.matrix.diagonal()[:2] / sensor.matrix.diagonal()[:2]
    _splat(sensor.undistort_depth(depth), rays, projection[:, 3].copy(), footprint, ideal)
    return camera.distort(ideal)


@njit(cache=True, nogil=True, error_model="numpy")
def _splat(
    depth: np.ndarray, rays: np.ndarray, shift: np.ndarray, footprint: np.ndarray, out: np.ndarray
) -> None:
    """Each point fills the pixels whose centres it covers, unless a nearer one does."""
    height, width = out.shape
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            own = depth[row, column]
            z = own * (rays[2, 0] * column + rays[2, 1] * row + rays[2, 2]) + shift[2]
            if not (own > 0 and z > 0):
                continue
            u = (own * (rays[0, 0] * column + rays[0, 1] * row + rays[0, 2]) + shift[0]) / z
            v = (own * (rays[1, 0] * column + rays[1, 1] * row + rays[1, 2]) + shift[1]) / z
            if abs(u) < 2 * width and abs(v) < 2 * height:
                across, down = footprint[0] / 2 + 0.05, footprint[1] / 2 + 0.05
                for y in range(max(0, int(np.ceil(v - down))), min(height, int(np.floor(v + down)) + 1)):
                    for x in range(
                        max(0, int(np.ceil(u - across))), min(width, int(np.floor(u + across)) + 1)
                    ):
                        if out[y, x] == 0 or z < out[y, x]:
                            out[y, x] = z


def _encoding(name: str) -> tuple[str, float]:
    if name not in _ENCODINGS:
        raise ValueError(
            f"the encoding {name[:40]!r} is not one of depth. Publish 16UC1 millimetres or 32FC1 metres."
        )
    return _ENCODINGS[name]


def _decompress(image: Any) -> np.ndarray:
    """`format` is as in "16UC1; compressedDepth png" or "32FC1; compressedDepth rvl". Floats are stored inverted."""
    encoding, _, codec = (part.strip() for part in image.format.partition(";"))
    (kind, metres), data = _encoding(encoding), bytes(image.data)
    if not (has_header := "compressedDepth" in codec) and kind != "u2":
        raise ValueError(f"{image.format!r} does not keep depth. Publish compressedDepth, or the raw image.")
    payload = data[_HEADER.size * has_header :]
    try:
        steps = _read_rvl(payload) if codec.endswith("rvl") else _read_png(payload)
    except (OSError, SyntaxError, struct.error, PIL.Image.DecompressionBombError) as error:
        raise ValueError(
            f"{len(data)} bytes of {image.format!r} are not a whole 16-bit PNG or RVL image within the limit of "
            f"{MAX_DEPTH_PIXELS:,} pixels. Publish compressedDepth, or the raw image."
        ) from error
    if kind == "u2":
        return np.multiply(steps, metres, dtype=np.float32)
    _, numerator, offset = _HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(steps > 0, numerator / (steps.astype(np.float32) - offset), 0)


def _read_png(payload: bytes) -> np.ndarray:
    with PIL.Image.open(io.BytesIO(payload), formats=("PNG",)) as picture:
        check_size(*picture.size, "depth", MAX_DEPTH_PIXELS)
        if not picture.mode.startswith("I"):
            raise OSError("it has 8 bits")
        return np.array(picture)


def _read_rvl(payload: bytes) -> np.ndarray:
    width, height = struct.unpack_from("<II", payload)
    check_size(width, height, "depth", MAX_DEPTH_PIXELS)
    steps = np.zeros(height * width, np.uint16)
    if not _unpack_rvl(np.frombuffer(payload, "<u4", (len(payload) - 8) // 4, 8), steps):
        raise OSError("it is cut short")
    return steps.reshape(height, width)


@njit(cache=True, nogil=True)
def _unpack_rvl(words: np.ndarray, steps: np.ndarray) -> bool:
    """Wilson's run length and variable length code (2017). Returns whether it filled the image exactly.

    Numbers come three bits to a nibble. They count zeros, count the pixels that follow, and give each one's change.
    """
    pixel = number = bits = previous = left = 0
    counts_zeros = True
    for nibble in range(8 * len(words)):
        code = int(words[nibble // 8]) >> (28 - 4 * (nibble % 8)) & 15
        number, bits = number | (code & 7) << min(bits, 33), bits + 3
        if code & 8:
            continue
        if left:
            previous += (number >> 1) ^ -(number & 1)
            steps[pixel], pixel, left = previous, pixel + 1, left - 1
        elif counts_zeros:
            pixel, counts_zeros = pixel + number, False
        else:
            left, counts_zeros = number, True
        if pixel + left > len(steps):
            return False
        if pixel == len(steps):
            return True
        number = bits = 0
    return False
