"""A calibration checks the machine that it runs on, and can be made again."""

import json
from dataclasses import replace

import numpy as np
import pytest

from purse_ros.bundle import DETECT, MATCH, READ
from purse_ros.cli import main
from purse_ros.datasets.bop import write_scene
from purse_ros.estimator import Estimator
from purse_ros.networks.engines.int8_engine import Int8Engine
from purse_ros.perception.pipeline import Pipeline
from purse_ros.perception.probe import check_probe


def miscompute(monkeypatch, change, graphs=(DETECT, READ, MATCH)):
    """The engine is given other pixels than it should be."""
    run = Int8Engine.run

    def changed(self, name, pixels, *inputs, **options):
        return run(self, name, change(np.array(pixels)) if name in graphs else pixels, *inputs, **options)

    monkeypatch.setattr(Int8Engine, "run", changed)


@pytest.mark.parametrize(
    ("graph", "change", "cause"),
    [
        (DETECT, lambda pixels: pixels[..., ::-1].copy(), "detector boxes"),
        (READ, lambda pixels: np.roll(pixels, 2, 2), "keypoint peaks"),
        (MATCH, lambda pixels: np.roll(pixels, 1, 2), "matched keypoints"),
    ],
)
def test_a_network_that_computes_something_else_is_named(monkeypatch, graph, change, cause):
    miscompute(monkeypatch, change, [graph])
    with pytest.raises(ValueError, match=f"int8 on cpu does not compute.*{cause}.*purse calibrate"):
        Estimator.load("demo", device="cpu")


def test_evaluating_a_calibration_checks_its_probe(monkeypatch, bop_folder, capsys):
    miscompute(monkeypatch, lambda pixels: np.roll(pixels, 1, 2))
    assert main(["evaluate", "demo", str(bop_folder), "--device", "cpu"]) == 1
    assert "does not compute" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "cause"),
    [("disc_scale", "keypoint sets"), ("angle_scale", "cut angles"), ("distance_scale", "cut distances")],
)
def test_a_score_that_is_computed_otherwise_is_named(estimator, name, cause):
    settings = estimator.bundle.settings
    score = replace(settings.pose_score, **{name: 0.88 * getattr(settings.pose_score, name)})
    changed = replace(estimator.bundle, settings=replace(settings, pose_score=score))
    with pytest.raises(ValueError, match=cause):
        check_probe(Pipeline(changed, "cpu"), estimator.calibration.probe)


def test_pixels_that_are_rounded_otherwise_pass(monkeypatch, lmo_bundle):
    rng = np.random.default_rng(0)
    miscompute(
        monkeypatch,
        lambda pixels: (pixels + rng.choice([-1, 0, 0, 0, 1], pixels.shape)).clip(0, 255).astype(np.uint8),
    )
    for bundle in ("demo", lmo_bundle):
        assert len(Estimator.load(bundle, device="cpu").calibration.probe) == 4


@pytest.mark.slow
def test_calibrating_again_needs_only_the_bundle(bundle_copy, frames, tmp_path, monkeypatch, capsys):
    """Even after the two have moved together, and the bundle's settings were edited."""
    before, after = tmp_path / "before", tmp_path / "after"
    write_scene(before / "data" / "mine" / "000001", frames[:12])
    bundle_copy.rename(before / "bundle")
    monkeypatch.chdir(before)
    options = ["--split", "mine", "--simulated", "--label-error", "1", "0.002", "--precision", "int8"]
    assert main(["calibrate", "bundle", "data", *options]) == 0
    first = Estimator.load("bundle").calibration
    monkeypatch.chdir(tmp_path)
    before.rename(after)
    manifest = json.loads((path := after / "bundle" / "manifest.json").read_text())
    manifest["pose_score"]["angle_scale"] *= 2
    path.write_text(json.dumps(manifest))

    assert main(["calibrate", "after/bundle"]) == 0
    second = Estimator.load(after / "bundle").calibration
    assert (second.recipe, second.frames, second.simulated) == (first.recipe, first.frames, True)
    np.testing.assert_allclose(
        2 * second.of("tugboat", "pose")["rotation"], first.of("tugboat", "pose")["rotation"]
    )

    (after / "data").rename(after / "elsewhere")
    assert main(["calibrate", "after/bundle"]) == 1
    assert "after/data, which is not there" in capsys.readouterr().err
