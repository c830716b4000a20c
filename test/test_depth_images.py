import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from purse_ros.depth_images import decode_depth, registered
from purse_ros.geometry import Camera, Pose

MILLIMETRES = np.array([[0, 0, 700, 702], [655, 0, 40_000, 9], [0, 0, 0, 0]], np.uint16)
METRES = MILLIMETRES / 1000


def raw(samples, encoding, padding=0):
    rows = np.pad(samples.view(np.uint8), ((0, 0), (0, padding)))
    sizes = {"height": len(samples), "width": samples.shape[1], "step": rows.shape[1]}
    return SimpleNamespace(
        **sizes, encoding=encoding, is_bigendian=samples.dtype.byteorder == ">", data=rows.tobytes()
    )


def png(steps):
    return cv2.imencode(".png", steps)[1].tobytes()


def rvl(steps):
    """From the description in Wilson's paper."""
    numbers, previous, rest = [], 0, steps.ravel().tolist()
    while rest:
        zeros = next((i for i, value in enumerate(rest) if value), len(rest))
        run = rest[zeros : [*rest, 0].index(0, zeros)]
        numbers += [zeros, len(run)]
        for value in run:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        rest = rest[zeros + len(run) :]
    digits = ""
    for octal in (f"{number:o}"[::-1] for number in numbers):
        digits += "".join(f"{8 + int(digit):x}" for digit in octal[:-1]) + octal[-1]
    words = [int(digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *steps.shape[::-1], *words)


def compressed(form, payload, parameters=(0, 0)):
    return SimpleNamespace(format=form, data=struct.pack("<iff", 0, *parameters) + payload)


@pytest.mark.parametrize(
    "image",
    [
        raw(MILLIMETRES, "16UC1"),
        raw(MILLIMETRES.astype(">u2"), "mono16", 3),
        raw(np.where(METRES > 0, METRES, np.nan).astype("f4"), "32FC1", 4),
        raw(np.where(METRES > 0, METRES, [[np.inf], [-np.inf], [-1]]).astype(">f4"), "32FC1"),
        compressed("16UC1; compressedDepth", png(MILLIMETRES)),
        compressed("16UC1; compressedDepth png", png(MILLIMETRES)),
        compressed("16UC1; compressedDepth rvl", rvl(MILLIMETRES)),
        SimpleNamespace(format="16UC1; png compressed ", data=png(MILLIMETRES)),
    ],
)
def test_every_encoding_gives_metres_with_zero_where_unknown(image):
    depth = decode_depth(image)
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, METRES, rtol=1e-6)


@pytest.mark.parametrize("codec", [png, rvl])
def test_compressed_floats_are_inverse_depths(codec):
    depth, scale = np.array([[0.5, 1.234, 0, 3.0]]), 100 * 101
    offset = 1 - scale / 10
    steps = np.where(depth > 0, scale / np.maximum(depth, 0.2) + offset, 0).astype(np.uint16)
    image = compressed(f"32FC1; compressedDepth {codec.__name__}", codec(steps), (scale, offset))
    np.testing.assert_allclose(decode_depth(image), depth, atol=1e-3)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (raw(MILLIMETRES, "rgb8"), "not one of depth"),
        (raw(MILLIMETRES, "32FC1"), "do not make"),
        (compressed("16UC1; compressedDepth png", png(MILLIMETRES)[:-30]), "not a whole"),
        (compressed("16UC1; compressedDepth png", png(MILLIMETRES.astype(np.uint8))), "not a whole"),
        (compressed("16UC1; compressedDepth rvl", rvl(MILLIMETRES)[:-4]), "not a whole"),
        (compressed("16UC1; compressedDepth rvl", struct.pack("<3I", 4, 3, 0xFFF70000)), "not a whole"),
        (compressed("16UC1; compressedDepth rvl", struct.pack("<2I", 10**5, 10**5)), "the limit is"),
        (compressed("32FC1; png compressed", png(MILLIMETRES)), "does not keep depth"),
    ],
)
def test_damaged_depth_is_refused(image, message):
    with pytest.raises(ValueError, match=message):
        decode_depth(image)


def plane_depth(camera, normal, offset):
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).astype(float)
    ideal = cv2.undistortPoints(pixels.reshape(-1, 1, 2), camera.matrix, camera.distortion).reshape(
        pixels.shape
    )
    return (offset / (ideal @ normal[:2] + normal[2])).astype(np.float32)


@pytest.mark.parametrize("distortion", [(), (-0.1, 0.03, 0, 0, 0)])
def test_a_sensor_beside_the_camera_is_registered_to_it(distortion):
    camera = Camera([[300, 0, 160], [0, 300, 120], [0, 0, 1]], 320, 240, distortion)
    sensor = Camera([[160, 0, 130], [0, 160, 90], [0, 0, 1]], 256, 192, distortion)
    pose, normal = (
        Pose(cv2.Rodrigues(np.array([0.02, 0.03, 0.01]))[0], np.array([0.05, 0, 0.01])),
        np.array([0.3, -0.2, 1]),
    )
    depth = plane_depth(sensor, normal @ pose.rotation, 0.8 - normal @ pose.translation)
    np.testing.assert_allclose(
        registered(depth, sensor, pose, camera)[15:-15, 15:-15],
        plane_depth(camera, normal, 0.8)[15:-15, 15:-15],
        atol=0.005,
    )

    # What is nearer hides the rest, and leaves a shadow.
    depth[80:100, 120:140] = 0.3
    row = registered(depth, sensor, pose, camera)[110]
    assert np.count_nonzero((row > 0) & (row < 0.35)) == pytest.approx(20 * 300 / 160, abs=3)
    assert np.count_nonzero(row[100:220] == 0) > 20
    with pytest.raises(ValueError, match="no camera info"):
        registered(depth, None, pose, camera)
