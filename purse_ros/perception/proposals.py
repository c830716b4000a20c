"""Where to look for a bundle's objects, and which network reads their keypoints there."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from purse_ros.bundle import DETECT, READ, WEIGHTS, Bundle, onnx_file
from purse_ros.geometry.pnp import PoseFit
from purse_ros.networks.boxes import Candidate, elect_boxes
from purse_ros.networks.crops import Pyramid, crop_of_box, crop_of_points
from purse_ros.networks.engines.engine import Engine
from purse_ros.perception.keypoints import Reading

_SCALES = (1, 1 / 3)  # The second finds objects that fill much of the frame.
_LARGE = 24  # pixels; the second scale keeps no smaller box
_MAX_CANDIDATES = 40  # for each object and scale
_MIN_SUPPORT = 0.0005
# A box is looked at if it has a share of the best one's support: the first few a small one, the rest a large one.
_FEW, _SMALL_SHARE, _LARGE_SHARE = 3, 0.1, 0.6
_LIKELY_SHARE = 0.3
_SAME_PLACE = 0.3  # of a box's side
_BOX_MARGIN, _POSE_MARGIN = 1.15, 1.05  # Both tend to be too small.


class Maps(NamedTuple):
    """The detector's output at one scale."""

    cells: np.ndarray
    zoom: np.ndarray  # (2,) the frame's pixels in one of the detector's
    least: float  # the smallest box to believe


class Place(NamedTuple):
    which: int  # the object's index
    view: np.ndarray
    likely: bool = True  # It has much of the best place's support, and is no likelier one over again.


class Finder:
    def __init__(self, bundle: Bundle, engine: Engine, threads: int, votes: bool) -> None:
        """Readings have vote fields only with `votes`, since those are most of what a GPU would send back."""
        self._objects, self._settings, self._engine = bundle.objects, bundle.settings, engine
        self._has_detector, self._votes, self._theirs = WEIGHTS in bundle.networks, votes, []
        if bundle.onnx:
            from purse_ros.perception.onnx_keypoints import OnnxHeatmaps  # It imports PyTorch.

            self._settings = replace(bundle.settings, crop_padding=bundle.onnx.padding)
            self._theirs = [
                OnnxHeatmaps(bundle.networks[onnx_file(index)], bundle.onnx, len(model.keypoints), threads)
                for index, model in enumerate(bundle.objects)
            ]

    def detect(self, frame: Pyramid) -> list[Maps]:
        if not self._has_detector:
            return []
        size = np.array(frame.rgb.shape[1::-1])
        shrink = np.sqrt(self._settings.detector_pixels / size.prod())
        sizes = np.maximum(np.rint(np.outer(_SCALES, size) * shrink), 1).astype(int)
        return [
            Maps(self._engine.run(DETECT, image)[0][0], size / shrunk, 0 if scale == 1 else _LARGE)
            for scale, shrunk, image in zip(_SCALES, sizes, frame.shrunk(sizes.tolist()), strict=True)
        ]

    def places(self, index: int, detected: list[Maps], matrix: np.ndarray) -> list[Place]:
        """Where one object may be, the likeliest first. With no detector, that is the whole frame."""
        if not self._has_detector:
            return [Place(index, np.eye(3))]
        candidates = [
            Candidate(np.append((box[:2] + 0.5) * zoom - 0.5, box[2] * zoom.mean()), support)
            for cells, zoom, least in detected
            for box, support in elect_boxes(cells[3 + index], cells[:3], _MAX_CANDIDATES)
            if box[2] > least and support > _MIN_SUPPORT
        ]
        candidates.sort(key=lambda candidate: -candidate.support)
        places = []
        for rank, (box, support) in enumerate(candidates):
            share = support / candidates[0].support
            if share > (_SMALL_SHARE if rank < _FEW else _LARGE_SHARE):
                new = all(
                    math.dist(box[:2], other[:2]) > _SAME_PLACE * other[2] for other, _ in candidates[:rank]
                )
                view = crop_of_box(np.rint(4 * box) / 4 * (1, 1, _BOX_MARGIN), matrix, self._settings)
                places.append(Place(index, view, new and share > _LIKELY_SHARE))
        return places

    def reframed(self, poses: Sequence[tuple[int, PoseFit]], matrix: np.ndarray) -> list[Place]:
        """A view that is framed on each object's pose. A network for whole frames has no use for one."""
        places = []
        for index, fit in poses if self._has_detector else ():
            model = self._objects[index]
            hull = model.center + _POSE_MARGIN * (model.hull - model.center)
            places.append(
                Place(index, crop_of_points(hull @ fit.rotation.T + fit.translation, matrix, self._settings))
            )
        return places

    def read(self, frame: Pyramid, places: Sequence[Place]) -> list[Reading]:
        size = self._settings.crop_size
        if self._theirs or not places:
            extent = np.array((size, size) if self._has_detector else frame.rgb.shape[1::-1])
            return [self._theirs[index].read(frame, index, view, extent) for index, view, _ in places]
        indices, views, _ = zip(*places, strict=True)
        rows, *fields = self._engine.run(READ, frame.crops(views, size), indices, outputs=1 + self._votes)
        return [
            Reading(index, view, float(row[0]), row[1:].reshape(-1, 7).astype(float), *votes)
            for index, view, row, *votes in zip(indices, views, rows, *fields, strict=True)
        ]

    def warm_up(self, frame: Pyramid) -> None:
        self.places(0, self.detect(frame), np.eye(3))
        if not self._theirs:
            self._engine.warm_up(READ, frame.crops([np.eye(3)], self._settings.crop_size), [0])
