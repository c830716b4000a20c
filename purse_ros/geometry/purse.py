"""The pose uncertainty set, and all that can be asked of it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from purse_ros.geometry.answers import ApproximateSize
from purse_ros.geometry.base_set import BaseSet
from purse_ros.geometry.cut import PoseCut
from purse_ros.geometry.poses import Array, Pose, checked_pose, checked_poses
from purse_ros.geometry.symmetry import checked_symmetries, copies, errors_modulo

# Methods import their kernels when first called, so a planner that only tests poses never loads Numba.

_PROJECTIONS_AT_ONCE = 1 << 16


class Purse:
    """The poses that project every keypoint into its set, in front of the camera and inside the cut.

    `points` (K, 3) are the keypoints in the object's frame, in metres. Set k holds the pixels y with
    (y - centers[k])ᵀ inv(shapes[k]) (y - centers[k]) <= 1, for the ideal pinhole `camera_matrix`.

    The poses that pass those tests are the base set. With `symmetries` (S, 4, 4), identity first, (R, t) is
    a member when (R S_R, R S_t + t) is in the base set for some listed S.

    A Purse never changes, and may be queried from several threads at once.
    """

    def __init__(
        self,
        points: ArrayLike,
        centers: ArrayLike,
        shapes: ArrayLike,
        camera_matrix: ArrayLike,
        symmetries: ArrayLike | None = None,
        cut: PoseCut | None = None,
    ) -> None:
        self._base = BaseSet.from_ellipses(points, centers, shapes, camera_matrix, cut)
        self._symmetries = checked_symmetries(symmetries)

    @property
    def points(self) -> Array:
        return self._base.points

    @property
    def centers(self) -> Array:
        return self._base.centers

    @property
    def shapes(self) -> Array:
        return self._base.shapes

    @property
    def camera_matrix(self) -> Array:
        return self._base.camera_matrix

    @property
    def symmetries(self) -> Array:
        """(S, 4, 4). The identity alone for an object with no symmetry."""
        return self._symmetries

    @property
    def cut(self) -> PoseCut | None:
        return self._base.cut

    def contains(self, rotations: ArrayLike, translations: ArrayLike) -> NDArray[np.bool_]:
        """Which of the poses (N, 3, 3), (N, 3) are members. A malformed pose is a ValueError."""
        return self.margins(rotations, translations) >= 0

    def margins(self, rotations: ArrayLike, translations: ArrayLike) -> Array:
        """One minus each pose's worst ratio, under its best symmetry: (N,), at least 0 exactly for members.

        The ratios are each keypoint's Mahalanobis distance, and the angle and the distance over the cut's.
        A pose that puts a keypoint behind the camera has margin -inf.
        """
        matrices, vectors = checked_poses(rotations, translations)
        margins = np.empty(len(matrices))
        step = max(1, _PROJECTIONS_AT_ONCE // (len(self.points) * len(self.symmetries)))
        for start in range(0, len(matrices), step):
            part = slice(start, start + step)
            ratios = self._base.ratios(*copies(matrices[part], vectors[part], self.symmetries))
            margins[part] = 1 - ratios.min(axis=-1)
        return margins

    def sample_p3p(self, trials: int, rng: np.random.Generator) -> Pose:
        """The talk's sampler: the base set's members among the P3P solutions of `trials` random triples.

        They are not uniform, and seldom come near the set's far ends.
        """
        from purse_ros.geometry.p3p import sample_p3p

        return sample_p3p(self._base, _checked_count("trials", trials), rng)

    def sample(self, count: int, rng: np.random.Generator) -> Pose:
        """`count` members of the base set, or none if none is found."""
        rotations, translations = self.sample_p3p(max(2000, 40 * _checked_count("count", count)), rng)
        chosen = np.resize(np.arange(len(rotations)), count if len(rotations) else 0)
        return rotations[chosen], translations[chosen]

    def approximate_size(self, rotation: ArrayLike, translation: ArrayLike, samples: Pose) -> ApproximateSize:
        """How far `samples` (rotations, translations) lie from a pose, modulo symmetry.

        This understates the set. Use `bounds` for a size that holds.
        """
        poses = checked_poses(*samples)
        if len(poses[0]) == 0:
            raise ValueError("zero samples have no size; check that the set has samples first")
        angles, distances = errors_modulo(poses, checked_pose(rotation, translation), self.symmetries)
        return ApproximateSize(float(angles.max()), float(distances.max()))


def _checked_count(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or value < 0:
        raise ValueError(f"{name} must be a whole number that is not negative, not {value!r}")
    return int(value)


def warm_up() -> None:
    """Compile every kernel, or load it from disk, so that the first frame does not wait for that."""
    points = 0.1 * np.vstack([np.eye(3), np.zeros(3)])
    centers = points[:, :2] / (1 + points[:, 2:])
    purse = Purse(points, centers, np.tile(1e-4 * np.eye(2), (4, 1, 1)), np.eye(3))
    purse.sample_p3p(1, np.random.default_rng(0))
