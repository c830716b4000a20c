"""Training on a GPU, which goes over recent samples again. All but the CUDA graph runs on a CPU too."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_convert

from purse_ros.bundle import BASE, MATCHER
from purse_ros.networks.grid import CELL_OFFSET, STRIDE
from purse_ros.networks.keypoints import PoseNetwork
from purse_ros.networks.matcher import Matcher
from purse_ros.training import replay
from purse_ros.training.backgrounds import paintings
from purse_ros.training.demo_object import tugboat
from purse_ros.training.losses import pair_losses
from purse_ros.training.optimizer import orthogonalised
from purse_ros.training.pairs import Pairs
from purse_ros.training.samples import Batches
from purse_ros.training.scenes import Stage
from purse_ros.training.steps import replaying_step
from purse_ros.training.variations import covered_crops, covered_tiles, relit

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
CELLS = np.s_[:, CELL_OFFSET::STRIDE, CELL_OFFSET::STRIDE]


@pytest.fixture(scope="module")
def batches(estimator):
    stage = Stage([tugboat()], [], paintings(3, np.random.default_rng(0)), upright=False)
    return Batches(stage, estimator.bundle.objects, estimator.bundle.settings.network, seed=0)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_buffer_draws_whole_samples_of_its_latest_batches_alone():
    buffer = replay.Buffer(torch.device("cpu"), batches=2)
    for first, kept in ((0, range(3)), (3, range(6)), (6, range(3, 9))):
        numbers = torch.arange(first, first + 3)
        buffer.add([numbers, -numbers[:, None]])
        drawn, negated = buffer.draw()
        assert set(drawn.tolist()) == set(kept)
        assert torch.equal(drawn, -negated[:, 0])


def test_what_a_cut_out_hides_leaves_the_labels(batches):
    crops, tiles, _ = default_convert(batches[0])
    covered, covered_tile = covered_crops(crops), covered_tiles(tiles, crops)
    for before, after, was, now in (
        (crops.image, covered.image, crops.mask, covered.mask),
        (tiles.image, covered_tile.image, tiles.weights > 0, covered_tile.weights > 0),
    ):
        changed = (before != after).any(-1)[CELLS]
        assert (was & ~now).sum() > 50
        assert changed[was & ~now].float().mean() > 0.99
        assert (changed & now).sum() < 0.5 * (was & ~now).sum()  # the cut-outs' soft edges
        assert not (now & ~was).any()
    assert (3 * covered.mask.sum((1, 2)) >= crops.mask.sum((1, 2))).all()


def test_relighting_changes_pixels_and_moves_none(batches):
    images = torch.from_numpy(batches[0][0].image)
    before, after = (each.float().mean(-1).diff(dim=1) for each in (images, relit(images)))
    likeness = [torch.cosine_similarity(before.roll(shift, 1), after, 1).mean() for shift in (-1, 0, 1)]
    assert np.argmax(likeness) == 1
    assert 0.5 < likeness[1] < 0.99


def test_orthogonalising_evens_out_singular_values():
    matrix = torch.logspace(0, -1.5, 16)[:, None] * torch.randn(16, 144)
    values = torch.linalg.svdvals(orthogonalised(matrix).float())
    assert 0.6 < values.min() < values.max() < 1.3


def test_a_replayed_crop_keeps_its_own_templates(batches, monkeypatch):
    monkeypatch.setattr(replay, "_REUSE", 2)
    matcher, batch = (
        Matcher.from_safetensors((BASE / MATCHER).read_bytes()),
        default_convert(Pairs(batches)[0]),
    )
    memory = replay.MatcherReplay(matcher, 1)
    memory.add(*batch)
    assert memory.losses()["flow"] == pytest.approx(pair_losses(matcher, *batch)["flow"], abs=0.7)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_replaying_steps_lower_the_loss(batches, device, monkeypatch):
    monkeypatch.setattr(replay, "_REUSE", 1)
    network = PoseNetwork(1, 16).to(device)
    step = replaying_step(network, replay.PoseReplay(network, 1), 20)
    crops, tiles, photo = default_convert(batches[0])
    few = [type(each)(*(field[1:4] for field in each)) for each in (crops, tiles)]
    losses = [step((*few, photo), 0.5).get("heatmaps") for _ in range(20)]
    assert losses[-1] < losses[1] - 1
