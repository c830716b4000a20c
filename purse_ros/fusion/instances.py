"""Which of a frame's instances is which of the earlier frames'."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment

from purse_ros.geometry import Pose, angle_between, nearest_rotation
from purse_ros.geometry.symmetry import copies
from purse_ros.objects.model import ObjectModel

# A hidden instance is forgotten once it has been missing for this many frames, and for this many seconds.
_KEPT_FRAMES, _KEPT_SECONDS = 30, 5.0
_GATE = 0.5  # how far an instance may be from where it was expected, as a share of its diameter
# Distances along the line of sight count this much, since colour is that much less sure of them.
_ALONG_SIGHT = 0.4
_TURN_ARM = 0.5  # An instance's rotation says as much as points this share of its diameter out would.
_LARGEST_TURN = np.radians(50)  # of a camera without a pose, from one frame to the next
_MOST_PROPOSALS = 128  # of motions. Among many identical parts, the first few detections' are enough.
_OWN_FIT = 0.5  # A pair always fits the motion that it proposed, so that counts this much less.


class Detection(Protocol):
    """A `Prediction`, or an `Estimate`."""

    @property
    def model(self) -> ObjectModel: ...

    @property
    def pose(self) -> Pose | None: ...


@dataclass
class _Track:
    model: ObjectModel
    pose: Pose  # in the latest camera's frame
    stamp: float | None  # when it was last seen
    missed: int = 0  # frames since


class _Pairs(NamedTuple):
    """Each of T tracks against each of F detections."""

    before: np.ndarray  # (T,3) the tracks' centres
    after: np.ndarray  # (F,3) the detections'
    diameters: np.ndarray  # (F,)
    same: np.ndarray  # (T,F): are they of one object?

    @classmethod
    def of(cls, tracks: list[_Track], found: list[_Track]) -> "_Pairs":
        before, after = (
            np.reshape([each.pose.apply(each.model.center) for each in own], (-1, 3))
            for own in (tracks, found)
        )
        old, new = (np.array([each.model.name for each in own], str) for own in (tracks, found))
        return cls(before, after, np.array([each.model.diameter for each in found]), old[:, None] == new)

    def costs(self, motions: Pose) -> np.ndarray:
        """(M,T,F): how far each detection is from each track after each motion. It is under 1 within the gate."""
        expected, ranges = motions.apply(self.before), np.linalg.norm(self.after, axis=1)
        along = expected @ (self.after.T / ranges)
        across = np.maximum(np.square(expected).sum(axis=-1, keepdims=True) - along**2, 0)
        gaps = np.sqrt(across + (_ALONG_SIGHT * (along - ranges)) ** 2)
        return np.where(self.same, np.minimum(gaps / (_GATE * self.diameters), 1), 1)


class Tracker:
    """Gives each instance an id, from 1 up, that lasts while it is seen or briefly hidden. No id is used twice."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self.reset()

    def reset(self) -> None:
        self._tracks: dict[int, _Track] = {}
        self._camera: Pose | None = None

    def __contains__(self, instance: object) -> bool:
        return instance in self._tracks

    def __call__(
        self, detections: Sequence[Detection], camera: Pose | None = None, stamp: float | None = None
    ) -> list[int]:
        """An id for each detection, or zero for one with no pose.

        `camera` is the camera's pose in a fixed frame. Without it, the instances themselves show how it moved.
        """
        seen = {
            number: _Track(each.model, each.pose, stamp)
            for number, each in enumerate(detections)
            if each.pose
        }
        self._tracks = {key: each for key, each in self._tracks.items() if not _is_lost(each, stamp)}
        tracks, found = list(self._tracks.values()), list(seen.values())
        pairs = _Pairs.of(tracks, found)
        known = camera and self._camera and camera.inverse() @ self._camera
        motion = known or _likely_motion(tracks, found, pairs)
        self._camera = camera or (self._camera and self._camera @ motion.inverse())

        ids, numbers, keys = [0] * len(detections), list(seen), list(self._tracks)
        for row, column in _matching(pairs.costs(motion.at(None))[0], pairs.same, tracks):
            ids[numbers[column]] = keys[row]
        for track in tracks:
            track.pose, track.missed = motion @ track.pose, track.missed + 1
        for number, track in seen.items():
            ids[number] = ids[number] or next(self._ids)
            self._tracks[ids[number]] = track
        return ids


