import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import trimesh
from torch.utils.data import default_convert

from purse_ros.bundle import BASE, DEMO_BUNDLE, MATCHER, WEIGHTS, Bundle, int8_file
from purse_ros.cli import main
from purse_ros.estimator import Estimator
from purse_ros.networks.keypoints import PoseNetwork
from purse_ros.networks.matcher import Matcher
from purse_ros.objects.renderer import Canvas
from purse_ros.training import loop
from purse_ros.training.backgrounds import paintings
from purse_ros.training.demo_object import tugboat
from purse_ros.training.distillation import prune
from purse_ros.training.job import JOB_FILE
from purse_ros.training.loading import load_batches
from purse_ros.training.losses import batch_losses
from purse_ros.training.mining import mine
from purse_ros.training.optimizer import Optimizer
from purse_ros.training.pairs import CROPS, Pairs
from purse_ros.training.real_frames import RealFrames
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
    return Batches(stage, estimator.bundle.objects, estimator.bundle.settings.network, seed=0)


@pytest.fixture
def reuse_int8_graphs(monkeypatch):
    """Later runs take a bundle's 8-bit graphs. Making them is most of a short run, and other runs here test it."""

    def reuse(folder):
        bundle = Bundle.load(folder)
        graphs = {file: bundle.networks[file] for file in map(int8_file, bundle.graphs)}
        monkeypatch.setattr(loop, "int8_graphs", lambda *_: graphs)

    return reuse


def test_a_batch_depends_on_its_number_alone(batches):
    np.testing.assert_array_equal(batches[3][0].image, batches[3][0].image)
    assert (batches[3][0].image != batches[4][0].image).any()


def test_workers_deliver_batches_in_order_without_shared_memory(batches):
    loaded = [crops.image for crops, *_ in load_batches(batches, range(3, 5), workers=2)]
    np.testing.assert_array_equal(loaded, [batches[3][0].image, batches[4][0].image])
    assert not any(image.is_shared() for image in loaded)


def test_resuming_needs_no_mesh_reader(tmp_path):
    code = "import sys; sys.modules['trimesh'] = None; from purse_ros.cli import main; main(sys.argv[1:])"
    command = [sys.executable, "-c", code, "train", "--out", tmp_path / "part", "--resume"]
    assert "There is no run to resume" in subprocess.run(command, capture_output=True, text=True).stderr


def test_surface_labels_lie_on_the_object(batches, estimator):
    model, (crops, *_) = estimator.bundle.objects[0], batches[0]
    points = np.moveaxis(crops.coordinates[:, 0], 1, -1)[crops.mask] * model.diameter / 2 + model.center
    assert len(points) > 1000
    assert (
        np.abs(points - tugboat().bounds.mean(axis=0)) <= np.ptp(tugboat().bounds, axis=0) / 2 + 1e-4
    ).all()


def test_the_packaged_matcher_finds_the_flow_that_pairs_are_labelled_with(batches):
    matcher, (crops, pairs) = Matcher.from_safetensors((BASE / MATCHER).read_bytes()), Pairs(batches)[0]
    output = matcher(torch.tensor(crops), torch.tensor(pairs.template))
    before, after = (
        np.linalg.norm(flow, axis=1)[pairs.visible] for flow in (pairs.flow, pairs.flow - output.flow.numpy())
    )
    assert np.median(after) < 0.7 * np.median(before)
    assert ((output.presence.numpy() > 0) == (pairs.presence > 0.5)).mean() > 0.8
    assert len(pairs.template) > CROPS


def test_mining_turns_what_the_detector_finds_in_a_photograph_into_a_negative(batches, estimator, easy_frame):
    network = PoseNetwork.from_safetensors(estimator.bundle.networks[WEIGHTS])
    crops, tiles, _ = default_convert(batches[0])
    before = crops.image.clone()
    mine(
        network, crops, tiles, torch.tensor(easy_frame.rgb)
    )  # The boat stands in for a thing that looks like it.
    changed = (crops.image != before).flatten(1).any(1)
    assert changed.any()
    assert not crops.shown[changed].any()
    assert not crops.presence[changed].any()
    asked = crops.asked[:1]
    assert network(crops.image[:1], asked).presence.item() > 0
    assert (tiles.classes[-1] == network.objects).all()


def test_no_steps_keep_a_bundle_as_it_is_and_are_refused_for_other_meshes(
    tmp_path, bundle_copy, capsys, reuse_int8_graphs
):
    reuse_int8_graphs(DEMO_BUNDLE)
    mesh, manifest = tugboat(), bundle_copy / "manifest.json"
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(tmp_path / "boat.ply")
    start = ["train", str(tmp_path / "boat.ply"), "--units", "m", "--steps", "0", "--init", str(bundle_copy)]
    manifest.write_text(manifest.read_text().replace('"min_confidence": 0.3', '"min_confidence": 0.6'))
    assert main([*start, "--out", str(tmp_path / "new")]) == 0
    new = Bundle.load(tmp_path / "new")
    assert all(new.networks[name] == (DEMO_BUNDLE / name).read_bytes() for name in (WEIGHTS, MATCHER))
    assert new.settings.network.min_confidence == 0.6
    assert main([*start, "--keypoints", "8", "--out", str(tmp_path / "other")]) == 1
    assert "other meshes or keypoints" in capsys.readouterr().err
    (bundle_copy / WEIGHTS).write_bytes(b"cut short")
    assert main([*start, "--out", str(tmp_path / "other")]) == 1
    assert "weights.safetensors is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("device", DEVICES)
