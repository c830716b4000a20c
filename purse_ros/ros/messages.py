"""Between arrays and messages. It loads neither PyTorch nor Numba, so a planner may import it.

A float field that is given an int or a NumPy scalar is silently corrupted, so every number passes `float` here.
"""

from array import array
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point, Quaternion, Transform, Vector3
from geometry_msgs.msg import Pose as PoseMessage
from numpy.typing import ArrayLike
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from purse_ros import msg
from purse_ros.conformal.rule import Guarantee
from purse_ros.datasets import message_codec
from purse_ros.datasets.message_codec import xyz_xyzw
from purse_ros.estimate import Estimate, is_informative
from purse_ros.geometry import Bounds, Camera, PoseCut, Purse
from purse_ros.geometry.poses import Pose, checked_poses


class MalformedPose(ValueError):
    pass


def read_poses(poses: Sequence[PoseMessage | Transform]) -> Pose:
    """Rotations (N,3,3) and translations (N,3)."""
    return read_flat_poses([xyz_xyzw(pose) for pose in poses])


def read_vectors(vectors: Sequence[Vector3]) -> np.ndarray:
    return np.array([(vector.x, vector.y, vector.z) for vector in vectors]).reshape(-1, 3)


def read_flat_poses(numbers: ArrayLike) -> Pose:
    rows = np.reshape(numbers, (-1, 7))
    poses = Pose.from_xyz_xyzw(rows)
    for index in np.flatnonzero(~poses.is_known):
        raise MalformedPose(
            f"pose {index} is {rows[index].tolist()}; it needs a finite position and a unit quaternion."
        )
    return poses


def read_samples(message: msg.Purse) -> Pose:
    return read_flat_poses(message.samples)


def read_purse(message: msg.Purse) -> Purse:
    """The set itself, which gives the verdicts that the node's services give."""
    if message.status == msg.Purse.FAILED:
        raise ValueError(f"{message.object_name} has no set, as {message.guarantee.reason}")
    return message_codec.read_purse(message)


def size_text(message: msg.Purse) -> str:
    if message.status == msg.Purse.FAILED:
        return "has no set"
    angle, distance = message.bounds.rotation, message.bounds.center_translation
    return (
        f"within {np.degrees(angle):.0f} deg, {distance * 1000:.0f} mm"
        if is_informative(angle, distance)
        else "too wide to use"
    )


def pose_message(pose: Pose | None) -> PoseMessage:
    """No pose becomes NaN, which cannot be taken for the identity."""
    return _pose_of([np.nan] * 7 if pose is None else Pose(*pose).as_xyz_xyzw().tolist())


def _each_pose(poses: Sequence[Pose | None], many: Pose) -> tuple[list[PoseMessage], array]:
    """A message for each, and `many` flat. One conversion takes as long for one rotation as for a hundred."""
    known = [pose for pose in poses if pose is not None]
    rows = Pose.stack([*known, many]).as_xyz_xyzw()
    each = iter(rows[: len(known)].tolist())
    messages = [pose_message(None) if pose is None else _pose_of(next(each)) for pose in poses]
    return messages, floats(rows[len(known) :])


def pose_messages(poses: Pose) -> list[PoseMessage]:
    return [_pose_of(row) for row in Pose(*poses).as_xyz_xyzw().tolist()]


def point_messages(places: np.ndarray) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in places.tolist()]


def flat_poses(rotations: np.ndarray, translations: np.ndarray) -> array:
    """(N,3,3) and (N,3) as x y z qx qy qz qw for each. A malformed pose is a ValueError."""
    return floats(checked_poses(rotations, translations).as_xyz_xyzw())


def guarantee_message(guarantee: Guarantee) -> msg.Guarantee:
    lower_limit = guarantee.coverage_lower_limit
    return msg.Guarantee(
        in_force=guarantee.in_force,
        reason=guarantee.void_reason,
        epsilon=float(guarantee.epsilon),
        delta=float(guarantee.delta or 0),
        coverage=float(np.nan if guarantee.coverage is None else guarantee.coverage),
        coverage_lower_limit=float(np.nan if lower_limit is None else lower_limit),
        calibration_frames=guarantee.frames,
        used_depth=guarantee.used_depth,
        depth_fault=guarantee.depth_fault,
    )


