"""A convex polytope that holds the object under every pose in a set. `docs/bounds.md` derives it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection

from purse_ros.geometry.cut import PoseCut
from purse_ros.geometry.poses import Array, Pose, checked
from purse_ros.geometry.purse import Purse
from purse_ros.geometry.symmetry import orbit_of

_MOST_FACES = 48  # of the object's hull, that each give the envelope a face
_SAME_FACE = math.cos(math.radians(1))
_ROUNDING = 1e-6  # metres by which each face moves outwards

# From a cube's centre to its faces, edges and corners.
_AROUND = np.array([each for each in product((-1, 0, 1), repeat=3) if any(each)], float)
_AROUND /= np.linalg.norm(_AROUND, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Envelope:
    """A closed, convex triangle mesh in the set's frame."""

    vertices: Array  # (V,3)
    faces: Array  # (F,3) indices, anticlockwise as seen from outside

    @property
    def volume(self) -> float:
        return float(np.linalg.det((self.vertices - self.vertices[0])[self.faces]).sum() / 6)


def certified_envelope(purse: Purse, hull: Array, member: Pose) -> Envelope | None:
    """Around the convex polytope with corners `hull` (H,3), under every pose in the set. None if that is unbounded.

    Each face lies at a certified reach. `member` only chooses their directions.
    """
    hull, cut = checked("hull", hull, None, 3), purse.cut
    # The faces are the hull's own, and some around the line of sight, along which a set is longest.
    sight = cut.line_of_sight(purse.center) if cut else member.apply(purse.center)
    normals = np.vstack([_face_normals(hull.tobytes()) @ member.rotation.T, _AROUND @ _axes_along(sight)])
    if cut and max(cut.angle, cut.distance) < math.inf:
        # The cut alone has its reaches in closed form. The keypoint sets could only shorten them.
        points = orbit_of(purse.symmetries).points(hull).reshape(-1, 3)
        reaches = _reach_of_center(cut, purse.center, normals)
        reaches += _reach_by_turning(points - purse.center, normals @ cut.rotation, cut.angle)
    else:
        reaches = purse.reach(hull, normals).upper
    if not np.isfinite(reaches).all():
        return None
    return _behind_planes(normals, reaches + _ROUNDING, member.apply(hull.mean(axis=0)))


def _reach_of_center(cut: PoseCut, center: Array, directions: Array) -> Array:
    """The most of direction · place, over the places in both the cut's ball and its cylinder."""
    sight = cut.line_of_sight(center)
    along, across = abs(directions @ sight), np.linalg.norm(np.cross(directions, sight), axis=1)
    sideways = np.minimum(cut.across, cut.distance * np.minimum(across, 1))
    forwards = np.sqrt(cut.distance**2 - sideways**2)
    return directions @ cut.pose.apply(center) + across * sideways + along * forwards


def _reach_by_turning(arms: Array, directions: Array, angle: float) -> Array:
    """The most of direction · (R arm), over `arms` (M,3) and the rotations R of up to `angle`.

    An arm turns straight towards the direction, until it points that way or the angle is spent.
    """
    cosine, sine = math.cos(min(angle, math.pi)), math.sin(min(angle, math.pi))
    lengths, along = np.linalg.norm(arms, axis=1), directions @ arms.T
    across = np.sqrt(np.maximum(lengths**2 - along**2, 0))
    return np.where(along >= cosine * lengths, lengths, cosine * along + sine * across).max(axis=1)


def _behind_planes(normals: Array, offsets: Array, inside: Array) -> Envelope:
    """The polytope {x: normals @ x <= offsets}, given a point well inside it."""
    planes = np.column_stack([normals, normals @ inside - offsets])
    corners = HalfspaceIntersection(planes, np.zeros(3)).intersections
    surface = ConvexHull(corners)
    faces = surface.simplices
    faces = np.where(np.linalg.det(corners[faces])[:, None] < 0, faces[:, ::-1], faces)
    return Envelope(corners[surface.vertices] + inside, np.searchsorted(surface.vertices, faces))


def _axes_along(direction: Array) -> Array:
    """Orthonormal rows, of which one is along the direction."""
    return np.linalg.svd(direction[None])[2]


@lru_cache(maxsize=64)
def _face_normals(hull: bytes) -> Array:
    """Of the hull's largest faces. They are kept, since an object's hull is the same in every frame."""
    surface = ConvexHull(np.frombuffer(hull).reshape(-1, 3))
    a, b, c = surface.points[surface.simplices].swapaxes(0, 1)
    left = surface.equations[np.linalg.norm(np.cross(b - a, c - a), axis=1).argsort()[::-1], :3]
    normals: list[Array] = []
    while len(left) and len(normals) < _MOST_FACES:
        normals.append(left[0])
        left = left[left @ left[0] < _SAME_FACE]
    return np.array(normals)
