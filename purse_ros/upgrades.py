"""How a manifest of each released format becomes one of the next, with the same predictions.

The numbers here are those that such bundles were calibrated with, and never change. The `leftover` and `unresolved`
ones move no prediction while `further_searches` is zero. The `orientation`, `depth` and `external` ones move
none that format 3 could make.
"""

from typing import Any

_SETTINGS_OF_FORMAT_3: dict[str, dict[str, float]] = {
    "exposure": {
        "least_peak": 128.0,
        "max_gain": 16.0,
        "patch_columns": 40,
        "patch_rows": 30,
        "samples_per_patch": 4,
    },
    "detection": {
        "second_scale": 0.3333333333333333,
        "second_least_side": 24.0,
        "min_probability": 0.1,
        "max_voters": 2000,
        "agreement_radius": 0.3,
        "suppression_radius": 0.45,
        "max_boxes": 40,
        "min_support": 0.0005,
        "leading_boxes": 3,
        "leading_share": 0.1,
        "further_share": 0.6,
        "likely_share": 0.3,
        "duplicate_radius": 0.3,
        "leftover_support": 0.03,
        "unresolved_presence": 1.5,
        "unresolved_support": 0.2,
        "box_step": 0.25,
        "box_margin": 1.15,
        "pose_margin": 1.05,
    },
    "keypoints": {
        "variance_floor": 0.25,
        "heatmap_floor": 0.05,
        "least_presence": -3.5,
        "presence_gap": 3.0,
        "sure_presence": 2.0,
        "voters": 96,
        "least_voting_cells": 12,
        "vote_agreement": 0.99,
    },
    "refinement": {
        "rounds": 2,
        "template_size": 112,
        "template_padding": 1.25,
        "fewest_cells": 6,
        "least_depth": 0.1,
        "pose_step": 0.002,
        "flow_gain": 1.5,
        "match_weight": 0.5,
        "outlier_scale": 1.0,
        "max_fit_steps": 20,
        "least_fit_gain": 0.0001,
    },
    "confidence": {
        "bias": -2.9,
        "keypoint_presence": 0.4,
        "match_presence": 0.5,
        "log_reprojection_gap": 0.0,
        "least_reprojection_gap": 0.01,
    },
    "search": {
        "hopeless": 0.01,
        "found": 0.5,
        "sure": 0.9,
        "further_instance": 0.9,
        "further_searches": 0,
        "rough_share": 0.3,
        "further_rough_share": 0.7400828044922853,
        "same_instance": 0.3,
    },
    "orientation": {
        "least_keypoint_presence": 1.0,
        "further_keypoint_presence": 2.0,
        "settled_presence": 7.0,
        "agreed_presence": 3.0,
        "agreed_gap": 0.08,
        "most_searches": 0,
        "crop_over_box": 1.35,
        "start_spacing": 0.4,
        "rounds": 5,
        "kept_share": 0.25,
        "finalists": 3,
        "same_angle": 0.3,
        "found_presence": 4.2,
        "copy_rounds": 2,
        "margin": 0.7,
        "copy_margin": 2.0,
        "depth_weight": 15.0,
    },
    "pose_score": {
        "disc_scale": 0.0,
        "keypoint_scale": 6.0,
        "angle_scale": 1.7,
        "angle_power": 0.5,
        "distance_scale": 10.5,
        "distance_power": 0.75,
        "across_scale": 0.0,
        "across_power": 0.5,
        "gap_power": 0.5,
        "least_gap": 0.05,
        "widening_from": 1.0,
        "widening_power": 2.4,
        "max_widening": 200.0,
    },
    "external": {
        "given_share": 0.0,
        "trusted_gap": 0.04,
        "settling_rounds": 2,
        "settled_presence": 6.5,
        "search_rounds": 5,
        "search_share": 0.25,
        "search_presence": 5.4,
        "search_step": 0.22,
        "search_margin": 0.7,
        "radius_angle": 0.35,
        "radius_distance": 0.5,
    },
    "depth": {
        "surface_size": 40,
        "least_facing": 0.3,
        "distance_tolerance": 0.007,
        "diameter_tolerance": 0.02,
        "max_slide": 0.2,
        "steps": 6,
        "first_tolerance": 2.0,
        "independent_points": 30.0,
        "prior_scale": 12.0,
        "registration_error": 0.01,
        "see_through_weight": 2.0,
        "embedded_weight": 1.0,
        "embedded_depth": 0.15,
        "least_known": 0.15,
        "least_evidence": 0.12,
        "least_plain_evidence": 0.5,
        "rescaled_evidence": 0.6,
        "max_offset": 1.4,
        "max_slip": 2.1,
        "evidence_odds": 3.0,
        "angle_scale": 1.7,
        "distance_scale": 4.5,
        "offset_scale": 1.0,
        "disc_scale": 1.2,
        "evidence_power": 0.5,
    },
}
_ADOPTED_CONFIDENCE_OF_FORMAT_3 = {
    "bias": -4.4,
    "keypoint_presence": 0.0,
    "match_presence": 0.72,
    "log_reprojection_gap": -0.67,
}


def _from_format_3(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 3 stored only the `network` settings."""
    manifest = {**manifest, **_SETTINGS_OF_FORMAT_3}
    if manifest["onnx"]:
        manifest["onnx"] = dict(manifest["onnx"])
        manifest["network"] = {**manifest["network"], "crop_padding": manifest["onnx"].pop("padding")}
        manifest["exposure"] = {**manifest["exposure"], "least_peak": 0.0}
        manifest["confidence"] = {**manifest["confidence"], **_ADOPTED_CONFIDENCE_OF_FORMAT_3}
    return manifest


MANIFEST_UPGRADES = {3: _from_format_3}
