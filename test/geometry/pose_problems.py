"""Seeded pose sets of every awkward kind, for tests and benchmarks."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.geometry import PoseCut, Purse

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
CAMERA = np.array([[572.4, 0, 325.3], [0, 573.6, 242.0], [0, 0, 1]])
KINDS = (
    "ordinary",
    "planar",
    "near-collinear",
    "sub-pixel",
    "uneven",
    "huge",
    "sliver",
    "empty",
    "unbounded",
    "cut",
    "symmetric",
)


@dataclass(frozen=True)
class Problem:
    purse: Purse
    truth: tuple
    """A member, except in the kinds "sliver" and "empty", where it is only near the keypoint sets."""
    estimate: tuple


def turn(rotation_vector):
    return Rotation.from_rotvec(rotation_vector).as_matrix()


def project(points, rotation, translation):
    pixels = (points @ rotation.T + translation) @ CAMERA.T
    return pixels[:, :2] / pixels[:, 2:]


def discs(points, rotation, translation, radius, **options):
    """A set of equal discs, centred on the keypoints as a pose shows them."""
    shapes = np.tile(radius**2 * np.eye(2), (len(points), 1, 1))
    return Purse(points, project(points, rotation, translation), shapes, CAMERA, **options)


def ellipses(pixels, radii, offset, rng):
    """Centres and shapes of randomly turned ellipses, with `pixels` at Mahalanobis distances `offset`."""
    angles, bearings = rng.uniform(0, 2 * np.pi, (2, len(pixels)))
    factors = turn(np.outer(angles, (0, 0, 1)))[:, :2, :2] * radii[:, None, :]
    white = np.column_stack([np.cos(bearings), np.sin(bearings)]) * np.reshape(offset, (-1, 1))
    return pixels + (factors @ white[..., None])[..., 0], factors @ factors.swapaxes(1, 2)


def spins(order, axis=(0, 0, 1), through=(0, 0, 0), error=0.0, rng=None):
    """The turns by multiples of 2π / order about a line, each but the identity off by about `error`."""
    vectors = np.outer(np.arange(order) * 2 * np.pi / order, axis) / np.linalg.norm(axis)
    if error:
        vectors[1:] += error * rng.normal(size=(order - 1, 3))
    symmetries = np.tile(np.eye(4), (order, 1, 1))
    symmetries[:, :3, :3] = turn(vectors)
    symmetries[:, :3, 3] = through - symmetries[:, :3, :3] @ through
    return symmetries


def make_problem(kind, seed):
    """4 to 64 keypoints. In a third of the problems the object's origin is up to 100 sizes away from them."""
    rng = np.random.default_rng([KINDS.index(kind), seed])

    def between(low, high, shape=None):
        return np.exp(rng.uniform(np.log(low), np.log(high), shape))

    count, size = int(between(4, 65)), between(0.02, 0.5)
    flattening = {"planar": (1, 1, 0), "near-collinear": (1, *between(1e-4, 3e-2, 2))}.get(kind, 1)
    points = size * rng.uniform(-1, 1, (count, 3)) * flattening @ turn(rng.normal(size=3))
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    middle = size * between(3, 25) * np.array([*rng.uniform(-0.5, 0.5, 2), 1])
    pixels = project(points, rotation, middle)
    extent = np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).max()

    scale = {"sub-pixel": between(0.005, 0.5), "huge": extent * rng.uniform(0.4, 0.9)}
    radii = scale.get(kind, extent * between(0.02, 0.25)) * between(0.6, 1.6, (count, 2))
    offset = 0.9 * rng.random(count) ** 2
    if kind == "uneven":
        radii *= between(0.05, 5, (count, 2))
        radii[rng.integers(count)] *= 100
    elif kind == "unbounded":
        radii, offset = extent * between(2, 20, (count, 2)), 0.4 * offset
    elif kind == "sliver":
        offset = rng.uniform(0.97, 1.03, count)
    elif kind == "empty":
        offset = rng.uniform(1, 5, count)
    centers, shapes = ellipses(pixels, radii * (2 if kind == "cut" else 1), offset, rng)

    shift = size * between(1, 100) * rng.normal(size=3) / 2 if rng.random() < 1 / 3 else np.zeros(3)
    error = min(0.1, np.median(radii) / extent) / 3
    guess = turn(error * rng.normal(size=3)) @ rotation, middle * (1 + error * rng.normal())
    estimate = guess[0], guess[1] - guess[0] @ shift
    cut = symmetries = None
    if kind == "cut" or (kind in ("symmetric", "unbounded") and rng.random() < 0.3):
        angle = Rotation.from_matrix(guess[0].T @ rotation).magnitude()
        distance = np.linalg.norm((guess[0] - rotation) @ points.mean(axis=0) + guess[1] - middle)
        true_place, place = (each[0] @ points.mean(axis=0) + each[1] for each in ((rotation, middle), guess))
        across = np.linalg.norm(np.cross(true_place, place)) / np.linalg.norm(place)
        limits = np.array([angle, distance, across]) * between(1.05, 10, 3)
        cut = PoseCut(*estimate, *np.where(rng.random(3) < 0.2, np.inf, limits))
    if kind == "symmetric":
        order, inexact = rng.choice([2, 2, 3, 4, 6, 36]), rng.choice([0, 0.003])
        symmetries = spins(order, rng.normal(size=3), shift, inexact, rng)
        copy = symmetries[rng.integers(order) * rng.integers(2)]
        estimate = estimate[0] @ copy[:3, :3], estimate[0] @ copy[:3, 3] + estimate[1]
    purse = Purse(points + shift, centers, shapes, CAMERA, symmetries, cut)
    return Problem(purse, (rotation, middle - rotation @ shift), estimate)


def duck():
    """Heng Yang's real PURSE, and the record that holds his pose and his worst-case errors."""
    record = json.loads((DATA / "purses" / "duck.json").read_text())
    shapes = np.square(record["radii"])[:, None, None] * np.eye(2)
    return Purse(record["points"], record["centers"], shapes, record["camera_matrix"]), record
