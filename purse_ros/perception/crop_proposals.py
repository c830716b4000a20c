"""Which parts of a frame the keypoint network is shown."""

import math
from typing import NamedTuple

import numpy as np

from purse_ros.bundle import DETECT, Bundle
from purse_ros.geometry import Pose
from purse_ros.networks.boxes import Candidate, elect_boxes
from purse_ros.networks.crops import Pyramid, warp_of_box, warp_of_points
from purse_ros.networks.engines.engine import Engine
from purse_ros.objects.model import ObjectModel


class CropProposal(NamedTuple):
    model: ObjectModel
    warp: np.ndarray  # (3,3), from the crop's pixels to the frame's
    size: tuple[int, int]  # the crop's width and height
    likely: bool = True  # An unlikely crop is read only if the object is not found in the others.


class DetectedCrops:
    """Square crops around the detector's boxes in one frame."""

    def __init__(self, bundle: Bundle, engine: Engine, image: Pyramid, matrix: np.ndarray) -> None:
        self._objects, self._matrix = bundle.objects, matrix
        self._network, self._settings = bundle.settings.network, bundle.settings.detection
        self._size = self._network.crop_size, self._network.crop_size
        size = np.array(image.rgb.shape[1::-1])
        shrink = np.sqrt(self._network.detector_pixels / size.prod())
        sizes = np.maximum(np.rint(np.outer((1, self._settings.second_scale), size) * shrink), 1).astype(int)
        # For each scale: the detector's output, and the frame's pixels (2,) in one of its own.
        self.maps = [engine.run(DETECT, shrunk)[0][0] for shrunk in image.shrunk(sizes.tolist())]
        self._zooms = size / sizes

    def of(self, model: ObjectModel) -> list[CropProposal]:
        """The likeliest first."""
        settings, candidates, crops = self._settings, self._candidates(model), []
        for rank, (box, support) in enumerate(candidates):
            share = support / candidates[0].support
            if share > (settings.leading_share if rank < settings.leading_boxes else settings.further_share):
                is_new = all(
                    math.dist(box[:2], other[:2]) > settings.duplicate_radius * other[2]
                    for other, _ in candidates[:rank]
                )
                rounded = np.rint(box / settings.box_step) * settings.box_step
                warp = warp_of_box(rounded * (1, 1, settings.box_margin), self._matrix, self._network)
                crops.append(CropProposal(model, warp, self._size, is_new and share > settings.likely_share))
        return crops

    def around(self, model: ObjectModel, pose: Pose) -> list[CropProposal]:
        hull = model.center + self._settings.pose_margin * (model.hull - model.center)
        return [
            CropProposal(model, warp_of_points(pose.apply(hull), self._matrix, self._network), self._size)
        ]

    def _candidates(self, model: ObjectModel) -> list[Candidate]:
        """The boxes of both scales, in the frame's pixels, by falling support."""
        settings, channel = self._settings, 3 + self._objects.index(model)
        candidates = [
            Candidate(np.append((box[:2] + 0.5) * zoom - 0.5, box[2] * zoom.mean()), support)
            for cells, zoom, least_side in zip(
                self.maps, self._zooms, (0, settings.second_least_side), strict=True
            )
            for box, support in elect_boxes(cells[channel], cells[:3], settings)
            if box[2] > least_side and support > settings.min_support
        ]
        return sorted(candidates, key=lambda candidate: -candidate.support)


class WholeFrame:
    """For a bundle with no detector, whose network was trained on whole frames."""

    def __init__(self, image: Pyramid) -> None:
        self._size = image.rgb.shape[1], image.rgb.shape[0]
        self.maps: list[np.ndarray] = []

    def of(self, model: ObjectModel) -> list[CropProposal]:
        return [CropProposal(model, np.eye(3), self._size)]

    def around(self, model: ObjectModel, pose: Pose) -> list[CropProposal]:
        return []
