"""Frames and camera poses in, sets in the fixed frame out. `docs/fusion.md` derives their promise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from purse_ros.conformal.scores import RADIUS
from purse_ros.estimate import Estimate
from purse_ros.fusion.group_calibration import GroupCalibration
from purse_ros.fusion.instances import Tracker
from purse_ros.fusion.promise import MOST_VIEWS, FusedPromise
from purse_ros.fusion.scene import Scene
from purse_ros.fusion.selection import LEAST_ELEVATION
from purse_ros.fusion.views import USUAL_CAMERA, CameraError
from purse_ros.geometry import Camera, Pose
from purse_ros.geometry.poses import checked, checked_pose
from purse_ros.perception.prediction import Prediction

if TYPE_CHECKING:
    from purse_ros.estimator import Estimator

MAX_VIEW_AGE = 60.0


class Fusion:
    """Fuses up to `views` distinct views of each still instance.

    `camera_error` is the most that a camera pose can be off, in radians and metres. Where frames have stamps, a view is
    forgotten after `max_view_age` seconds. No direction under `least_elevation` is proposed for the next view.
    """

    def __init__(
        self,
        estimator: "Estimator",
        views: int = 3,
        camera_error: tuple[float, float] = USUAL_CAMERA,
        max_view_age: float = MAX_VIEW_AGE,
        least_elevation: float = LEAST_ELEVATION,
        tracker: Tracker | None = None,
    ) -> None:
        if not (isinstance(views, int | np.integer) and 1 <= views <= MOST_VIEWS):
            raise ValueError(f"views is {views!r}. It must be a whole number from 1 to {MOST_VIEWS}.")
        if not max_view_age > 0:
            raise ValueError(f"max_view_age is {max_view_age}. It must be a positive number of seconds.")
        if not abs(least_elevation) <= math.pi / 2:
            raise ValueError(f"least_elevation is {least_elevation}. Give radians from -π/2 to π/2.")
        self.estimator, self.tracker, self._least_elevation = estimator, tracker or Tracker(), least_elevation
        rule, calibration = estimator.rule, estimator.calibration
        groups = GroupCalibration.load(estimator.folder, calibration)
        promises = {
            (model.name, score): FusedPromise.of(
                model.name, replace(rule, score=score), views, calibration, estimator.colour, groups
            )
            for model in estimator.bundle.objects
            for score in {rule.score, *[RADIUS] * estimator.bundle.is_external}
        }
        self._scene = Scene(
            lambda each: promises[each.model.name, each.score_for(rule.score)],
            CameraError.checked(camera_error),
            max_view_age,
        )

    def __call__(
        self,
        rgb: np.ndarray | None,
        camera: Camera,
        camera_pose: ArrayLike,
        depth: np.ndarray | None = None,
        poses: Mapping[str, Any] | None = None,
        stamp: float | None = None,
    ) -> list[Estimate]:
        """A set in the fixed frame for each instance in this frame.

        `camera_pose` (4,4) takes the camera's optical frame into the fixed one, and `stamp` is in seconds. The rest
        is as for an `Estimator`.
        """
        pose = _checked_camera_pose(camera_pose)
        predictions = list(self.estimator.pipeline(self.estimator.observe(rgb, camera, depth, poses)))
        return self.fuse(predictions, self.tracker(predictions, pose, stamp), camera, pose, stamp)

    def fuse(
        self,
        predictions: Sequence[Prediction],
        ids: Sequence[int],
        camera: Camera,
        camera_pose: Pose,
        stamp: float | None = None,
        growth: Mapping[str, float] | None = None,
    ) -> list[Estimate]:
        """The same, from a frame's predictions and the ids that `tracker` gave them."""
        self._scene.keep_only(self.tracker)
        reason, estimates = self.estimator.void_reason(camera), []
        for prediction, instance in zip(predictions, ids, strict=True):
            fused = self._scene.add(prediction, instance, camera_pose, stamp, growth)
            fused = replace(fused, guarantee=fused.guarantee.voided(reason))
            estimates.append(fused.estimate(self.estimator.samples, self._least_elevation))
        return estimates

    def forget(self) -> None:
        """Drop every view, as after the robot has touched a part or its base has moved. The ids stay."""
        self._scene.keep_only(())


def _checked_camera_pose(matrix: ArrayLike) -> Pose:
    rows = checked("camera_pose", matrix, 4, 4)
    if not np.allclose(rows[3], (0, 0, 0, 1)):
        raise ValueError("the last row of camera_pose must be (0, 0, 0, 1). Is it transposed?")
    try:
        return checked_pose(*Pose.from_matrix(rows))
    except ValueError as error:
        raise ValueError(f"camera_pose's {error}") from error
