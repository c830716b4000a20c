"""A set of poses that is a cut alone. No camera defines it, so it can be given in any frame."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from purse_ros.geometry.answers import Answer, Bounds, Reach
from purse_ros.geometry.cut import PoseCut
from purse_ros.geometry.poses import Array, Pose, checked, checked_pose, checked_poses
from purse_ros.geometry.purse import Purse
from purse_ros.geometry.symmetry import copies

_MARKS = 0.01 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])  # keypoints about a centre


class PoseBall(Purse):
    """The poses within the cut's angle of its rotation, that put `center` within its distance of its place.

    It answers all that a `Purse` does. The solver sees it through a virtual camera that stands back along the
    frame's z axis, whose keypoint sets are so large that they cut nothing.
    """

    def __init__(self, center: ArrayLike, cut: PoseCut, symmetries: ArrayLike | None = None) -> None:
        if not (cut.distance < math.inf and cut.across == math.inf):
            raise ValueError("a set with no keypoints needs a cut with a finite distance, and none across")
        center, self._cut = checked("center", center, 3), cut
        self._camera = cut.pose.apply(center) - (0, 0, 4 * (cut.distance + float(np.linalg.norm(_MARKS[0]))))
        seen = replace(cut, translation=cut.translation - self._camera)
        discs = np.zeros((len(_MARKS), 2)), np.tile(np.eye(2), (len(_MARKS), 1, 1))
        super().__init__(center + _MARKS, *discs, np.eye(3), symmetries, seen)

    @property
    def cut(self) -> PoseCut:
        return self._cut

    @property
    def points(self) -> Array:
        return np.zeros((0, 3))

    @property
    def centers(self) -> Array:
        return np.zeros((0, 2))

    @property
    def shapes(self) -> Array:
        return np.zeros((0, 2, 2))

    def margins(self, rotations: ArrayLike, translations: ArrayLike) -> Array:
        poses = copies(checked_poses(rotations, translations), self.symmetries)
        return 1 - np.max(self._cut.ratios(poses, self.center), axis=0).min(axis=-1)

    def sample_p3p(self, trials: int, rng: np.random.Generator) -> Pose:
        raise ValueError("a set with no keypoints has no P3P samples. Use `sample`.")

    def sample(self, count: int, rng: np.random.Generator) -> Pose:
        return super().sample(count, rng).shifted(self._camera)

    def bounds(self, rotation: ArrayLike, translation: ArrayLike, *args: Any, **options: Any) -> Bounds:
        found = super().bounds(*self._seen(rotation, translation), *args, **options)
        return replace(
            found,
            rotation_witness=self._placed(found.rotation_witness),
            translation_witness=self._placed(found.translation_witness),
            box_min=found.box_min + self._camera,
            box_max=found.box_max + self._camera,
        )

    def within(self, rotation: ArrayLike, translation: ArrayLike, *args: Any, **options: Any) -> Answer:
        answer = super().within(*self._seen(rotation, translation), *args, **options)
        return Answer(answer.verdict, self._placed(answer.witness))

    def reach(self, points: ArrayLike, directions: ArrayLike, *args: Any, **options: Any) -> Reach:
        found = super().reach(points, directions, *args, **options)
        start, witnesses = np.asarray(directions) @ self._camera, tuple(map(self._placed, found.witnesses))
        return Reach(found.upper + start, found.attained + start, witnesses, found.empty)

    def clear_of(
        self, points: ArrayLike, normals: ArrayLike, offsets: ArrayLike, *args: Any, **options: Any
    ) -> Answer:
        normals = checked("normals", normals, None, 3)
        seen = checked("offsets", offsets, len(normals)) - normals @ self._camera
        answer = super().clear_of(points, normals, seen, *args, **options)
        return Answer(answer.verdict, self._placed(answer.witness))

    def _seen(self, rotation: ArrayLike, translation: ArrayLike) -> Pose:
        return checked_pose(rotation, translation).shifted(-self._camera)

    def _placed(self, pose: Pose | None) -> Pose | None:
        return pose and pose.shifted(self._camera)
