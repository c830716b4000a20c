"""The poses that put three points on three rays, and the talk's sampler built on them.

The three distance equations in the unknown depths give two homogeneous conics. One conic of their pencil
is a pair of lines, and each line meets the others in at most two solutions (Finsterwalder's method, as
surveyed by Haralick et al., IJCV 1994).
"""

import math

import numpy as np

from purse_ros.geometry.base_set import BaseSet
from purse_ros.geometry.poses import Array, Pose
from purse_ros.geometry.solver.algebra import (
    ZERO,
    Matrix,
    Vector,
    cofactors,
    combination,
    cross,
    dot,
    inner,
    matrix_at,
    matrix_plus,
    norm,
    outer,
    plus,
    put_matrix,
    put_vector,
    scaled,
    times,
    unit,
)
from purse_ros.geometry.solver.jit import kernel, subroutine

_TRIALS_AT_ONCE = 4096


def solve_p3p(points: Array, rays: Array) -> Pose:
    """All solutions of N problems, each three object points (N, 3, 3) and their rays (N, 3, 3)."""
    rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
    poses = np.empty((4 * len(points), 12))
    count = _solve_all(np.concatenate([points, rays], axis=1).reshape(-1, 18), poses)
    return Pose(poses[:count, :9].reshape(-1, 3, 3), poses[:count, 9:])


def sample_p3p(base: BaseSet, trials: int, rng: np.random.Generator) -> Pose:
    """Pick three keypoints, draw a pixel in each one's set, solve P3P and keep the members."""
    factors = np.linalg.cholesky(base.shapes)
    kept = []
    for done in range(0, trials, _TRIALS_AT_ONCE):
        size = min(_TRIALS_AT_ONCE, trials - done)
        chosen = rng.random((size, len(base.points))).argpartition(2, axis=1)[:, :3]
        disc = np.sqrt(rng.random((size, 3))) * np.exp(2j * np.pi * rng.random((size, 3)))
        offsets = factors[chosen] @ np.stack([disc.real, disc.imag], axis=-1)[..., None]
        rays = base.rays(base.centers[chosen] + offsets[..., 0])
        poses = solve_p3p(base.points[chosen], rays)
        kept.append(poses.at(base.ratios(*poses) <= 1))
    return Pose.stack(kept)