def test_the_loss_falls(batches, device):
    torch.manual_seed(0)
    network = PoseNetwork(1, 16).to(device)
    optimizer, totals = Optimizer(network), []
    crops, tiles = (type(batch)(*(part[:3] for part in batch)) for batch in batches[0][:2])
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
    start = [
        "train",
        str(tmp_path),
        *out,
        "--units",
        "mm",
        *symmetries,
        "--init",
        "demo",
        "--steps",
        "3",
        "--matcher-steps",
        "2",
    ]
    assert main([*start, "--minutes", "0"]) == 0
    assert not (tmp_path / "parts").exists()
    assert main(start) == 1
    assert "holds a run already" in capsys.readouterr().err

    for mesh in tmp_path.glob("*.stl"):
        mesh.unlink()
    stored = tmp_path / "parts.training" / JOB_FILE
    job = json.loads(stored.read_text())
    del job["detector_steps"]  # Older runs do not store it.
    stored.write_text(json.dumps(job))
    assert main(["train", *out, "--resume"]) == 0
    assert np.nextafter(0.0, 1) > 0
    progress = capsys.readouterr().err
    assert [step in progress for step in ("0/3", "1/3", "3/3", "2/2")] == [False, True, True, True]
    assert (tmp_path / "parts" / MATCHER).read_bytes() != (DEMO_BUNDLE / MATCHER).read_bytes()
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


def test_pruning_changes_nothing_if_the_narrow_widths_hold_every_live_channel(batches):
    torch.manual_seed(0)
    network, images = PoseNetwork(1, 16), batches[0][1].image[:2]
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            live = torch.arange(module.num_features) % 3 == 1
            module.weight.data, module.bias.data = live * (1 + torch.rand(2, module.num_features))
    weights = network.to_safetensors()
    pupil = prune(weights, images).eval()
    own = pupil.detector.features(torch.tensor(images))
    wanted = PoseNetwork.from_safetensors(weights).features(torch.tensor(images))
    for head, narrow, wide in (
        (pupil.coarse_head, own.coarse, wanted.coarse),
        (pupil.top_head, own.top, wanted.top),
    ):
        assert wide.std() > 0.01
        torch.testing.assert_close(head(narrow), wide, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_detector_steps_resume_and_replace_the_detector_alone(tmp_path, capsys, device, reuse_int8_graphs):
    reuse_int8_graphs(DEMO_BUNDLE)  # Its detector has the same layout.
    mesh, out = tugboat(), ["--out", str(tmp_path / "new"), "--device", device]
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(tmp_path / "boat.ply")
    start = ["train", str(tmp_path / "boat.ply"), *out, "--units", "m", "--init", "demo", "--steps", "0"]
    assert main([*start, "--detector-steps", "2", "--minutes", "0"]) == 0
    assert not (tmp_path / "new").exists()
    capsys.readouterr()
    assert main(["train", *out, "--resume", "--detector-steps", "3"]) == 0
    progress = capsys.readouterr().err
    assert [step in progress for step in ("0/3", "1/3", "3/3")] == [False, True, True]
    old, new = (safetensors.torch.load_file(each / WEIGHTS) for each in (DEMO_BUNDLE, tmp_path / "new"))
    changed = {name for name in old if not torch.equal(old[name], new[name])}
    assert changed == {name for name in old if name.startswith("detector.")}


def test_crops_of_real_frames_carry_the_right_labels(frames, estimator):
    bundle, mesh = estimator.bundle, tugboat()
    stage = Stage([mesh], [], paintings(3, np.random.default_rng(0)), upright=True)
    # Only the labelled instance is bright, so a real crop's mask must lie on its bright pixels.
    canvas = Canvas(frames[0].camera.matrix, 640, 480)
    canvas.draw(mesh, frames[0].labels[0].pose)
    frame = replace(frames[0], rgb=np.repeat((canvas.owner[..., None] == 0) * np.uint8(255), 3, axis=2))
    real = RealFrames([frame], bundle.objects, [mesh])
    crops, *_ = Batches(stage, bundle.objects, bundle.settings.network, 0, real)[0]
    agreement = ((crops.image[:, 2::4, 2::4].min(axis=-1) > 100) == crops.mask).mean(axis=(1, 2))
    assert np.count_nonzero(agreement[crops.shown] > 0.98) >= 4


def test_frames_that_trained_a_network_or_its_ancestor_never_calibrate_it(
    tmp_path, bop_folder, capsys, reuse_int8_graphs
):
    trimesh.creation.box((100, 60, 40)).export(tmp_path / "box.stl")
    common = ["train", str(tmp_path / "box.stl"), "--units", "mm", "--steps", "1"]
    tuned, child = str(tmp_path / "tuned"), str(tmp_path / "child")
    reuse_int8_graphs(DEMO_BUNDLE)
    assert main([*common, "--out", tuned, "--init", "demo", "--real", str(bop_folder / "test")]) == 0
    assert main([*common, "--out", child, "--init", tuned]) == 0
    for verb in ("calibrate", "evaluate"):
        assert main([verb, child, str(bop_folder)]) == 1
        assert "trained the network" in capsys.readouterr().err
