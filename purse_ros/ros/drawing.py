"""Sets for people to look at: markers, and an overlay on the frame. Green is in force, and orange is not."""

import math
from functools import lru_cache

import cv2
import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from purse_ros.estimate import Estimate
from purse_ros.geometry.camera import project
from purse_ros.objects.model import ObjectModel
from purse_ros.ros.messages import point_messages, pose_message

_IN_FORCE, _VOID, _NO_USE, _SETS = (90, 255, 90), (255, 150, 30), (255, 70, 70), (255, 225, 40)
_LIFETIME = Duration(sec=3)  # so that nothing lingers once the camera or the node stops
_MAX_POINTS, _MAX_FACES = 400, 1000  # in one marker
_OPACITIES = {"envelope": 0.25, "bounds": 0.2}


def markers(header: Header, estimates: list[Estimate]) -> MarkerArray:
    """The markers of the sets that are narrow enough to use, under their instances' ids.

    Their types are those that both RViz and Foxglove draw, and need no file on the viewer's machine.
    """
    array = MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL)])
    for estimate in filter(lambda each: each.is_informative, estimates):
        for name, marker in _parts(estimate).items():
            red, green, blue = (
                channel / 255 for channel in (_SETS if name == "samples" else _color(estimate))
            )
            marker.header, marker.ns, marker.id = header, name, estimate.id
            marker.color = ColorRGBA(r=red, g=green, b=blue, a=_OPACITIES.get(name, 1.0))
            array.markers.append(marker)
    return array


def _parts(estimate: Estimate) -> dict[str, Marker]:
    """One set's markers, by their namespaces."""
    assert estimate.pose
    assert estimate.bounds
    model, low, high = estimate.model, estimate.bounds.box_min, estimate.bounds.box_max
    center, size = estimate.pose.apply(model.center), model.diameter
    up = np.array([0, 0, 1] if estimate.views else [0, -1, 0])  # in a fixed frame, or in a camera's
    parts = {
        "estimate": _triangles(pose_message(estimate.pose), _surface(model)),
        "caption": _marker(
            Marker.TEXT_VIEW_FACING,
            _at(center + 0.6 * size * up),
            np.full(3, size / 6),
            text=_caption(estimate),
        ),
    }
    if envelope := estimate.envelope:
        parts["envelope"] = _triangles(Pose(), _corners(envelope.vertices, envelope.faces))
    if origins := point_messages(estimate.samples.translation[:_MAX_POINTS]):
        parts["samples"] = _marker(Marker.POINTS, Pose(), np.full(3, size / 40), points=origins)
    if np.isfinite([low, high]).all():
        parts["bounds"] = _marker(Marker.CUBE, _at((low + high) / 2), high - low)
    return parts


@lru_cache(maxsize=256)
def _surface(model: ObjectModel) -> list[Point]:
    """The corners of the mesh's triangles. It is simplified, since every frame's message carries it whole."""
    for cells in (40, 32, 26, 21, 17, 13, 10):
        if len((mesh := model.mesh.simplified(cells)).faces) <= _MAX_FACES:
            break
    return _corners(mesh.vertices, mesh.faces)


def overlay(ideal: np.ndarray, estimates: list[Estimate]) -> np.ndarray:
    """The undistorted frame, with each set's keypoint ellipses, its estimate's outline and a caption."""
    picture, scale = ideal.copy(), max(1.0, len(ideal) / 480)
    width, limit = round(scale), 4.0 * max(ideal.shape)
    for estimate in estimates:
        variances, axes = np.linalg.eigh(estimate.purse.shapes)
        for center, sides, (x, y) in zip(
            estimate.purse.centers, 2 * np.sqrt(variances), axes[:, :, 0], strict=True
        ):
            if max(sides) < len(ideal) / 2 and max(abs(center)) < limit:  # Larger ones would hide the rest.
                box = center.tolist(), sides.tolist(), math.degrees(math.atan2(y, x))
                cv2.ellipse(picture, box, _SETS, width, cv2.LINE_AA)
    picture = cv2.addWeighted(picture, 0.45, ideal, 0.55, 0)
    for estimate in estimates:
        pixels, color = estimate.purse.centers, _color(estimate)
        if estimate.pose and estimate.is_informative:
            pixels = project(estimate.model.hull, *estimate.pose, estimate.purse.camera_matrix)
        outline = cv2.convexHull(np.rint(np.clip(pixels, -limit, limit)).astype(np.int32))
        if estimate.pose and estimate.is_informative:
            cv2.polylines(picture, [outline], True, color, width, cv2.LINE_AA)
        text, font = _caption(estimate), (cv2.FONT_HERSHEY_SIMPLEX, 0.38 * scale)
        (across, down), below = cv2.getTextSize(text, *font, width)
        x = max(0, min(int(outline[..., 0].mean()) - across // 2, picture.shape[1] - across))
        y = max(down, int(outline[..., 1].min()) - below - 2)
        cv2.rectangle(picture, (x, y - down), (x + across, y + below), (25, 25, 25), cv2.FILLED)
        cv2.putText(picture, text, (x, y), *font, color, width, cv2.LINE_AA)
    return picture


def _caption(estimate: Estimate) -> str:
    if not estimate.bounds:
        return f"{estimate.name}: {'empty' if estimate.empty else 'no sample'}"
    if not estimate.is_informative:
        return f"{estimate.name}: too wide to use"
    size = (
        f"{math.degrees(estimate.bounds.rotation):.0f} deg {estimate.bounds.center_translation * 1000:.0f} mm"
    )
    views = f", {estimate.views} views" * (estimate.views > 1)
    return (
        f"{estimate.name} #{estimate.id} {size}{views}{'' if estimate.guarantee.in_force else ', no promise'}"
    )


def _color(estimate: Estimate) -> tuple[int, int, int]:
    return _NO_USE if not estimate.is_informative else _IN_FORCE if estimate.guarantee.in_force else _VOID


def _marker(kind: int, pose: Pose, scale: np.ndarray, **fields: object) -> Marker:
    x, y, z = scale.tolist()
    return Marker(type=kind, pose=pose, scale=Vector3(x=x, y=y, z=z), lifetime=_LIFETIME, **fields)


def _triangles(pose: Pose, corners: list[Point]) -> Marker:
    return _marker(Marker.TRIANGLE_LIST, pose, np.ones(3), points=corners)


def _corners(vertices: np.ndarray, faces: np.ndarray) -> list[Point]:
    points = point_messages(vertices)
    return [points[index] for index in faces.ravel().tolist()]


def _at(place: np.ndarray) -> Pose:
    return Pose(position=point_messages(place[None])[0], orientation=Quaternion(w=1.0))
