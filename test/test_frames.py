from types import SimpleNamespace

import numpy as np
import pytest

from purse_ros.frames import decode_camera, decode_image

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
    ("encoding", "pair"), [("yuv422", (85, 116, 181, 116)), ("yuv422_yuy2", (116, 85, 116, 181))]
)
def test_yuv_decodes_to_its_colour(encoding, pair):
    rows = np.tile(np.array(pair, np.uint8).reshape(1, 2, 2), (4, 2, 1))
    np.testing.assert_allclose(decode_image(image(encoding, rows))[1, 1], COLOR, atol=2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoding": "32FC1"}, "encoding"),
        ({"data": b"abc"}, "3 bytes"),
        ({"width": 9}, "rows of"),
        ({"height": 10**8}, "limit"),
    ],
)
def test_a_malformed_image_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        decode_image(SimpleNamespace(**{**vars(image("rgb8", np.zeros((4, 4, 3), np.uint8))), **change}))


def test_raw_images_use_k_and_d_and_rectified_ones_use_p():
    info = SimpleNamespace(
        width=640,
        height=480,
        k=[500, 0, 320, 0, 500, 240, 0, 0, 1],
        d=[-0.2, 0, 0, 0, 0],
        distortion_model="plumb_bob",
        r=np.eye(3).ravel(),
        p=[450, 0, 322, 0, 0, 450, 241, 0, 0, 0, 1, 0],
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    )
    raw, rectified = decode_camera(info), decode_camera(info, rectified=True)
    assert (raw.matrix[0, 0], raw.is_distorted, rectified.matrix[0, 0], rectified.is_distorted) == (
        500,
        True,
        450,
        False,
    )
    info.p[3] = -45
    with pytest.raises(ValueError, match="stereo"):
        decode_camera(info, rectified=True)
