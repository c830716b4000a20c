"""Everything that is published for a frame. A standard message is built only while someone subscribes."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray, PoseWithCovariance, PoseWithCovarianceStamped, Vector3
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from purse_ros.estimate import Estimate
from purse_ros.geometry import Camera
from purse_ros.msg import Purse, PurseArray
from purse_ros.objects.model import ObjectModel
from purse_ros.ros.collision_objects import CollisionObjects
from purse_ros.ros.drawing import markers, overlay
from purse_ros.ros.messages import image_message, pose_message, pose_messages
from purse_ros.ros.topics import advertise, ros_name
from purse_ros.ros.transforms import Transforms

HAS_VISION_MSGS = find_spec("vision_msgs") is not None
if HAS_VISION_MSGS:
    from vision_msgs import msg as vision


class Outputs:
    def __init__(
        self,
        node: Node,
        models: Sequence[ObjectModel],
        transforms: Transforms | None,
        fixed_frame: str,
        collision_objects: CollisionObjects | None,
    ) -> None:
        self._models, self._transforms = models, transforms
        self._fixed_frame, self._collision_objects = fixed_frame, collision_objects
        self._purses = advertise(node, PurseArray, "~/purses", warns=True)
        self._markers = advertise(node, MarkerArray, "~/markers")
        self._overlay = advertise(node, Image, "~/overlay", 1)
        self._detections = (
            advertise(node, vision.Detection3DArray, "~/detections") if HAS_VISION_MSGS else None
        )
        topics = [f"~/objects/{ros_name(model)}" for model in models]
        self._samples = [advertise(node, PoseArray, f"{topic}/samples") for topic in topics]
        self._poses = [advertise(node, PoseWithCovarianceStamped, f"{topic}/pose") for topic in topics]

    def publish(
        self, header: Header, purses: list[Purse], estimates: list[Estimate], rgb: np.ndarray, camera: Camera
    ) -> None:
        self._purses.publish(PurseArray(header=header, purses=purses))
        posed = sorted((each for each in estimates if each.is_informative), key=lambda each: -each.confidence)
        frames = {f"{ros_name(each.model)}_{each.id}": each.pose for each in posed if each.pose}
        for model, samples, pose in zip(self._models, self._samples, self._poses, strict=True):
            own = [each for each in posed if each.name == model.name]
            _offer(samples, partial(_samples, header, own))
            if own and own[0].pose:
                frames[ros_name(model)] = own[0].pose
                _offer(pose, partial(_stamped, header, own[0]))
        if self._transforms:
            self._transforms.broadcast(header, frames)
        _offer(self._detections, lambda: _detections(header, posed))
        _offer(
            self._overlay if rgb.size else None,
            lambda: image_message(overlay(camera.undistort(rgb), estimates), header),
        )

    def publish_shapes(self, header: Header, estimates: list[Estimate], fused: list[Estimate]) -> None:
        """Collision objects and markers, which come last since envelopes take time.

        With a fixed frame they are of the fused sets. Where the camera has no pose, the markers show the frame's own.
        """
        own, fixed = (header, estimates), (Header(stamp=header.stamp, frame_id=self._fixed_frame), fused)
        if self._collision_objects:
            self._collision_objects.update(*fixed if self._fixed_frame else own)
        _offer(self._markers, partial(markers, *fixed if fused else own))


def _offer(publisher: Publisher | None, build: Callable[[], Any]) -> None:
    if publisher and publisher.get_subscription_count():
        publisher.publish(build())


def _samples(header: Header, estimates: list[Estimate]) -> PoseArray:
    return PoseArray(
        header=header, poses=[pose for each in estimates for pose in pose_messages(each.samples)]
    )


def _stamped(header: Header, estimate: Estimate) -> PoseWithCovarianceStamped:
    return PoseWithCovarianceStamped(header=header, pose=_with_covariance(estimate))


def _with_covariance(estimate: Estimate) -> PoseWithCovariance:
    return PoseWithCovariance(pose=pose_message(estimate.pose), covariance=estimate.covariance.flatten())


def _detections(header: Header, estimates: list[Estimate]) -> Any:
    array = vision.Detection3DArray(header=header)
    for estimate in estimates:
        assert estimate.pose
        pose, hull = estimate.pose, estimate.model.hull
        middle, (x, y, z) = (hull.min(axis=0) + hull.max(axis=0)) / 2, np.ptp(hull, axis=0).tolist()
        box = vision.BoundingBox3D(
            center=pose_message(pose._replace(translation=pose.apply(middle))), size=Vector3(x=x, y=y, z=z)
        )
        hypothesis = vision.ObjectHypothesis(class_id=estimate.name, score=float(estimate.confidence))
        result = vision.ObjectHypothesisWithPose(hypothesis=hypothesis, pose=_with_covariance(estimate))
        array.detections.append(
            vision.Detection3D(header=header, results=[result], bbox=box, id=str(estimate.id))
        )
    return array