def _is_lost(track: _Track, now: float | None) -> bool:
    is_long_ago = now is None or track.stamp is None or now - track.stamp > _KEPT_SECONDS
    return track.missed >= _KEPT_FRAMES and is_long_ago


def _matching(costs: np.ndarray, same: np.ndarray, tracks: list[_Track]) -> list[tuple[int, int]]:
    """The closest matching. An object's only instance keeps its id however far it moved since the last frame."""
    missed = np.array([each.missed for each in tracks])[:, None]
    is_only = same & (same.sum(axis=0) == 1) & (same.sum(axis=1, keepdims=True) == 1) & (missed == 0)
    # Of two tracks in one place, the one that was just seen goes on.
    costs = np.where(costs < 1, (costs + 0.15 * (missed > 0)) / 1.15, np.where(is_only, 0.999, 1))
    return [pair for pair in zip(*linear_sum_assignment(costs), strict=True) if costs[pair] < 1]


def _likely_motion(tracks: list[_Track], found: list[_Track], pairs: _Pairs) -> Pose:
    """Pairs of a track and a detection each propose a motion of the scene. The one that fits the most pairs wins."""
    proposals = _proposals(tracks, found, pairs.same)
    if not proposals.size:
        return Pose.identity()
    motions = _refitted(pairs, Pose.stack([Pose.identity(), proposals]))
    fits = (1 - pairs.costs(motions).min(axis=1) ** 2).sum(axis=1)
    fits[1:] -= _OWN_FIT
    # Parts in a tray fit as well one place along, so a shift of the scene counts against a proposal.
    middle, size = pairs.before.mean(axis=0), pairs.diameters[0]
    return motions.at((fits - np.linalg.norm(motions.apply(middle) - middle, axis=1) / size).argmax())


def _proposals(tracks: list[_Track], found: list[_Track], same: np.ndarray) -> Pose:
    """The motions that take a track to a detection, or to the symmetric copy of it that is turned most like it."""
    earlier, proposals, count = Pose.stack(each.pose for each in tracks), list[Pose](), 0
    for column, each in enumerate(found):
        before, after = earlier.at(same[:, column]), copies(each.pose, each.model.symmetry.transforms)
        turns = angle_between(before.rotation[:, None], after.rotation)
        is_near = turns.min(axis=1) < _LARGEST_TURN
        proposals.append(after.at(turns.argmin(axis=1)[is_near]) @ before.at(is_near).inverse())
        if (count := count + proposals[-1].size) >= _MOST_PROPOSALS:
            break
    return Pose.stack(proposals)


def _refitted(pairs: _Pairs, motions: Pose) -> Pose:
    """Kabsch's fit to all the pairs that each motion brings together. Its own turn settles what they leave open."""
    costs = pairs.costs(motions)
    weights, after = 1 - costs.min(axis=1) ** 2, pairs.after
    # A motion that brings no pair together stays as it is.
    unmoved = motions.inverse().apply(after)
    before = np.where(weights[..., None] > 0, pairs.before[costs.argmin(axis=1)], unmoved)
    shares = (weights + 1e-9) / (weights + 1e-9).sum(axis=1, keepdims=True)
    start, end = np.einsum("mf,mfi->mi", shares, before), shares @ after
    moments = np.einsum("mf,mfi,mfj->mij", weights, after - end[:, None], before - start[:, None])
    turns = nearest_rotation(moments + (_TURN_ARM * pairs.diameters[0]) ** 2 * motions.rotation)
    return Pose(turns, end - np.einsum("mij,mj->mi", turns, start))
