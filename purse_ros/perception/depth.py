"""Checking and refining a pose with a depth image, which is trusted only where it and the picture agree."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit, logit

from purse_ros.geometry import Pose
from purse_ros.geometry.icp import align, best_slide, depth_ratios
from purse_ros.geometry.pnp import PoseFit
from purse_ros.networks.crops import camera_of_points
from purse_ros.objects.renderer import Canvas
from purse_ros.perception.hypothesis import DepthOutcome, Hypothesis
from purse_ros.perception.pose_score import deviation_across, radius_along
from purse_ros.settings import DepthSettings, Settings

_HOLES = "the depth image has holes over nearly all of the object, which may be dark, shiny or too near"
_OUT_OF_REGISTER = (
    "the depth image shows the object beside where the picture does, so it is out of register or late. "
    "Check its alignment and its stamps"
)
_OUT_OF_SCALE = (
    "the depth image puts the object far nearer or farther than the picture does. Check the depth's scale, the focal "
    "length and the mesh's size"
)
_CONTRADICTED = (
    "the depth image does not show the object where the picture does. Either the depth is out of register or late, "
    "or the picture only looks like the object"
)


class _Surface(NamedTuple):
    points: np.ndarray  # (N,3), in the camera's frame
    normals: np.ndarray


class _Alignment(NamedTuple):
    fit: PoseFit
    offset: float
    # Shares of the surface:
    known: float  # that have a depth
    hidden: float
    evidence: float


def checked_by_depth(
    hypothesis: Hypothesis, depth: np.ndarray, matrix: np.ndarray, settings: Settings
) -> Hypothesis | None:
    """The hypothesis with the depth's pose, or as it was with the reason why not. `None` for a ghost."""
    own, surface = settings.depth, _visible_surface(hypothesis, settings.depth)
    found = _align(hypothesis, surface, depth, matrix, own)

    def by_colour(fault: str, contradicts: bool = False) -> Hypothesis:
        return replace(hypothesis, depth=DepthOutcome(fault=fault, contradicts=contradicts))

    if found.known < own.least_known:
        return by_colour(_HOLES)

    if found.evidence < max(
        own.least_evidence * found.known, own.least_plain_evidence * (found.known - found.hidden)
    ):
        if hypothesis.confidence < settings.search.sure:
            return None
        # The object's own shape at another scale is a wrong unit.
        ratios = depth_ratios(surface.points, depth, matrix)
        scale = float(np.median(ratios[ratios > 0])) if ratios.any() else 1.0
        if abs(scale - 1) > own.max_slide:
            rescaled = _align(hypothesis, surface, depth / np.float32(scale), matrix, own)
            if rescaled.evidence >= own.rescaled_evidence * found.known:
                factor = float(f"{scale:.{2 if 0.5 < scale < 2 else 1}g}")
                return by_colour(
                    f"the depth is about {factor:g} times what the picture shows, so it is in the wrong unit. "
                    "Give 16UC1 millimetres or floats in metres, or correct the depth_scale"
                )
        return by_colour(_CONTRADICTED, contradicts=True)

    # Both show the object. The picture's own errors leave only so much room for them to differ.
    slip = np.linalg.norm(found.fit.pose.apply(hypothesis.model.center)) - np.linalg.norm(hypothesis.center)
    slip /= radius_along(hypothesis, matrix, settings.pose_score)
    if found.offset > own.max_offset * deviation_across(hypothesis, settings.pose_score):
        return by_colour(_OUT_OF_REGISTER)
    if abs(slip) > own.max_slip:
        return by_colour(_OUT_OF_SCALE, contradicts=True)

    confidence = float(expit(logit(hypothesis.confidence) + own.evidence_odds * found.evidence))
    outcome = DepthOutcome(
        True, "", False, found.hidden, found.evidence / found.known, found.offset, float(slip)
    )
    return replace(hypothesis, fit=found.fit, confidence=confidence, depth=outcome)


def _visible_surface(hypothesis: Hypothesis, settings: DepthSettings) -> _Surface:
    model, pose, size = hypothesis.model, hypothesis.pose, settings.surface_size
    intrinsics, turn = camera_of_points(pose.apply(model.hull), size, 1.0)
    canvas = Canvas(intrinsics, size, size)
    canvas.draw(model.mesh, (Pose(turn.T, np.zeros(3)) @ pose).as_matrix())
    pixels, _, normals, rays = canvas.surface(0)
    points = rays / (rays[:, 2] * canvas.inverse_depth.ravel()[pixels])[:, None]
    is_facing = -(normals * rays).sum(axis=1) > settings.least_facing
    return _Surface(points[is_facing] @ turn.T, normals[is_facing] @ turn.T)


def _align(
    hypothesis: Hypothesis, surface: _Surface, depth: np.ndarray, matrix: np.ndarray, settings: DepthSettings
) -> _Alignment:
    model, center, count = hypothesis.model, hypothesis.center, max(1, len(surface.points))
    distance = float(np.linalg.norm(center))
    tolerance = np.hypot(settings.distance_tolerance * distance, settings.diameter_tolerance * model.diameter)

    def gaps_behind(points: np.ndarray) -> np.ndarray:
        """How far behind each point the measured surface lies, where there is one."""
        ratios = depth_ratios(points, depth, matrix)
        return (ratios[ratios > 0] - 1) * distance

    # Colour is least sure along the line of sight, so slide along that first.
    slide = best_slide(gaps_behind(surface.points), tolerance, settings.max_slide * distance)

    # The depth image shows the object's pose plus an offset across the line of sight, as no registration is exact.
    prior, offsets = hypothesis.fit.covariance * settings.prior_scale**2, np.zeros((6, 6))
    offsets[3:, 3:] = settings.registration_error**2 * (distance**2 * np.eye(3) - np.outer(center, center))
    turn, place, covariance = align(
        surface.points - center,
        surface.normals,
        center * (1 + slide / distance),
        depth,
        matrix,
        center,
        prior + offsets,
        settings.independent_points / count / (tolerance / 3) ** 2,
        tolerance * settings.first_tolerance ** np.linspace(1, 0, settings.steps),
    )

    # Share what was found between those two, by their covariances.
    gain = np.linalg.solve(prior + offsets, prior).T
    own_place = center + (gain @ np.append(cv2.Rodrigues(turn)[0], place - center))[3:]
    rotation, covariance = turn @ hypothesis.pose.rotation, prior - gain @ prior + gain @ covariance @ gain.T
    fit = PoseFit(Pose(rotation, own_place - rotation @ model.center), covariance, hypothesis.fit.misfit)

    gaps = gaps_behind((surface.points - center) @ turn.T + place)
    limits = -tolerance - settings.embedded_depth * model.diameter, -tolerance, tolerance
    hidden, embedded, agreeing, see_through = np.bincount(np.digitize(gaps, limits), minlength=4) / count
    evidence = agreeing - settings.see_through_weight * see_through - settings.embedded_weight * embedded
    return _Alignment(
        fit, float(np.linalg.norm(place - own_place)), len(gaps) / count, float(hidden), float(evidence)
    )
