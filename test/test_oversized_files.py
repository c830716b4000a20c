"""Small files that stand for huge ones are refused by what they declare, before they are unpacked."""

import struct
import zlib

import pytest

from purse_ros.datasets.bop import BopFolder, write_scene
from purse_ros.support.files import reading_json, reading_yaml
from purse_ros.training.backgrounds import read_photos
from purse_ros.training.demo_object import tugboat
from purse_ros.training.keypoint_files import read_keypoints

ALIASES = "a0: &a0 [1, 2, 3]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


def png_header(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


@pytest.mark.parametrize(
    ("reading", "text", "cause"),
    [
        (reading_yaml, ALIASES, "aliases written out"),
        (reading_yaml, "a: &a [*a]", "aliases written out"),
        (reading_yaml, "[" * 100_000, "nested too deeply"),
        (reading_yaml, "- " * 100_000, "nested too deeply"),
        (reading_json, "[" * 100_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_text_that_nests_without_end_is_refused(tmp_path, reading, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(ValueError, match=cause), reading(tmp_path / "file", ""):
        pass


def test_an_ordinary_alias_is_read(tmp_path):
    (tmp_path / "file").write_text("a: &corner [1, 2]\nb: [*corner, *corner]\n")
    with reading_yaml(tmp_path / "file", "") as content:
        assert content["b"] == [[1, 2], [1, 2]]


@pytest.mark.parametrize("reading", [reading_json, reading_yaml])
def test_a_huge_file_is_refused_by_its_size(tmp_path, reading):
    with (tmp_path / "file").open("wb") as file:
        file.truncate(10**11)
    with pytest.raises(ValueError, match="over the limit"), reading(tmp_path / "file", ""):
        pass


@pytest.mark.parametrize("side", [9000, 24_000, 40_000])
def test_a_picture_is_refused_by_its_header(tmp_path, frames, side):
    write_scene(tmp_path, frames[:1])
    (tmp_path / "rgb" / "000000.png").write_bytes(png_header(side))
    for read in (lambda: BopFolder(tmp_path), lambda: read_photos(tmp_path)):
        with pytest.raises(ValueError, match=r"000000\.png is over the limit of 64,000,000 pixels"):
            read()


POINTS = "-70,30,0\n70,0,0\n0,-30,0\n0,0,40\n"


@pytest.mark.parametrize(
    "row", ["#N/A,1,2", "#N/A", "#REF!;1;2", '"#DIV/0!",1,2', "#NAME? 1 2", "#NV;1;2", "####,1,2", "1,2,#N/A"]
)
def test_a_spreadsheets_error_is_no_comment(tmp_path, row):
    (tmp_path / "points.csv").write_text(f"{POINTS}{row}\n")
    with pytest.raises(ValueError, match="line 5"):
        read_keypoints(tmp_path / "points.csv", "mm", tugboat())


@pytest.mark.parametrize(
    "row", ["# N/A", "#corners of the deck", "#X,Y,Z", "#TODO check these", "########", "#1 2 3"]
)
def test_a_comment_is_one(tmp_path, row):
    (tmp_path / "points.csv").write_text(f"{row}\n{POINTS}")
    assert len(read_keypoints(tmp_path / "points.csv", "mm", tugboat())) == 4
