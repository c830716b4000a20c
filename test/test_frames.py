import json
import os
import subprocess
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from purse_ros.frames import decode_camera, decode_image, is_depth, is_rectified
from purse_ros.geometry.camera import project

COLOR = (200, 90, 30)


def image(encoding, rows, padding=0, is_bigendian=False):
    data = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=7)
    size = {"height": rows.shape[0], "width": rows.shape[1], "step": data.shape[1]}
    return SimpleNamespace(encoding=encoding, data=data.tobytes(), is_bigendian=is_bigendian, **size)


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(("bits", "kind"), [(8, "u1"), (16, "<u2"), (16, ">u2")])
@pytest.mark.parametrize("layout", ["rgb", "bgr", "rgba", "bgra"])
def test_colour_layouts_decode_to_rgb(layout, bits, kind, padding):
    rgba = np.random.default_rng(0).integers(0, 256, (6, 7, 4))
    rows = (rgba[..., ["rgba".index(channel) for channel in layout]] << bits - 8).astype(kind, order="C")
    np.testing.assert_array_equal(
        decode_image(image(f"{layout}{bits}", rows, padding, kind[0] == ">")), rgba[..., :3]
    )


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_are_named_by_their_first_row(pattern):
    tile = np.array([COLOR["rgb".index(channel)] for channel in pattern], np.uint8).reshape(2, 2)
    assert tuple(decode_image(image(f"bayer_{pattern}8", np.tile(tile, (4, 4))))[3, 3]) == COLOR


@pytest.mark.parametrize(
    ("encoding", "pair"),
    [(name, (85, 116, 181, 116)) for name in ("yuv422", "uyvy")]
    + [(name, (116, 85, 116, 181)) for name in ("yuv422_yuy2", "yuyv")],
)
def test_yuv_decodes_to_its_colour(encoding, pair):
    rows = np.tile(np.array(pair, np.uint8).reshape(1, 2, 2), (4, 2, 1))
    np.testing.assert_allclose(decode_image(image(encoding, rows))[1, 1], COLOR, atol=2)


def semi_planar(encoding, padding=0):
    """An 8×6 picture of 2×2 blocks in random colours, and its message. The formulas are ITU-R BT.601's."""
    blocks = np.random.default_rng(0).integers(0, 256, (3, 4, 3))
    rgb = blocks.repeat(2, axis=0).repeat(2, axis=1)
    luma = rgb @ [0.299, 0.587, 0.114]
    u, v = (128 + 224 / 255 * (rgb[..., c] - luma) / span for c, span in ((2, 1.772), (0, 1.402)))
    chroma = np.dstack((v, u) if encoding == "nv21" else (u, v))
    is_whole = encoding == "nv24"
    chroma = chroma.reshape(6, 16) if is_whole else chroma[::2, ::2].reshape(3, 8)
    planes = ((16 + 219 / 255 * luma, padding), (chroma, padding * (1 + is_whole)))
    data = b"".join(image("", plane.round().astype(np.uint8), extra).data for plane, extra in planes)
    return rgb, SimpleNamespace(encoding=encoding, width=8, height=6, step=8 + padding, data=data)


@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
def test_semi_planar_yuv_decodes_to_its_colours(encoding):
    rgb, plain = semi_planar(encoding)
    both_planes = SimpleNamespace(**{**vars(plain), "step": len(plain.data) // plain.height})
    for message in (plain, both_planes, semi_planar(encoding, padding=4)[1]):
        np.testing.assert_allclose(decode_image(message), rgb, atol=2)
    with pytest.raises(ValueError, match="do not make"):
        decode_image(SimpleNamespace(**{**vars(plain), "data": plain.data[:-8]}))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoding": "32FC1"}, "depth"),
        ({"encoding": "8UC3"}, "not supported"),  # It does not say which channel is red.
        ({"encoding": "yuyv", "width": 3}, "do not make"),
        ({"encoding": "nv12", "width": 3, "data": bytes(18)}, "do not make"),
        ({"data": b"abc"}, "3 bytes"),
        ({"width": 9}, "rows of"),
        ({"height": 10**8}, "limit"),
    ],
)
def test_a_malformed_image_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        decode_image(SimpleNamespace(**{**vars(image("rgb8", np.zeros((4, 4, 3), np.uint8))), **change}))