def purse_message(estimate: Estimate) -> msg.Purse:
    purse, cut = estimate.purse, estimate.purse.cut or PoseCut(np.eye(3), np.zeros(3), np.inf, np.inf)
    bounds = estimate.bounds
    witnesses = (bounds.rotation_witness, bounds.translation_witness) if bounds else (None, None)
    poses = [estimate.pose, cut.pose, *witnesses]
    (pose, cut_pose, *farthest), samples = _each_pose(poses, estimate.samples)
    return msg.Purse(
        object_name=estimate.name,
        id=estimate.id,
        status=msg.Purse.OK if estimate.pose else msg.Purse.EMPTY if estimate.empty else msg.Purse.NO_SAMPLE,
        guarantee=guarantee_message(estimate.guarantee),
        confidence=float(estimate.confidence),
        unresolved=estimate.unresolved,
        hidden_share=float(estimate.hidden_share),
        estimate=pose,
        bounds=_bounds_message(bounds, len(purse.symmetries) > 1, farthest),
        samples=samples,
        views=estimate.views,
        next_view=Vector3() if estimate.next_view is None else _vector(estimate.next_view),
        symmetries=floats(purse.symmetries),
        camera_matrix=purse.camera_matrix.flatten(),
        keypoints=floats(purse.points),
        centers=floats(purse.centers),
        shapes=floats(purse.shapes),
        cut_pose=cut_pose,
        cut_angle=float(cut.angle),
        cut_distance=float(cut.distance),
        cut_across=float(cut.across),
        center=_point(purse.center),
        hull=floats(estimate.model.hull),
    )


def failure_message(name: str, reason: str) -> msg.Purse:
    return msg.Purse(
        object_name=name,
        status=msg.Purse.FAILED,
        guarantee=msg.Guarantee(reason=reason, coverage=np.nan, coverage_lower_limit=np.nan),
        confidence=np.nan,
        hidden_share=np.nan,
        estimate=pose_message(None),
        bounds=_bounds_message(None, False, [pose_message(None), pose_message(None)]),
    )


def image_message(pixels: np.ndarray, header: Header) -> Image:
    """Of (H,W,3) uint8 RGB, or of (H,W) uint16 millimetres."""
    height, width = pixels.shape[:2]
    return Image(
        header=header,
        height=height,
        width=width,
        encoding="rgb8" if pixels.ndim == 3 else "16UC1",
        step=pixels.nbytes // height,
        data=array("B", pixels.tobytes()),
    )


def camera_message(camera: Camera, header: Header) -> CameraInfo:
    return CameraInfo(
        header=header,
        height=camera.height,
        width=camera.width,
        distortion_model=camera.distortion_model,
        d=floats(camera.distortion),
        k=camera.matrix.flatten(),
        r=camera.rectification.flatten(),
        p=camera.projection.flatten(),
    )


def floats(values: ArrayLike) -> array:
    return array("d", np.asarray(values, float).tobytes())


def _bounds_message(bounds: Bounds | None, modulo_symmetry: bool, witnesses: list[PoseMessage]) -> msg.Bounds:
    low, high = (bounds.box_min, bounds.box_max) if bounds else (np.full(3, -np.inf), np.full(3, np.inf))
    return msg.Bounds(
        rotation=float(bounds.rotation if bounds else np.inf),
        translation=float(bounds.translation if bounds else np.inf),
        center_translation=float(bounds.center_translation if bounds else np.inf),
        modulo_symmetry=modulo_symmetry,
        rotation_attained=float(bounds.rotation_attained if bounds else 0),
        translation_attained=float(bounds.translation_attained if bounds else 0),
        rotation_witness=witnesses[0],
        translation_witness=witnesses[1],
        box_min=_point(low),
        box_max=_point(high),
    )


def _point(place: np.ndarray) -> Point:
    return point_messages(place[None])[0]


def _vector(direction: np.ndarray) -> Vector3:
    x, y, z = direction.tolist()
    return Vector3(x=x, y=y, z=z)


def _pose_of(row: list[float]) -> PoseMessage:
    x, y, z, qx, qy, qz, qw = row
    return PoseMessage(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw))
