"""A bundle around a user's own heatmap networks, or around another estimator's poses."""

from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from purse_ros.bundle import (
    DEMO_BUNDLE,
    DETECT,
    INT8_FILES,
    MATCH,
    MATCHER,
    WEIGHTS,
    Bundle,
    OnnxSettings,
    onnx_file,
)
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.onnx_keypoints import OnnxHeatmaps
from purse_ros.settings import (
    ADOPTED_CONFIDENCE,
    EXTERNAL_SETTINGS,
    ExposureSettings,
    NetworkSettings,
    Settings,
)


def adopt_external(models: tuple[ObjectModel, ...]) -> Bundle:
    """With the packaged matcher, which serves any mesh."""
    packaged = Bundle.load(DEMO_BUNDLE).networks
    return Bundle(models, EXTERNAL_SETTINGS, {name: packaged[name] for name in (MATCHER, INT8_FILES[MATCH])})


def adopt(
    models: tuple[ObjectModel, ...],
    paths: list[Path],
    feeding: OnnxSettings,
    padding: float,
    detector: Path | None,
) -> Bundle:
    """The matcher is the detector's, or the packaged one."""
    if len(paths) != len(models):
        raise ValueError(f"{len(models)} meshes need as many --onnx networks, not {len(paths)}.")
    source = Bundle.load(detector or DEMO_BUNDLE)
    names, known = ([model.name for model in each] for each in (models, source.objects))
    if detector and (names != known or not source.has_detector):
        raise ValueError(
            f"{detector} finds {known if source.has_detector else 'nothing'}, and the meshes are {names}. "
            "Give a bundle that was trained on the same objects, with the same names in the same order."
        )
    kept = [MATCHER, INT8_FILES[MATCH], *([WEIGHTS, INT8_FILES[DETECT]] if detector else [])]
    networks = {name: data for name, data in source.networks.items() if name in kept}
    for index, (model, path) in enumerate(zip(models, paths, strict=True)):
        try:
            # Weights that the exporter put in a file beside the network are taken in.
            networks[onnx_file(index)] = onnx.load(path, "protobuf").SerializeToString()
            OnnxHeatmaps(networks[onnx_file(index)], feeding, len(model.keypoints))
        except (DecodeError, onnx.checker.ValidationError) as error:
            raise ValueError(f"{path} is not a whole ONNX model ({error}). Export it again.") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    settings = Settings(
        replace(source.settings.network, crop_padding=padding, min_confidence=NetworkSettings.min_confidence),
        ExposureSettings(least_peak=0.0),  # The network gets the pixels that it was trained on.
        confidence=ADOPTED_CONFIDENCE,
    )
    return Bundle(models, settings, networks, source.trained_frames, feeding)