def compressed(form, pixels):
    codec = next((name for name in ("png", "tiff") if name in form), "jpg")
    return SimpleNamespace(format=form, data=cv2.imencode(f".{codec}", pixels)[1])


@pytest.mark.parametrize(
    ("form", "pixel", "expected"),
    [
        ("jpeg", np.uint8(COLOR[::-1]), COLOR),
        ("", np.uint8(COLOR[::-1]), COLOR),
        ("rgb8; jpeg compressed bgr8", np.uint8(COLOR[::-1]), COLOR),
        ("rgb8; jpeg compressed rgb8", np.uint8(COLOR), COLOR),
        ("png", np.uint8([*COLOR[::-1], 9]), COLOR),
        ("rgb16; png compressed bgr16", np.uint16(COLOR[::-1]) << 8, COLOR),
        ("mono8; jpeg compressed ", np.uint8([90]), (90, 90, 90)),
        ("mono16; png compressed ", np.uint16([90 << 8]), (90, 90, 90)),
        ("bayer_rggb8; png compressed ", np.uint8([[[200], [90]], [[90], [30]]]), COLOR),
        ("bayer_rggb8; png compressed mono8", np.uint8([[[200], [90]], [[90], [30]]]), (30, 30, 30)),
        ("nv12; jpeg compressed bgr8", np.uint8(COLOR[::-1]), COLOR),
        ("i420; jpeg compressed bgr8", np.uint8(COLOR[::-1]), COLOR),
        ("tiff", np.uint8(COLOR[::-1]), COLOR),
        ("bgr8; tiff compressed ", np.uint8(COLOR[::-1]), COLOR),
        ("rgb8; tiff compressed ", np.uint8(COLOR), COLOR),
        ("rgba8; tiff compressed ", np.uint8([*COLOR, 9]), COLOR),
        ("rgb16; tiff compressed ", np.uint16(COLOR) << 8, COLOR),
        ("mono16; tiff compressed ", np.uint16([90 << 8]), (90, 90, 90)),
        ("bayer_rggb8; tiff compressed ", np.uint8([[[200], [90]], [[90], [30]]]), COLOR),
    ],
)
def test_compressed_images_decode_to_their_colour(form, pixel, expected):
    decoded = decode_image(compressed(form, np.tile(pixel, (16, 16, 1))))
    assert decoded.dtype == np.uint8
    np.testing.assert_allclose(decoded[5, 5], expected, atol=2)


