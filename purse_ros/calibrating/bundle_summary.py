"""What `purse info` says of a bundle: what it holds, what its calibrations support, and what to do next."""

import shlex
from pathlib import Path

from purse_ros.bundle import MATCH, Bundle, int8_file
from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.calibration_files import calibrated
from purse_ros.conformal.rule import Rule
from purse_ros.conformal.scores import RADIUS, RADIUS_ONLY
from purse_ros.conformal.thresholds import frames_needed, least_epsilon
from purse_ros.geometry import Camera
from purse_ros.objects.symmetry import near_symmetry_advice
from purse_ros.support.tables import format_table

_MAX_CAMERAS = 4  # that are listed


def summarize_bundle(folder: Path, rule: Rule) -> list[str]:
    """Paragraphs. A calibration that cannot be used is reported with its cause."""
    bundle = Bundle.load(folder)
    paragraphs, calibrations, is_usable = [_describe_contents(folder, bundle)], [], True
    for precision, depth in [
        (each, kind) for kind in (False, True) for each in calibrated(folder, depth=kind)
    ]:
        try:
            calibration = Calibration.load(folder, bundle.fingerprint, [precision], depth)
        except ValueError as error:
            paragraphs.append(f"The {precision} calibration{' with depth' * depth} cannot be used: {error}")
            is_usable = False
        else:
            calibrations.append(calibration)
            paragraphs.append(_describe_calibration(bundle, calibration, rule))
    for model in (each for each in bundle.objects if each.near_symmetry_options):
        paragraphs.append(near_symmetry_advice(model.name, model.near_symmetry_options))
    if not calibrated(folder):
        paragraphs.append(f"It is not calibrated, so it gives no sets. {_describe_need(rule)}")
    return [*paragraphs, f"Next: {_next_step(folder, bundle, calibrations if is_usable else [], rule)}"]


def _describe_contents(folder: Path, bundle: Bundle) -> str:
    networks = ["a detector"] if bundle.has_detector else []
    networks += (
        ["meshes for another estimator's poses", "a matcher"]
        if bundle.is_external
        else ["adopted ONNX heatmap networks" if bundle.onnx else "a keypoint network", "a matcher"]
    )
    rows = [["object", "BOP id", "mm across", "keypoints", "symmetric poses", "colours", "material"]]
    for model in bundle.objects:
        numbers = (
            model.bop_id,
            round(model.diameter * 1000),
            len(model.keypoints),
            len(model.symmetry.transforms),
        )
        rows.append(
            [model.name, *map(str, numbers), "its own" if model.mesh.has_colors else "any", model.material]
        )
    eight_bits = ", also in 8 bits" if int8_file(MATCH) in bundle.networks and not bundle.onnx else ""
    trained = f" It was trained on {len(bundle.trained_frames)} real frames." if bundle.trained_frames else ""
    head = f"{folder} holds {', '.join(networks[:-1])} and {networks[-1]}{eight_bits}.{trained}"
    return f"{head}\n{format_table(rows)}"


def _describe_calibration(bundle: Bundle, calibration: Calibration, rule: Rule) -> str:
    kind = "rendered" if calibration.simulated else "real"
    sources = ", ".join(origin["path"] for origin in calibration.origins)
    rows = [["object", "frames with a set", "least epsilon", "more frames needed"]]
    for model in (each for each in bundle.objects if each.name in calibration.distances):
        count = calibration.of(model.name, calibration.default_score).rows
        missing = max(0, frames_needed(rule.epsilon, rule.delta) - count)
        rows.append([model.name, str(count), f"{least_epsilon(count, rule.delta):g}", str(missing)])
    lines = [
        f"Calibrated in {calibration.precision}{' with depth' * calibration.depth} on "
        f"{len(calibration.frames)} distinct {kind} frames" + (f" from {sources}." if sources else "."),
        *(f"Camera: {_describe_camera(camera)}" for camera in calibration.calibrated_cameras[:_MAX_CAMERAS]),
    ]
    if calibration.source.name:
        lines.append(f"Its poses were from {calibration.source.name}.")
    for name, offset in calibration.source.offsets.items():
        lines.append(f"Offset: {name}={','.join(f'{each:g}' for each in offset)}")
    if calibration.default_score == RADIUS:
        lines.append(RADIUS_ONLY)
    if (more := len(calibration.cameras) - _MAX_CAMERAS) > 0:
        lines.append(f"And {more} more cameras.")
    return "\n".join([*lines, _describe_need(rule), format_table(rows)])


def _describe_camera(camera: Camera) -> str:
    (fx, _, cx), (_, fy, cy), _ = camera.matrix
    lens = f"{camera.distortion_model} distortion" if camera.is_distorted else "no distortion"
    stereo = ", stereo-rectified" if camera.is_stereo else ""
    return (
        f"{camera.width}×{camera.height}, fx {fx:.1f}, fy {fy:.1f}, cx {cx:.1f}, cy {cy:.1f}, {lens}{stereo}"
    )


def _describe_need(rule: Rule) -> str:
    delta = "" if rule.delta is None else f" with delta {rule.delta:g}"
    return f"Epsilon {rule.epsilon:g}{delta} needs {frames_needed(rule.epsilon, rule.delta)} frames of each object."


def _next_step(folder: Path, bundle: Bundle, calibrations: list[Calibration], rule: Rule) -> str:
    path = shlex.quote(str(folder))
    calibrate = f"purse calibrate {path} DATA{' --poses SOURCE' * bundle.is_external}"
    if not calibrations:
        return f"calibrate it on labelled frames from your camera: {calibrate}"
    if waiting := [each.name for each in bundle.objects if each.name not in calibrations[0].distances]:
        return f"the others are served, and {', '.join(waiting)} will be once it is calibrated: {calibrate}"
    if any(calibration.simulated for calibration in calibrations):
        return f"a calibration on renders promises nothing on a real camera, so calibrate on its frames: {calibrate}"
    try:
        for calibration in calibrations:
            for name in calibration.distances:
                rule.thresholds(name, calibration.of(name, calibration.default_score))
    except ValueError as error:
        return f"{error} To calibrate again, give old and new data together: {calibrate}..."
    return f"see how large its sets are, on other labelled frames: purse evaluate {path} DATA"
