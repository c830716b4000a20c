"""A ROS 1 or ROS 2 bag as a stream of labelled frames. It needs no ROS."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.datasets.choices import Choices
from purse_ros.datasets.frame import Frame, Label, Place
from purse_ros.datasets.notes import with_note
from purse_ros.datasets.storage import Storage, nanoseconds
from purse_ros.datasets.survey import POSES, Survey
from purse_ros.datasets.truth import Truth, TruthFinder, follow, resolve, usable_stamps
from purse_ros.frames import decode_image

_NO_PICTURE = np.zeros((0, 0, 3), np.uint8)


class Bag:
    """With `need_labels`, frames that have no truth are left out, and counted in `left_out`.

    With `fixed_frame`, no truth is read, and `scene_poses` (N,4,4) follows that TF frame or topic, if one is named.
    """

    def __init__(
        self, path: Path, choices: Choices, need_labels: bool = True, fixed_frame: str | None = None
    ) -> None:
        self._storage = storage = Storage(path)
        self.path, self.remarks, self.left_out = storage.path, storage.remarks, Counter[str]()
        self._truths: dict[int, Truth] = {}
        with self._named_in_errors():
            if fixed_frame is None:
                finder = TruthFinder(storage, choices)
                self.survey = survey = Survey(storage, choices, finder.topics, True)
                self._truths = finder.find(survey)
                wanted = set(self._truths).intersection(choices.objects.values() or self._truths)
                if need_labels and not (wanted or survey.notes):
                    raise ValueError(
                        f"it has no truth for {', '.join(choices.objects) or 'any object'}: {finder.offers(survey)}. "
                        "Name one with --truth OBJECT=SOURCE, or make labels with `purse label`."
                    )
            else:
                self.survey = survey = Survey(storage, choices, storage.topics_of(*POSES), bool(fixed_frame))
                if fixed_frame:
                    self.scene_poses = follow(storage, survey, resolve(storage, fixed_frame), choices.max_gap)
            if choices.span:
                self.remarks.append("Only seconds {:g} to {:g} of it were read.".format(*choices.span))
            self.bop_ids = sorted(self._truths)
            self.origins = [{"obj_id": key, **truth.origin} for key, truth in self._truths.items()]
            self.simulated = any(json.loads(note).get("simulated") for note in survey.notes.values())
            # Time is told by the recorder's clock where the stamps cannot tell it.
            self._clock = survey.stamps if (np.diff(survey.stamps, prepend=0) > 0).all() else survey.times
            self.positions = self._usable(choices) if need_labels else list(range(len(survey.stamps)))

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[Frame]:
        return self._read(self.positions, [self.survey.window])

    def frames(self, positions: Iterable[int]) -> Iterator[Frame]:
        """Some frames, by their `place.position`, without reading the rest."""
        wanted = sorted(positions)
        return self._read(
            wanted, [(time, time + 1) for time in np.unique(self.survey.times[wanted]).tolist()]
        )

    def answered(self) -> Iterator[tuple[Frame, Any]]:
        """Each frame with the `PurseArray` that the node published for it."""
        messages = self._storage.messages([self.survey.answers], [self.survey.window])
        wanted, early = set(self.survey.stamps[self.positions].tolist()), {}
        for frame in self:
            stamp = self.survey.stamps[frame.place.position]
            while stamp not in early:
                body = next(messages).body
                if (answered := nanoseconds(body.header.stamp)) in wanted:
                    early[answered] = body
            yield frame, early.pop(stamp)

    def _usable(self, choices: Choices) -> list[int]:
        survey, positions = self.survey, []
        stamped = usable_stamps(survey, choices.max_gap) if survey.answers else None
        seen = set[int]()
        for position, stamp in enumerate(survey.stamps.tolist()):
            frame, is_odd = self._frame(position, _NO_PICTURE), not stamp or stamp in seen
            seen.add(stamp)
            if stamped is not None and not (stamped[position] and stamp in survey.answered):
                self.left_out["have no answer from the node"] += 1
            elif any(map(frame.knows, choices.objects.values() or self.bop_ids)):
                positions.append(position)
            else:
                self.left_out[
                    "have a zero or repeated stamp" if is_odd else "have no truth close in time"
                ] += 1
        if unmatched := len(survey.answered - seen):
            self.remarks.append(f"{unmatched} of the node's answers are for images that were not recorded.")
        if not positions:
            causes = ", and ".join(f"{count} {cause}" for cause, count in self.left_out.items())
            raise ValueError(
                f"none of its frames can be used: {causes}. Check that all its topics are stamped by one clock, "
                f"or raise --max-gap from {choices.max_gap:g} s."
            )
        return positions

    def _read(self, positions: list[int], windows: list[tuple[int, int]]) -> Iterator[Frame]:
        survey, waiting = self.survey, iter(positions)
        position = next(waiting, None)
        for _, time, body in self._storage.messages([survey.topic], windows):
            if position is None:
                return
            if (time, nanoseconds(body.header.stamp)) == (survey.times[position], survey.stamps[position]):
                with self._named_in_errors(f", frame {survey.numbers[position]}"):
                    frame = self._frame(position, decode_image(body) if survey.has_images else _NO_PICTURE)
                    if survey.has_images:
                        frame.camera.check_size(frame.rgb)
                yield frame
                position = next(waiting, None)
        if position is not None:
            raise ValueError(f"{self.path} changed while it was read. Stop the recorder first.")

    def _frame(self, position: int, rgb: np.ndarray) -> Frame:
        survey = self.survey
        found = {
            key: poses for key, each in self._truths.items() if (poses := each.poses[position]) is not None
        }
        listed = [key for key in found if self._truths[key].listed]
        note = survey.notes.get(survey.stamps[position])
        if survey.notes and not note:  # The labels' error went with it.
            found = {key: poses for key, poses in found.items() if key not in listed}
        labels = tuple(
            Label(key, pose, error=self._truths[key].error) for key in found for pose in found[key]
        )
        place = Place(str(self.path), position, 0, int(survey.numbers[position]), int(self._clock[position]))
        frame = Frame(rgb, survey.camera(position), labels, frozenset(found), place)
        return with_note(frame, note, listed, self._truths.keys() - found.keys()) if note else frame

    @contextmanager
    def _named_in_errors(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if str(error).startswith(str(self.path)):
                raise
            raise ValueError(f"{self.path}{where}: {error}") from error
