import numpy as np
import pytest
import torch
import trimesh

from purse_ros.bundle import Bundle
from purse_ros.cli import main
from purse_ros.estimator import Estimator
from purse_ros.network.model import PoseNetwork
from purse_ros.training.backgrounds import paintings
from purse_ros.training.demo_object import tugboat
from purse_ros.training.losses import batch_losses
from purse_ros.training.optimizer import Optimizer
from purse_ros.training.samples import Batches
from purse_ros.training.scenes import Stage

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
    ),
]


@pytest.fixture(scope="module")
def batches(estimator):
    stage = Stage([tugboat()], [], paintings(3, np.random.default_rng(0)), upright=False)
    return Batches(stage, estimator.bundle.objects, estimator.bundle.settings, seed=0)


def test_a_batch_depends_on_its_number_alone(batches):
    np.testing.assert_array_equal(batches[3][0].image, batches[3][0].image)
    assert (batches[3][0].image != batches[4][0].image).any()


def test_surface_labels_lie_on_the_object(batches, estimator):
    model, (crops, _) = estimator.bundle.objects[0], batches[0]
    points = np.moveaxis(crops.coordinates[:, 0], 1, -1)[crops.mask] * model.diameter / 2 + model.center
    assert len(points) > 1000
    assert (
        np.abs(points - tugboat().bounds.mean(axis=0)) <= np.ptp(tugboat().bounds, axis=0) / 2 + 1e-4
    ).all()


@pytest.mark.parametrize("device", DEVICES)
def test_the_loss_falls(batches, device):
    torch.manual_seed(0)
    network = PoseNetwork(1, 16).to(device)
    optimizer, totals = Optimizer(network), []
    crops, tiles = (type(batch)(*(part[:3] for part in batch)) for batch in batches[0])
    for _ in range(15):
        losses = batch_losses(network, crops, tiles)
        network.zero_grad()
        sum(losses.values()).backward()
        optimizer.step(0.5)
        totals.append(losses["heatmaps"].item())
    assert totals[-1] < totals[0] - 1.5


@pytest.mark.parametrize("device", DEVICES)
def test_a_run_stops_resumes_without_its_meshes_and_writes_no_calibration(tmp_path, capsys, device):
    trimesh.creation.box((100, 60, 40)).export(tmp_path / "box.stl")
    trimesh.creation.cylinder(30, 100).export(tmp_path / "can.stl")
    out = ["--out", str(tmp_path / "parts"), "--device", device]
    symmetries = ["--symmetry", "box=z:2", "--symmetry", "can=z:inf", "--symmetry", "can=x:2"]
    start = ["train", str(tmp_path), *out, "--units", "mm", *symmetries, "--init", "demo", "--steps", "3"]
    assert main([*start, "--minutes", "0"]) == 0
    assert not (tmp_path / "parts").exists()
    assert main(start) == 1
    assert "holds a run already" in capsys.readouterr().err

    for mesh in tmp_path.glob("*.stl"):
        mesh.unlink()
    assert main(["train", *out, "--resume"]) == 0
    progress = capsys.readouterr().err
    assert ("0/3" in progress, "1/3" in progress, "3/3" in progress) == (False, True, True)
    box, can = Bundle.load(tmp_path / "parts").objects
    assert (box.name, len(box.symmetry.transforms), can.bop_id, len(can.symmetry.transforms)) == (
        "box",
        2,
        2,
        240,
    )
    with pytest.raises(ValueError, match="purse calibrate"):
        Estimator.load(tmp_path / "parts")

    assert main(["train", *out, "--resume", "--steps", "9"]) == 1
    assert "already exists" in capsys.readouterr().err