def likely_rotation(base: BaseSet) -> Array:
    """A rotation that is likely to be near the set's middle: the best fit to a few triples of centres."""
    count = len(base.points)
    chosen = (np.arange(min(count, 8))[:, None] + np.arange(3) * (count // 3)) % count
    rotations, translations = solve_p3p(base.points[chosen], base.rays(base.centers[chosen]))
    return rotations[base.ratios(rotations, translations).argmin()] if len(rotations) else np.eye(3)


@subroutine
def _cubic_root(a: float, b: float, c: float) -> float:
    """A real root of x³ + a x² + b x + c: the one farthest from the others."""
    p, q = (a * a - 3 * b) / 9, (2 * a * a * a - 9 * a * b + 27 * c) / 54
    if q * q < p * p * p:
        size = 2 * math.sqrt(p) * math.cos(math.acos(min(1.0, abs(q) / p**1.5)) / 3)
    else:
        size = (abs(q) + math.sqrt(q * q - p * p * p)) ** (1 / 3)
        size += p / size if size > 0 else 0.0
    x = -math.copysign(size, q) - a / 3
    slope = (3 * x + 2 * a) * x + b
    return x - (((x + a) * x + b) * x + c) / slope if slope != 0 else x


@subroutine
def _longest(rows: Matrix) -> Vector:
    best = rows[0] if dot(rows[0], rows[0]) > dot(rows[1], rows[1]) else rows[1]
    return best if dot(best, best) > dot(rows[2], rows[2]) else rows[2]


@subroutine
def _null_directions(conic: Matrix, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The two directions in the span of a and b on which the conic vanishes; NaN if they are not real."""
    aa, ab, bb = dot(a, times(conic, a)), dot(a, times(conic, b)), dot(b, times(conic, b))
    discriminant = ab * ab - aa * bb
    root = -ab - math.copysign(math.sqrt(discriminant), ab) if discriminant >= 0 else math.nan
    return plus(scaled(root, a), aa, b), plus(scaled(bb, a), root, b)


@subroutine
def _depth_directions(cosines: Vector, sides: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """The depths up to scale. Entry i of each argument belongs to the pair that leaves out point i."""
    (c0, c1, c2), (s0, s1, s2) = cosines, sides
    first = (s0, -s0 * c2, 0.0), (-s0 * c2, s0 - s2, s2 * c0), (0.0, s2 * c0, -s2)
    second = (s0, 0.0, -s0 * c1), (0.0, -s1, s1 * c0), (-s0 * c1, s1 * c0, s0 - s1)
    if abs(inner(first, cofactors(first))) > abs(inner(second, cofactors(second))):
        first, second = second, first
    lead = inner(second, cofactors(second)) / 3
    mix = 0.0
    if lead != 0:
        minors = cofactors(first)
        mix = _cubic_root(
            inner(first, cofactors(second)) / lead,
            inner(second, minors) / lead,
            inner(first, minors) / 3 / lead,
        )
    lines = matrix_plus(first, mix, second)
    crossing = unit(_longest(cofactors(lines)))
    across = unit(_longest(lines))
    one, other = _null_directions(lines, across, cross(crossing, across))
    conic = second if abs(mix) < 1 else first
    return _null_directions(conic, crossing, unit(one)) + _null_directions(conic, crossing, unit(other))


@subroutine
def _squared_sides(corners: Matrix) -> Vector:
    a, b, c = corners
    return norm(plus(b, -1.0, c)) ** 2, norm(plus(a, -1.0, c)) ** 2, norm(plus(a, -1.0, b)) ** 2


@subroutine
def _along(rays: Matrix, depths: Vector) -> Matrix:
    return scaled(depths[0], rays[0]), scaled(depths[1], rays[1]), scaled(depths[2], rays[2])


@subroutine
def _newton_step(depths: Vector, rays: Matrix, cosines: Vector, sides: Vector) -> Vector:
    (x, y, z), (c0, c1, c2) = depths, cosines
    jacobian = (0.0, y - c0 * z, z - c0 * y), (x - c1 * z, 0.0, z - c1 * x), (x - c2 * y, y - c2 * x, 0.0)
    minors = cofactors(jacobian)
    determinant = dot(jacobian[0], minors[0])
    residual = plus(_squared_sides(_along(rays, depths)), -1.0, sides)
    return plus(depths, -0.5 / determinant, combination(residual, minors)) if determinant != 0 else depths


@subroutine
def _frame(corners: Matrix) -> Matrix:
    """Orthonormal axes attached to a triangle."""
    first = unit(plus(corners[1], -1.0, corners[0]))
    second = unit(cross(cross(first, plus(corners[2], -1.0, corners[0])), first))
    return first, second, cross(first, second)


@kernel
def _solve_all(problems: Array, poses: Array) -> int:
    count = 0
    for problem in range(len(problems)):
        points, rays = matrix_at(problems, problem, 0), matrix_at(problems, problem, 9)
        cosines = dot(rays[1], rays[2]), dot(rays[0], rays[2]), dot(rays[0], rays[1])
        sides = _squared_sides(points)
        for direction in _depth_directions(cosines, unit(sides)):
            size = math.sqrt(norm(sides) / norm(_squared_sides(_along(rays, direction))))
            depths = scaled(math.copysign(size, direction[0]), direction)
            for _ in range(2):
                depths = _newton_step(depths, rays, cosines, sides)
            seen = _along(rays, depths)
            camera_axes, object_axes = _frame(seen), _frame(points)
            rotation = ZERO, ZERO, ZERO
            for axis in range(3):
                rotation = matrix_plus(rotation, 1.0, outer(camera_axes[axis], object_axes[axis]))
            # Complex solutions and collinear points arrive here as NaN, and fail both tests.
            solved = norm(plus(_squared_sides(seen), -1.0, sides)) < 1e-6 * norm(sides)
            if solved and min(depths) > 0 and abs(inner(rotation, rotation) - 3) < 1e-12:
                put_matrix(poses, count, 0, rotation)
                put_vector(poses, count, 9, plus(seen[0], -1.0, times(rotation, points[0])))
                count += 1
    return count
