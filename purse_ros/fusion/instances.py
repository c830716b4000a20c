"""Which of a frame's instances is which of the earlier frames'."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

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
        motion = camera.inverse() @ self._camera if camera and self._camera else _likely_motion(tracks, found)
        self._camera = camera or (self._camera and self._camera @ motion.inverse())

        ids, numbers, keys = [0] * len(detections), list(seen), list(self._tracks)
        for row, column in _pairs(_costs(tracks, found, motion.at(None))[0], tracks, found):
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


def _costs(tracks: list[_Track], found: list[_Track], motions: Pose) -> np.ndarray:
    """(M,T,F): how far each detection is from each track after each motion. It is under 1 within the gate."""
    expected, places = motions.apply(_centers(tracks)), _centers(found)
    gaps, sights = expected[:, :, None] - places, places / np.linalg.norm(places, axis=1, keepdims=True)
    gaps -= (1 - _ALONG_SIGHT) * (gaps * sights).sum(axis=-1, keepdims=True) * sights
    costs = np.linalg.norm(gaps, axis=-1) / [_GATE * each.model.diameter for each in found]
    return np.where(_same_object(tracks, found), np.minimum(costs, 1), 1)


def _pairs(costs: np.ndarray, tracks: list[_Track], found: list[_Track]) -> list[tuple[int, int]]:
    """The closest matching. An object's only instance keeps its id however far it moved since the last frame."""
    same, missed = _same_object(tracks, found), np.array([each.missed for each in tracks])[:, None]
    is_only = same & (same.sum(axis=0) == 1) & (same.sum(axis=1, keepdims=True) == 1) & (missed == 0)
    # Of two tracks in one place, the one that was just seen goes on.
    costs = np.where(costs < 1, (costs + 0.15 * (missed > 0)) / 1.15, np.where(is_only, 0.999, 1))
    return [pair for pair in zip(*linear_sum_assignment(costs), strict=True) if costs[pair] < 1]


def _likely_motion(tracks: list[_Track], found: list[_Track]) -> Pose:
    """Each pair of a track and a detection proposes a motion of the scene. The one that fits the most pairs wins."""
    proposals = [Pose.identity()]
    for row, column in np.argwhere(_same_object(tracks, found)):
        track, poses = tracks[row], copies(found[column].pose, found[column].model.symmetry.transforms)
        turns = angle_between(track.pose.rotation, poses.rotation)
        if turns.min() < _LARGEST_TURN:
            proposals.append(poses.at(turns.argmin()) @ track.pose.inverse())
    if len(proposals) == 1:
        return proposals[0]
    motions = _refitted(tracks, found, Pose.stack(proposals))
    fits = (1 - _costs(tracks, found, motions).min(axis=1) ** 2).sum(axis=1)
    fits[1:] -= 0.5  # A pair always fits its own proposal.
    # Parts in a tray fit as well one place along, so a shift of the scene counts against a proposal.
    middle, size = _centers(tracks).mean(axis=0), found[0].model.diameter
    return motions.at((fits - np.linalg.norm(motions.apply(middle) - middle, axis=1) / size).argmax())


def _refitted(tracks: list[_Track], found: list[_Track], motions: Pose) -> Pose:
    """Kabsch's fit to all the pairs that each motion brings together. Its own turn settles what they leave open."""
    costs = _costs(tracks, found, motions)
    weights, after = 1 - costs.min(axis=1) ** 2, _centers(found)
    # A motion that brings no pair together stays as it is.
    unmoved = motions.inverse().apply(after)
    before = np.where(weights[..., None] > 0, _centers(tracks)[costs.argmin(axis=1)], unmoved)
    shares = (weights + 1e-9) / (weights + 1e-9).sum(axis=1, keepdims=True)
    start, end = np.einsum("mf,mfi->mi", shares, before), shares @ after
    moments = np.einsum("mf,mfi,mfj->mij", weights, after - end[:, None], before - start[:, None])
    turns = nearest_rotation(moments + (_TURN_ARM * found[0].model.diameter) ** 2 * motions.rotation)
    return Pose(turns, end - np.einsum("mij,mj->mi", turns, start))


def _centers(tracks: list[_Track]) -> np.ndarray:
    return np.reshape([each.pose.apply(each.model.center) for each in tracks], (-1, 3))


def _same_object(tracks: list[_Track], found: list[_Track]) -> np.ndarray:
    pairs = [track.model.name == each.model.name for track in tracks for each in found]
    return np.array(pairs, bool).reshape(len(tracks), len(found))
