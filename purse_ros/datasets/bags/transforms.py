"""Recorded poses over time, and the tree that they form. As in tf2, positions go straight and rotations by slerp."""

from array import array
from collections import defaultdict

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from purse_ros.datasets.bags.storage import listing
from purse_ros.geometry import Pose

SAME_TIME = 1000  # nanoseconds; a stamp that went through a float is this far off
_SAME_POSE = 1e-3


def check_forward(stamps: np.ndarray, slack: float, what: str) -> None:
    """After a clock is set back, one stamp names two moments. Messages that only overtook each other may pass."""
    steps = (np.maximum.accumulate(stamps) - stamps) / 1e9
    if (steps > slack).any():
        first = (steps > slack).argmax()
        raise ValueError(
            f"the stamps of {what} go back by {steps[first]:.3g} s at its message {first + 1}, so a clock was reset "
            "or there are two publishers. Read one side of that with --span."
        )


class Track:
    """One frame's poses in its parent, at 64 bytes a sample."""

    def __init__(self, name: str, static: bool) -> None:
        self._name, self._static, self._stamps, self._rows = name, static, array("q"), array("d")

    def add(self, stamp: int, row: tuple[float, ...]) -> None:
        self._stamps.append(stamp)
        self._rows.extend(row)

    def at(self, times: np.ndarray, max_gap: float) -> Pose:
        """A pose for each time: a sample with that stamp, or one between two valid ones within `max_gap`, or NaN."""
        stamps, rows = np.asarray(self._stamps), np.reshape(self._rows, (-1, 7))
        if not Pose.from_xyz_xyzw(rows).is_known.any():
            raise ValueError(
                f"{self._name} never has a finite position with a unit quaternion. Check its source."
            )
        if self._static:
            poses = Pose.from_xyz_xyzw(rows)
            if not abs(poses.as_matrix() - poses.at(0).as_matrix()).max() <= 1e-6:
                raise ValueError(f"{self._name} is static, yet it changes. Record with one value of it.")
            return poses.at(np.zeros(len(times), int))
        if not (stamped := stamps > 0).any():
            raise ValueError(f"all the stamps of {self._name} are zero. Have its publisher set header.stamp.")
        check_forward(stamps[stamped], max_gap, self._name)
        stamps, firsts, groups = np.unique(stamps[stamped], return_index=True, return_inverse=True)
        disputed = groups[abs(rows[stamped] - rows[stamped][firsts][groups]).max(axis=1) > _SAME_POSE]
        rows = rows[stamped][firsts]
        rows[disputed] = np.nan  # Two poses under one stamp: neither is trusted.

        sound = Pose.from_xyz_xyzw(rows).is_known
        after = np.searchsorted(stamps, times - SAME_TIME).clip(max=len(stamps) - 1)
        before, exact = (after - 1).clip(min=0), abs(stamps[after] - times) <= SAME_TIME
        gaps = np.array([times - stamps[before], stamps[after] - times]) / 1e9
        between = ~exact & sound[before] & sound[after] & ((gaps > 0) & (gaps <= max_gap)).all(axis=0)
        found = np.where(exact[:, None], rows[after], np.nan)
        if between.any():
            knots, wanted = (stamps[sound] - stamps[0]) / 1e9, (times[between] - stamps[0]) / 1e9
            found[between, :3] = make_interp_spline(knots, rows[sound, :3], k=1)(wanted)
            found[between, 3:] = Slerp(knots, Rotation.from_quat(rows[sound, 3:]))(wanted).as_quat()
        return Pose.from_xyz_xyzw(found)


class TransformTree:
    """A pose topic is one more frame, named after the topic. Frames lose their first slash, and topics keep it."""

    def __init__(self) -> None:
        self._parents: dict[str, dict[tuple[str, str], Track]] = defaultdict(dict)

    @property
    def frames(self) -> set[str]:
        names = {*self._parents, *(parent for links in self._parents.values() for parent, _ in links)}
        return {name for name in names if not name.startswith("/")}

    def add(self, topic: str, parent: str, child: str, stamp: int, row: tuple[float, ...]) -> None:
        links, key = self._parents[child], (parent.lstrip("/"), topic)
        if key not in links:
            name = topic if child.startswith("/") else f"{key[0]} → {child} on {topic}"
            links[key] = Track(name, topic.endswith("tf_static"))
        links[key].add(stamp, row)

    def root(self, frame: str) -> str:
        return self._ancestors(frame)[0][-1]

    def poses(self, frame: str, camera: str, times: np.ndarray, max_gap: float) -> Pose:
        """A pose for each time, from `frame` into `camera`; NaN where a link has no sample close enough."""
        (ups, up_tracks), (downs, down_tracks) = self._ancestors(frame), self._ancestors(camera)
        if (shared := next((name for name in ups if name in downs), None)) is None:
            for top in (ups[-1], downs[-1]):
                if len(links := self._parents.get(top, {})) > 1:
                    parents = listing(f"{parent} on {topic}" for parent, topic in links)
                    raise ValueError(
                        f"{top} has several parents: {parents}. Choose a --span in which it has one."
                    )
            chains = [" ← ".join(name or "an empty frame_id" for name in names) for names in (ups, downs)]
            raise ValueError(
                f"the TF chain is broken: nothing joins {chains[0]} to the camera's {chains[1]}. "
                "Record /tf and /tf_static from the start, or name the optical frame with --camera-frame."
            )
        poses = Pose.stack([Pose.identity()]).at(np.zeros(len(times), int))
        for track in up_tracks[: ups.index(shared)]:
            poses = track.at(times, max_gap) @ poses
        for track in reversed(down_tracks[: downs.index(shared)]):
            poses = track.at(times, max_gap).inverse() @ poses
        return poses

    def _ancestors(self, frame: str) -> tuple[list[str], list[Track]]:
        """Upwards, for as long as there is exactly one parent."""
        names, tracks = [frame], list[Track]()
        while len(links := self._parents.get(names[-1], {})) == 1:
            (((parent, _), track),) = links.items()
            if parent in names or not parent:
                return [*names, ""] if not parent and frame.startswith("/") else names, tracks
            names.append(parent)
            tracks.append(track)
        return names, tracks
