"""The pose uncertainty set, and all that can be asked of it."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from purse_ros.geometry.answers import Answer, ApproximateSize, Bounds, Reach
from purse_ros.geometry.base_set import BaseSet
from purse_ros.geometry.cut import PoseCut
from purse_ros.geometry.poses import Array, Pose, checked, checked_pose, checked_poses
from purse_ros.geometry.symmetry import checked_symmetries, copies, errors_modulo
from purse_ros.geometry.tolerance import Tolerance

# Methods import their kernels when first called, so a planner that only tests poses never loads Numba.
if TYPE_CHECKING:
    from purse_ros.geometry.solver.body import Body

WORK_LIMIT = 20_000
"""The default number of cells of rotations that one query may solve. A cell takes a few microseconds."""

_PROJECTIONS_AT_ONCE = 1 << 16
_OBJECT_AXES = np.eye(3)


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

    @property
    def center(self) -> Array:
        """The object's centre in its own frame: the mean of the keypoints."""
        return self._base.centroid

    def contains(self, rotations: ArrayLike, translations: ArrayLike) -> NDArray[np.bool_]:
        """Which of the poses (N, 3, 3), (N, 3) are members. A malformed pose is a ValueError."""
        return self.margins(rotations, translations) >= 0

    def margins(self, rotations: ArrayLike, translations: ArrayLike) -> Array:
        """One minus each pose's worst ratio, under its best symmetry: (N,), at least 0 exactly for members.

        The ratios are each keypoint's Mahalanobis distance, and the angle and the two distances over the cut's.
        A pose that puts a keypoint behind the camera has margin -inf.
        """
        poses = checked_poses(rotations, translations)
        margins = np.empty(poses.size)
        step = max(1, _PROJECTIONS_AT_ONCE // (len(self.points) * len(self.symmetries)))
        for start in range(0, poses.size, step):
            part = slice(start, start + step)
            ratios = self._base.ratios(*copies(poses.at(part), self.symmetries))
            margins[part] = 1 - ratios.min(axis=-1)
        return margins

    def sample_p3p(self, trials: int, rng: np.random.Generator) -> Pose:
        """The talk's sampler: the base set's members among the P3P solutions of `trials` random triples.

        They are not uniform, and seldom come near the set's far ends.
        """
        from purse_ros.geometry.solver.p3p import sample_p3p

        return sample_p3p(self._base, _checked_count("trials", trials), np.random.default_rng(rng))

    def sample(self, count: int, rng: np.random.Generator) -> Pose:
        """`count` members spread uniformly over the base set, or none if none is found.

        Uniform means Haar measure on rotations times volume on translations. An unbounded set is sampled
        out to the depth at which the object would span one pixel. Draws are exact and independent, except
        on sets too thin for that to be affordable, where a Markov chain makes up the number.
        """
        from purse_ros.geometry.solver.sampling import sample_uniformly

        return sample_uniformly(
            self._body, _checked_count("count", count), np.random.default_rng(rng), WORK_LIMIT
        )

    def approximate_size(self, rotation: ArrayLike, translation: ArrayLike, samples: Pose) -> ApproximateSize:
        """How far `samples` (rotations, translations) lie from a pose, modulo symmetry.

        This understates the set. Use `bounds` for a size that holds.
        """
        poses = checked_poses(*samples)
        if not poses.size:
            raise ValueError("zero samples have no size; check that the set has samples first")
        angles, distances = errors_modulo(poses, checked_pose(rotation, translation), self.symmetries)
        return ApproximateSize(float(angles.max()), float(distances.max()))

    def bounds(
        self,
        rotation: ArrayLike,
        translation: ArrayLike,
        tolerance: float = 0.05,
        work_limit: int = WORK_LIMIT,
    ) -> Bounds:
        """The certified worst-case errors of a pose over the whole set, modulo symmetry.

        The search ends when each radius is within the share `tolerance` of an attained value, or after
        about `work_limit` cells of rotations. Cut short, the radii are looser but still hold.
        """
        from purse_ros.geometry.solver.radii import certified_bounds

        pose, work = checked_pose(rotation, translation), _checked_count("work_limit", work_limit)
        return certified_bounds(self._body, self.symmetries, pose, _checked_tolerance(tolerance), work)

    def within(
        self,
        rotation: ArrayLike,
        translation: ArrayLike,
        max_angle: float,
        max_distance: float,
        work_limit: int = WORK_LIMIT,
        *,
        point: ArrayLike = (0.0, 0.0, 0.0),
        max_offsets: ArrayLike = (math.inf,) * 3,
        axes: ArrayLike = _OBJECT_AXES,
    ) -> Answer:
        """Whether every member has a symmetric copy within all limits of a pose. A limit may be infinite.

        `max_distance` and `max_offsets` limit how far the object's `point` moves: in all, and along each axis of the
        grasp's frame. `axes` is the rotation from that frame into the object's.

        FAILS comes with a member whose copies are all outside. A set with no known member is UNDECIDED.
        """
        from purse_ros.geometry.solver.radii import decide_within

        pose, work = checked_pose(rotation, translation), _checked_count("work_limit", work_limit)
        limits = Tolerance.of(max_angle, max_distance, point, max_offsets, axes)
        return decide_within(self._body, self.symmetries, pose, limits, work)

    def reach(
        self, points: ArrayLike, directions: ArrayLike, tolerance: float = 1e-3, work_limit: int = WORK_LIMIT
    ) -> Reach:
        """The most of d · (R x + t) over members and object `points` (M, 3), for `directions` (D, 3).

        The search ends when each bound is within `tolerance` metres of an attained value, or when the
        directions have shared out `work_limit` cells. A direction's length scales its values.
        """
        from purse_ros.geometry.solver.clearance import certified_reach

        vectors, work = (
            _checked_directions("directions", directions),
            _checked_count("work_limit", work_limit),
        )
        return certified_reach(
            self._body, self.symmetries, _checked_points(points), vectors, _checked_tolerance(tolerance), work
        )

    def clear_of(
        self, points: ArrayLike, normals: ArrayLike, offsets: ArrayLike, work_limit: int = WORK_LIMIT
    ) -> Answer:
        """Whether the object stays out of the obstacle {x: normals[i] · x <= offsets[i] for all i}.

        HOLDS means that no member brings any part of the convex hull of `points` (M, 3) into the obstacle.
        FAILS comes with a member that puts one of the points in it. A set with no known member is UNDECIDED.
        """
        from purse_ros.geometry.solver.clearance import decide_clearance

        vectors, work = _checked_directions("normals", normals), _checked_count("work_limit", work_limit)
        if len(vectors) == 0:
            raise ValueError("an obstacle needs at least one normal")
        obstacle = vectors, checked("offsets", offsets, len(vectors))
        return decide_clearance(self._body, self.symmetries, _checked_points(points), obstacle, work)

    @cached_property
    def _body(self) -> "Body":
        from purse_ros.geometry.solver.body import Body

        return Body(self._base)


def _checked_points(points: ArrayLike) -> Array:
    array = checked("points", points, None, 3)
    if len(array) == 0:
        raise ValueError("points must hold at least one point of the object")
    return array


def _checked_directions(name: str, directions: ArrayLike) -> Array:
    array = checked(name, directions, None, 3)
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(array, axis=1)
    if not ((lengths > 1e-100) & (lengths < 1e100)).all():
        raise ValueError(f"{name} must not hold a zero vector, or one too long to normalise")
    return array


def _checked_tolerance(tolerance: float) -> float:
    if not 0 < float(tolerance) < math.inf:
        raise ValueError(f"tolerance must be positive and finite, not {tolerance}")
    return float(tolerance)


def _checked_count(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or value < 0:
        raise ValueError(f"{name} must be a whole number that is not negative, not {value!r}")
    return int(value)


def warm_up() -> None:
    """Compile every kernel, or load it from disk, so that the first frame does not wait for that."""
    points = 0.1 * np.vstack([np.eye(3), np.zeros(3)])
    centers = points[:, :2] / (1 + points[:, 2:])
    purse = Purse(points, centers, np.tile(1e-4 * np.eye(2), (4, 1, 1)), np.eye(3))
    purse.sample(1, np.random.default_rng(0))
    purse.bounds(np.eye(3), (0, 0, 1), tolerance=0.002)  # so tight that it takes every step
    purse.reach(points, np.eye(3))
