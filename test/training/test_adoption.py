"""A user's own network, played by the demo bundle's heatmaps exported to ONNX."""

import warnings

import numpy as np
import onnx
import pytest
import torch
import trimesh

from purse_ros.bundle import WEIGHTS, Bundle, OnnxSettings
from purse_ros.cli import main
from purse_ros.estimator import Estimator
from purse_ros.geometry import angle_between
from purse_ros.networks.crops import Pyramid
from purse_ros.networks.keypoints import PoseNetwork
from purse_ros.perception.crop_proposals import CropProposal
from purse_ros.perception.observation import Observation
from purse_ros.perception.onnx_keypoints import OnnxHeatmaps
from purse_ros.perception.pipeline import Pipeline
from purse_ros.settings import KeypointSettings
from purse_ros.training.demo_object import tugboat
from purse_ros.training.keypoint_files import read_keypoints

FEEDING = ["--bgr", "--mean", "0.5", "0.4", "0.3", "--std", "0.2", "0.2", "0.2"]


class Boat(torch.nn.Module):
    """Takes what FEEDING gives, and returns the first 12 heatmaps."""

    def __init__(self, weights):
        super().__init__()
        self.network = PoseNetwork.from_safetensors(weights)

    def forward(self, image):
        rgb = 255 * (image.permute(0, 2, 3, 1) * 0.2 + torch.tensor([0.5, 0.4, 0.3])).flip(-1)
        asked = torch.zeros(1, dtype=torch.long)
        return self.network(rgb, asked).heatmaps[:, :12]


def export(network, height, width, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network.eval(), (torch.zeros(1, 3, height, width),), path, dynamo=False)
    return path


@pytest.fixture(scope="module")
def files(estimator, tmp_path_factory):
    folder, mesh = tmp_path_factory.mktemp("own"), tugboat()
    colors = np.rint(255 * mesh.colors).astype(np.uint8)
    trimesh.Trimesh(1000 * mesh.vertices, mesh.faces, vertex_colors=colors, process=False).export(
        folder / "tugboat.ply"
    )
    np.savetxt(folder / "points.txt", 1000 * estimator.bundle.objects[0].keypoints[:12])
    path = export(Boat(estimator.bundle.networks[WEIGHTS]), 112, 112, folder / "boat.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="boat.onnx.data")
    return folder


def adopt(files, out, *options):
    given = [
        "--onnx",
        str(files / "boat.onnx"),
        "--keypoints",
        str(files / "points.txt"),
        "--logits",
        *FEEDING,
    ]
    return main(["adopt", str(files / "tugboat.ply"), "--units", "mm", "--out", str(out), *given, *options])


def test_an_adopted_network_is_calibrated_and_served(files, tmp_path, bop_folder, easy_frame):
    assert adopt(files, tmp_path / "own", "--detector", "demo") == 0
    assert main(["calibrate", str(tmp_path / "own"), str(bop_folder), "--simulated"]) == 0
    for score in ("pose", "ellipse", "ball"):
        (estimate,) = Estimator.load(tmp_path / "own", score=score, simulated=True)(
            easy_frame.rgb, easy_frame.camera
        )
        assert len(estimate.purse.centers) == 12
        assert estimate.guarantee.in_force
        assert angle_between(estimate.rotation, easy_frame.labels[0].pose[:3, :3]) < 0.1
    with pytest.raises(ValueError, match="vote"):
        Estimator.load(tmp_path / "own", score="vote")


def test_with_no_detector_the_network_sees_the_whole_frame(files, tmp_path, estimator, easy_frame):
    assert adopt(files, tmp_path / "own") == 0
    (seen,) = estimator.pipeline(Observation(easy_frame.rgb, easy_frame.camera))
    side = int(1.4 * np.ptp(seen.peaks, axis=0).max())
    x, y = np.rint(seen.peaks.mean(axis=0) - side / 2).astype(int)
    shift = np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])
    camera = type(easy_frame.camera)(np.linalg.inv(shift) @ easy_frame.camera.matrix, side, side)
    pipeline = Pipeline(Bundle.load(tmp_path / "own"), "cpu")
    (found,) = pipeline(Observation(Pyramid(easy_frame.rgb).crop(shift, side), camera))
    assert angle_between(found.pose.rotation, seen.pose.rotation) < 0.05
    assert not list(pipeline(Observation(np.full((side, side, 3), 90, np.uint8), camera)))


def test_heatmaps_of_any_shape_land_on_the_frame_pixels_that_they_show(tmp_path):
    """The network averages each colour over 2×8 pixels, so its keypoints are the red, green and blue spots."""
    path = export(torch.nn.AvgPool2d((2, 8)), 96, 320, tmp_path / "spots.onnx")
    spots, pixels = np.array([[100.5, 300], [411, 52.5], [580, 400]]), np.indices((480, 640))[::-1].T
    rgb = (250 * np.exp(-((pixels[:, :, None] - spots) ** 2).sum(axis=-1) / 400) + 4).swapaxes(0, 1)
    network = OnnxHeatmaps(path.read_bytes(), OnnxSettings([0] * 3, [1] * 3, False, False), 3)
    keypoints = network.predict(
        Pyramid(rgb.astype(np.uint8, order="C")),
        CropProposal(None, np.eye(3), (640, 480)),
        KeypointSettings(),
    )
    np.testing.assert_allclose(keypoints.ellipses.centers, spots, atol=1)
    assert keypoints.ellipses.shapes.max() < 250


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("boat.onnx", b"not a model", "not a whole ONNX model"),
        ("boat.onnx", b"", "cannot load"),
        ("points.txt", b"0 0 0\n50 0 0\n0 30 0\n0 0 30\n", "4 keypoints need"),
        ("points.txt", b"0 0 0\n.05 0 0\n0 .03 0\n0 0 .03\n", "its frame and units"),
        ("points.txt", b"0 0 0\n10 0 0\n20 0 0\n50 0 0\n", "one line"),
        ("points.txt", b"0 0 0\n5,5;0,1;0\n", "line 2"),
        ("points.txt", b"0 0 0\n50 0 0\n0 30 0\n0 0 nan\n", "line 4"),
        ("points.txt", "0 0 0\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_file_is_named_and_nothing_is_written(files, tmp_path, capsys, name, content, cause):
    (tmp_path / name).write_bytes(content)
    option = "--onnx" if name.endswith("onnx") else "--keypoints"
    assert adopt(files, tmp_path / "own", option, str(tmp_path / name)) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "own").exists()


def test_a_detector_of_other_objects_is_refused(files, tmp_path, capsys):
    assert adopt(files, tmp_path / "own", "--detector", "demo", "--names", "ferry") == 1
    assert "same objects" in capsys.readouterr().err


def test_keypoints_from_a_spreadsheet_read_as_plain_ones(files, tmp_path):
    lines = [
        "X,Y,Z",
        *(line.replace(" ", ", ") for line in (files / "points.txt").read_text().splitlines()),
        ",,",
    ]
    (tmp_path / "points.csv").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    plain, saved = (
        read_keypoints(path, "mm", tugboat()) for path in (files / "points.txt", tmp_path / "points.csv")
    )
    np.testing.assert_array_equal(plain, saved)
