"""A ROS 1 or ROS 2 bag as a stream of labelled frames. It needs no ROS."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.datasets.bags.depth import DepthStream
from purse_ros.datasets.bags.given_poses import given_poses
from purse_ros.datasets.bags.index import POSES, BagIndex
from purse_ros.datasets.bags.replay_metadata import with_metadata
from purse_ros.datasets.bags.storage import Storage
from purse_ros.datasets.bags.truth import TruePoses, TruthFinder, follow, resolve, usable_stamps
from purse_ros.datasets.frame import Frame, FrameLocation, Label
from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.datasets.options import DatasetOptions
from purse_ros.frames import NO_PICTURE, decode_image
from purse_ros.geometry import Pose


class Bag:
    """With `need_labels`, frames that have no truth are left out, and counted in `left_out`.

    With `fixed_frame`, no truth is read, and `scene_poses` follows that TF frame or topic, if one is named.
    """

    def __init__(
        self, path: Path, options: DatasetOptions, need_labels: bool = True, fixed_frame: str | None = None
    ) -> None:
        self._storage = storage = Storage(path)
        self.path, self.remarks, self.left_out = storage.path, storage.remarks, Counter[str]()
        self._truths: dict[int, TruePoses] = {}
        self._camera_poses: Pose | None = None
        with self._named_in_errors():
            if fixed_frame is None:
                finder = TruthFinder(storage, options)
                self.index = index = BagIndex(storage, options, finder.topics, True)
                self._truths = finder.find(index)
                self._camera_poses = self._follow_camera(options)
                wanted = set(self._truths).intersection(options.objects.values() or self._truths)
                if need_labels and not (wanted or index.metadata):
                    raise ValueError(
                        f"it has no truth for {', '.join(options.objects) or 'any object'}: {finder.offers(index)}. "
                        "Name one with --truth OBJECT=SOURCE, or make labels with `purse label`."
                    )
            else:
                self.index = index = BagIndex(storage, options, storage.topics_of(*POSES), bool(fixed_frame))
                if fixed_frame:
                    self.scene_poses = follow(storage, index, resolve(storage, fixed_frame), options.max_gap)
            self._depth = DepthStream(storage, index, options) if options.depth else None
            self._given = (
                given_poses(storage, index, options.poses, options.max_gap) if options.poses else None
            )
            if self._depth:
                self.remarks.append(
                    f"{self._depth.is_paired.sum()} frames have depth, from {self._depth.topic}."
                )
            if options.span:
                self.remarks.append("Only seconds {:g} to {:g} of it were read.".format(*options.span))
            self.bop_ids = sorted(self._truths)
            self.origins = [{"obj_id": key, **truth.origin} for key, truth in self._truths.items()]
            self.simulated = options.simulated or any(
                json.loads(metadata).get("simulated") for metadata in index.metadata.values()
            )
            # Time is told by the recorder's clock where the stamps cannot tell it.
            self._clock = index.stamps if (np.diff(index.stamps, prepend=0) > 0).all() else index.times
            self.positions = self._usable(options) if need_labels else list(range(len(index.stamps)))

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Frame]:
        return self._read(self.positions)

    def frames(self, positions: Iterable[int]) -> Iterator[Frame]:
        """Some frames, by their `location.position`, without reading the rest."""
        return self._read(sorted(positions))

    def frames_if(self, is_wanted: Callable[[Frame], bool]) -> Iterator[Frame]:
        """Only those that are wanted are read. `is_wanted` gets each without its images, when its turn has come."""
        return self._read(each for each in self.positions if is_wanted(self._frame(each, NO_PICTURE)))

    def has_given(self, position: int) -> bool:
        """False where another estimator's poses are wanted, and it did not answer this frame."""
        return self._given is None or position in self._given

    def answered(self) -> Iterator[tuple[Frame, Any]]:
        """Each frame with the `PurseArray` that the node published for it."""
        messages = self._storage.messages([self.index.answers], self.index.window)
        wanted, early = set(self.index.stamps[self.positions].tolist()), {}
        for frame in self:
            stamp = self.index.stamps[frame.location.position]
            while stamp not in early:
                body = next(messages).body
                if (answered := nanoseconds(body.header.stamp)) in wanted:
                    early[answered] = body
            yield frame, early.pop(stamp)

    def _follow_camera(self, options: DatasetOptions) -> Pose | None:
        """Its pose at each frame. Unless a fixed frame is named, a bag may do without."""
        named, index = options.fixed_frame.lstrip("/"), self.index
        if (fixed := named or index.tree.root(index.frame_id)) == index.frame_id and not named:
            return None
        try:
            return follow(self._storage, index, fixed, options.max_gap).inverse()
        except ValueError:
            if named:
                raise
            return None

    def _usable(self, options: DatasetOptions) -> list[int]:
        index, positions = self.index, []
        stamped = usable_stamps(index, options.max_gap) if index.answers else None
        seen = set[int]()
        for position, stamp in enumerate(index.stamps.tolist()):
            frame, is_odd = self._frame(position, NO_PICTURE), not stamp or stamp in seen
            seen.add(stamp)
            if stamped is not None and not (stamped[position] and stamp in index.answered):
                self.left_out["have no answer from the node"] += 1
            elif not self.has_given(position):
                self.left_out["have no message from the source of the poses"] += 1
            elif any(map(frame.knows, options.objects.values() or self.bop_ids)):
                positions.append(position)
            else:
                self.left_out[
                    "have a zero or repeated stamp" if is_odd else "have no truth close in time"
                ] += 1
        if unmatched := len(index.answered - seen):
            self.remarks.append(f"{unmatched} of the node's answers are for images that were not recorded.")
        if not positions:
            causes = ", and ".join(f"{count} {cause}" for cause, count in self.left_out.items())
            raise ValueError(
                f"none of its frames can be used: {causes}. "
                "If it has no true poses, give --truth or run `purse label`. "
                "Otherwise check that all"
                f" its topics are stamped by one clock, "
                f"or raise --max-gap from {options.max_gap:g} s."
            )
        return positions

    def _read(self, positions: Iterable[int]) -> Iterator[Frame]:
        index, due = self.index, 0
        depth_of = self._depth.reader() if self._depth else None
        messages = self._storage.messages([index.topic], index.window, lambda: due)
        for position in positions:
            due, stamp = int(index.times[position]), index.stamps[position]
            own = (
                body for _, time, body in messages if (time, nanoseconds(body.header.stamp)) == (due, stamp)
            )
            if (body := next(own, None)) is None:
                raise ValueError(f"{self.path} changed while it was read. Stop the recorder first.")
            with self._named_in_errors(f", frame {index.numbers[position]}"):
                frame = self._frame(position, decode_image(body) if index.has_images else NO_PICTURE)
                if index.has_images:
                    frame.camera.check_size(frame.rgb)
                frame = replace(frame, depth=depth_of(position) if depth_of else None)
            yield frame

    def _frame(self, position: int, rgb: np.ndarray) -> Frame:
        index = self.index
        found = {
            key: poses for key, each in self._truths.items() if (poses := each.poses[position]) is not None
        }
        listed = [key for key in found if self._truths[key].listed]
        metadata = index.metadata.get(index.stamps[position])
        if index.metadata and not metadata:  # The labels' error went with it.
            found = {key: poses for key, poses in found.items() if key not in listed}
        labels = tuple(
            Label(key, matrix, error=self._truths[key].error)
            for key in found
            for matrix in found[key].as_matrix()
        )
        location = FrameLocation(
            str(self.path), position, 0, int(index.numbers[position]), int(self._clock[position])
        )
        frame = Frame(rgb, index.camera(position), labels, frozenset(found), location)
        if self._camera_poses and (pose := self._camera_poses.at(position)).is_known:
            frame = replace(frame, camera_pose=pose.as_matrix())
        if self._given is not None:
            frame = replace(frame, given=self._given.get(position, {}))
        return (
            with_metadata(frame, metadata, listed, self._truths.keys() - found.keys()) if metadata else frame
        )

    @contextmanager
    def _named_in_errors(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if str(error).startswith(str(self.path)):
                raise
            raise ValueError(f"{self.path}{where}: {error}") from error