@pytest.mark.parametrize("form", ["jpeg", "png", "tiff"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_truncated_file_is_refused(form, share):
    whole = compressed(form, np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).data
    with pytest.raises(ValueError, match="not a whole JPEG, PNG or TIFF"):
        decode_image(SimpleNamespace(format=form, data=whole[: int(share * len(whole))]))


def test_compressed_depth_and_oversized_files_are_refused():
    with pytest.raises(ValueError, match="16UC1"):
        decode_image(compressed("16UC1; compressedDepth png", np.zeros((4, 4), np.uint16)))
    with pytest.raises(ValueError, match="32-bit"):
        decode_image(compressed("tiff", np.zeros((4, 4), np.float32)))
    with pytest.raises(ValueError, match="limit"):
        decode_image(compressed("png", np.zeros((8001, 8000), np.uint8)))


@pytest.mark.parametrize(
    ("topic", "fields", "expected"),
    [
        ("/camera/image", {"encoding": "32FC1"}, True),
        ("/camera/image/compressed", {"format": "16UC1; png compressed "}, True),
        ("/camera/image/compressedDepth", {"format": "; compressedDepth"}, True),
        ("/Depth_0/image/data", {"encoding": "mono16"}, True),
        ("/camera/image", {"encoding": "mono16"}, False),
        ("/depth_camera/image", {"encoding": "rgb8"}, False),
    ],
)
def test_depth_is_told_from_pictures(topic, fields, expected):
    assert is_depth(topic, SimpleNamespace(**fields)) == expected


ORACLE = """
import json, sys
import cv_bridge
from sensor_msgs.msg import CompressedImage, Image
bridge, results = cv_bridge.CvBridge(), []
for fields in json.load(sys.stdin):
    fields["data"] = bytes(fields["data"])
    if "format" in fields:
        results.append(bridge.compressed_imgmsg_to_cv2(CompressedImage(**fields), "rgb8").tolist())
    else:
        results.append(bridge.imgmsg_to_cv2(Image(**fields), "rgb8").tolist())
json.dump(results, sys.stdout)
"""


@pytest.mark.slow
def test_decoding_agrees_with_cv_bridge():
    """Debian's build runs under the system's Python. It ignores `step`, and has no YUYV."""

    def system_python(code, given=""):
        command, environment = ["/usr/bin/env", "/usr/bin/python3", "-I", "-c", code], {"PATH": os.defpath}
        return subprocess.run(command, input=given, capture_output=True, text=True, env=environment)

    if system_python("import cv_bridge, sensor_msgs").returncode and not os.environ.get("PURSE_REQUIRE_DATA"):
        pytest.skip("python3-cv-bridge and python3-sensor-msgs are not installed")

    def noise(channels, kind="u1"):
        return rng.integers(0, np.iinfo(kind).max, (8, 10, channels), endpoint=True).astype(kind)

    rng = np.random.default_rng(0)
    layouts = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "mono": 1}
    layouts |= {f"bayer_{pattern}": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}
    images = [
        image(f"{name}{bits}", noise(channels, kind), is_bigendian=kind[0] == ">")
        for name, channels in layouts.items()
        for bits, kind in ((8, "u1"), (16, "<u2"), (16, ">u2"))
    ]
    images += [image("yuv422", noise(2)), compressed("jpeg", noise(3)), compressed("png", noise(3))]
    result = system_python(
        ORACLE, json.dumps([{**vars(one), "data": list(bytes(one.data))} for one in images])
    )
    assert result.returncode == 0, result.stderr
    for one, expected in zip(images, json.loads(result.stdout), strict=True):
        name = getattr(one, "encoding", "")
        # From 16 bits, cv_bridge rounds where we drop the low byte.
        np.testing.assert_allclose(decode_image(one), expected, atol=int("16" in name), err_msg=name)


def camera_info(**changes):
    fields = {
        "width": 640,
        "height": 480,
        "k": [500, 0, 320, 0, 500, 240, 0, 0, 1],
        "d": [-0.2, 0, 0, 0, 0],
        "distortion_model": "plumb_bob",
        "r": np.eye(3).ravel(),
        "p": [450, 0, 322, 0, 0, 450, 241, 0, 0, 0, 1, 0],
        "binning_x": 0,
        "binning_y": 0,
        "roi": region(0, 0, 0, 0),
    }
    return SimpleNamespace(**{**fields, **changes})


def region(x, y, width, height):
    return SimpleNamespace(x_offset=x, y_offset=y, width=width, height=height)


def spot_at(pixel, width, height):
    return np.exp(-((grid(width, height) - pixel) ** 2).sum(axis=-1) / 18).astype(np.float32)


def grid(width, height):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)


def assert_seen_at_its_ideal_pixel(point, picture, camera):
    ideal = camera.undistort(picture)
    found = np.tensordot(ideal, grid(camera.width, camera.height), 2) / ideal.sum()
    np.testing.assert_allclose(
        found, project(point[None], np.eye(3), -camera.position, camera.matrix)[0], atol=0.1
    )


