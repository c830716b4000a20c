"""Which parts of a frame the keypoint network is shown."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from purse_ros.bundle import DETECT, Bundle, numbered
from purse_ros.geometry import Pose
from purse_ros.networks.boxes import Candidate, elect_boxes
from purse_ros.networks.crops import Pyramid, warp_of_box, warp_of_points
from purse_ros.networks.engines.engine import Engine
from purse_ros.networks.grid import CELL_OFFSET, STRIDE
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.raster import DepthBuffer


class CropProposal(NamedTuple):
    model: ObjectModel
    warp: np.ndarray  # (3,3), from the crop's pixels to the frame's
    size: tuple[int, int]  # the crop's width and height
    likely: bool = True  # An unlikely crop is read only if the object is not found in the others.
    support: float = 0.0  # of the detector's box


class DetectedCrops:
    """Square crops around the detector's boxes in one frame."""

    def __init__(self, bundle: Bundle, engine: Engine, image: Pyramid, matrix: np.ndarray) -> None:
        self._bundle, self._matrix = bundle, matrix
        self._network, self._settings = bundle.settings.network, bundle.settings.detection
        self._size = self._network.crop_size, self._network.crop_size
        size = np.array(image.rgb.shape[1::-1])
        shrink = np.sqrt(self._network.detector_pixels / size.prod())
        sizes = np.maximum(np.rint(np.outer((1, self._settings.second_scale), size) * shrink), 1).astype(int)
        # For each scale: each detector's output, and the frame's pixels (2,) in one of its own.
        shrunk = list(image.shrunk(sizes.tolist()))
        self._maps = {
            network: [engine.run(numbered(DETECT, network), each)[0][0] for each in shrunk]
            for network in {model.network for model in bundle.objects}
        }
        self._zooms = size / sizes

    def maps(self, model: ObjectModel) -> list[np.ndarray]:
        return self._maps[model.network]

    def of(self, model: ObjectModel) -> list[CropProposal]:
        """The likeliest first."""
        settings, candidates, crops = (
            self._settings,
            self._candidates(model, [], self._settings.min_support),
            [],
        )
        for rank, (box, support) in enumerate(candidates):
            share = support / candidates[0].support
            if share > (settings.leading_share if rank < settings.leading_boxes else settings.further_share):
                is_new = all(
                    math.dist(box[:2], other[:2]) > settings.duplicate_radius * other[2]
                    for other, _ in candidates[:rank]
                )
                crops.append(self._crop(model, box, support, is_new and share > settings.likely_share))
        return crops

    def around(self, model: ObjectModel, pose: Pose) -> list[CropProposal]:
        hull = model.center + self._settings.pose_margin * (model.hull - model.center)
        return [
            CropProposal(model, warp_of_points(pose.apply(hull), self._matrix, self._network), self._size)
        ]

    def leftovers(self, model: ObjectModel, found: Sequence[Pose]) -> list[CropProposal]:
        """Crops of what the detector takes for the object, outside the instances that were found."""
        return [
            self._crop(model, *each)
            for each in self._candidates(model, found, self._settings.leftover_support)
        ]

    def _crop(self, model: ObjectModel, box: np.ndarray, support: float, likely: bool = True) -> CropProposal:
        rounded = np.rint(box / self._settings.box_step) * self._settings.box_step
        warp = warp_of_box(rounded * (1, 1, self._settings.box_margin), self._matrix, self._network)
        return CropProposal(model, warp, self._size, likely, support)

    def _candidates(self, model: ObjectModel, found: Sequence[Pose], least_support: float) -> list[Candidate]:
        """The boxes of both scales, in the frame's pixels, by falling support. Cells on a `found` pose do not vote."""
        settings, channel, candidates = self._settings, 3 + self._bundle.slot(model), []
        for cells, zoom, least_side in zip(
            self.maps(model), self._zooms, (0, settings.second_least_side), strict=True
        ):
            probabilities = cells[channel]
            if found:
                probabilities = probabilities * self._uncovered(model, found, zoom, probabilities.shape)
            candidates += [
                Candidate(np.append((box[:2] + 0.5) * zoom - 0.5, box[2] * zoom.mean()), support)
                for box, support in elect_boxes(probabilities, cells[:3], settings)
                if box[2] > least_side and support > least_support
            ]
        return sorted(candidates, key=lambda candidate: -candidate.support)

    def _uncovered(
        self, model: ObjectModel, found: Sequence[Pose], zoom: np.ndarray, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Which of the detector's cells lie neither on nor next to the object at these poses."""
        (x, y), (left, top) = 1 / (STRIDE * zoom), (0.5 / zoom - 0.5 - CELL_OFFSET) / STRIDE
        buffer = DepthBuffer(
            np.array([[x, 0, left], [0, y, top], [0, 0, 1]]) @ self._matrix, shape[1], shape[0]
        )
        for pose in found:
            buffer.add(model.mesh.vertices, model.mesh.faces, pose.as_matrix())
        return cv2.dilate(buffer.inverse_depth, np.ones((3, 3), np.uint8)) == 0


class WholeFrame:
    """For a bundle with no detector, whose network was trained on whole frames."""

    def __init__(self, image: Pyramid) -> None:
        self._size = image.rgb.shape[1], image.rgb.shape[0]

    def maps(self, model: ObjectModel) -> list[np.ndarray]:
        return []

    def of(self, model: ObjectModel) -> list[CropProposal]:
        return [CropProposal(model, np.eye(3), self._size)]

    def around(self, model: ObjectModel, pose: Pose) -> list[CropProposal]:
        return []

    def leftovers(self, model: ObjectModel, found: Sequence[Pose]) -> list[CropProposal]:
        return []
