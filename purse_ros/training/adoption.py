"""A bundle around a user's own heatmap networks, or around another estimator's poses."""

from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from purse_ros.bundle import (
    BASE,
    DEMO_BUNDLE,
    DETECT,
    MATCH,
    MATCHER,
    WEIGHTS,
    Bundle,
    OnnxSettings,
    int8_file,
    onnx_file,
)
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.onnx_keypoints import OnnxHeatmaps
from purse_ros.settings import (
    ADOPTED_CONFIDENCE,
    EXTERNAL_SETTINGS,
    ExposureSettings,
    NetworkSettings,
    OrientationSettings,
    SearchSettings,
    Settings,
)


def adopt_external(models: tuple[ObjectModel, ...]) -> Bundle:
    """With the packaged matcher, which serves any mesh."""
    # The source may tell near-symmetric poses apart by what the mesh lacks, such as a tag.
    plain = (
        replace(each, near_symmetries=each.near_symmetries[:0], near_symmetry_options=()) for each in models
    )
    matcher = {name: (BASE / name).read_bytes() for name in (MATCHER, int8_file(MATCH))}
    return Bundle(tuple(plain), EXTERNAL_SETTINGS, matcher)


def adopt(
    models: tuple[ObjectModel, ...],
    paths: list[Path],
    feeding: OnnxSettings,
    padding: float,
    detector: Path | None,
) -> Bundle:
    """The matcher is the detector's, or the demo's, for which `ADOPTED_CONFIDENCE` was chosen."""
    if len(paths) != len(models):
        raise ValueError(f"{len(models)} meshes need as many --onnx networks, not {len(paths)}.")
    source = Bundle.load(detector or DEMO_BUNDLE)
    names, known = ([model.name for model in each] for each in (models, source.objects))
    if detector and (names != known or not source.has_detector or source.objects[-1].network):
        raise ValueError(
            f"{detector} finds {known if source.has_detector else 'nothing'}, and the meshes are {names}. "
            "Give a bundle that was trained at once on the same objects, with the same names in the same order."
        )
    kept = [MATCHER, int8_file(MATCH), *([WEIGHTS, int8_file(DETECT)] if detector else [])]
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
        search=SearchSettings(hopeless=0.01),
        orientation=OrientationSettings(most_searches=0),  # The search needs a presence output.
    )
    return Bundle(models, settings, networks, source.trained_frames, feeding)