POINT = np.array([0.3, -0.2, 1.0])


@pytest.mark.parametrize("name", ["euroc_cam0", "fisheye_equidistant", "raspicam_1280x720"])
def test_real_lenses_are_undone(shared_data, name):
    file = yaml.safe_load((shared_data / "cameras" / f"{name}.yaml").read_text())
    k, d = (np.array(file[key]["data"], float) for key in ("camera_matrix", "distortion_coefficients"))
    width, height, model = file["image_width"], file["image_height"], file["distortion_model"]
    lens = cv2.fisheye if model == "equidistant" else cv2
    pixel = lens.projectPoints(POINT[None, None], np.zeros(3), np.zeros(3), k.reshape(3, 3), d)[0].ravel()
    camera = decode_camera(camera_info(width=width, height=height, k=k, d=d, distortion_model=model))
    assert_seen_at_its_ideal_pixel(POINT, spot_at(pixel, width, height), camera)


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize(("across", "down"), [(1, 1), (2, 2), (4, 2)])
def test_binning_and_a_region_of_interest_are_honoured(rectified, across, down):
    info = camera_info(binning_x=across, binning_y=down, roi=region(200, 40, 400, 300))
    matrix, lens = (
        (np.reshape(info.p, (3, 4))[:, :3], [0] * 5) if rectified else (np.reshape(info.k, (3, 3)), info.d)
    )
    pixel = cv2.projectPoints(POINT[None], np.zeros(3), np.zeros(3), matrix * 1.0, np.array(lens, float))[
        0
    ].ravel()
    window = spot_at(pixel, 640, 480)[40:340, 200:600]
    binned = window.reshape(300 // down, down, 400 // across, across).mean(axis=(1, 3))
    assert_seen_at_its_ideal_pixel(POINT, binned, decode_camera(info, rectified))


def test_a_stereo_rectified_image_is_read_in_the_headers_frame():
    turn = Rotation.from_rotvec([0.02, -0.04, 0.03]).as_matrix()
    info = camera_info(r=turn.ravel(), p=[450, 0, 322, -45, 0, 450, 241, 0, 0, 0, 1, 0])
    u, v, w = np.reshape(info.p, (3, 4)) @ [*turn @ POINT, 1]
    camera = decode_camera(info, rectified=True)
    assert_seen_at_its_ideal_pixel(POINT, spot_at((u / w, v / w), 640, 480), camera)
    assert type(camera)(**camera.to_json()).matches(camera)
    assert not camera.matches(decode_camera(camera_info(r=info.r), rectified=True))
    assert not camera.matches(decode_camera(camera_info(p=info.p), rectified=True))


@pytest.mark.parametrize(
    ("changes", "rectified", "cause"),
    [
        ({"k": [0] * 9}, False, "K is all zero"),
        ({"k": [np.nan] * 9}, False, "not finite"),
        ({"p": [0] * 12}, True, "P is all zero"),
        ({"r": [1] * 9}, True, "no rotation"),
        ({"d": [np.inf] * 5}, False, "distortion"),
        ({"roi": region(600, 0, 100, 100)}, False, "not inside"),
        ({"width": 0}, False, "empty"),
    ],
)
def test_impossible_camera_info_is_refused(changes, rectified, cause):
    with pytest.raises(ValueError, match=cause):
        decode_camera(camera_info(**changes), rectified)


def test_topics_are_rectified_by_their_name():
    rectified = ["/cam/image_rect", "image_rect_color", "/infra1/image_rect_raw", "/a/image_rect/compressed"]
    raw = ["image", "/cam/image_raw", "/cam/image_color/compressed", "/rect_picker/image", "/image_direct"]
    assert list(filter(is_rectified, rectified + raw)) == rectified
