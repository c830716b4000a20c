"""Where to look for a bundle's objects, and which network reads their keypoints there."""

from dataclasses import replace

import numpy as np
import torch

from purse_ros.bundle import WEIGHTS, Bundle, onnx_file
from purse_ros.geometry.pnp import PoseFit
from purse_ros.network.inference import Inference, Reading
from purse_ros.network.onnx_heatmaps import OnnxHeatmaps
from purse_ros.network.refinement import snapped
from purse_ros.network.views import Pyramid, view_of_box, view_of_points

_MIN_SUPPORT = 0.0005
# A box is looked at if it has a share of the best one's support: the first few a small one, the rest a large one.
_FEW, _SMALL_SHARE, _LARGE_SHARE = 3, 0.1, 0.6
_BOX_MARGIN, _POSE_MARGIN = 1.15, 1.05  # Both tend to be too small.


class Finder:
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self._objects, self._settings = bundle.objects, bundle.settings
        self._ours = Inference(bundle, device) if WEIGHTS in bundle.networks else None
        self._theirs: list[OnnxHeatmaps] = []
        if bundle.onnx:
            self._settings = replace(bundle.settings, crop_padding=bundle.onnx.padding)
            self._theirs = [
                OnnxHeatmaps(bundle.networks[onnx_file(index)], bundle.onnx, len(model.keypoints))
                for index, model in enumerate(bundle.objects)
            ]

    def search(self, frame: Pyramid, matrix: np.ndarray) -> list[Reading]:
        """A reading of each place that the detector proposes, or of the whole frame if there is no detector."""
        if self._ours is None:
            size = np.array(frame.rgb.shape[1::-1])
            return [network.read(frame, index, np.eye(3), size) for index, network in enumerate(self._theirs)]
        views = [
            (index, view_of_box(np.rint(4 * box) / 4 * (1, 1, _BOX_MARGIN), matrix, self._settings))
            for index, candidates in enumerate(self._ours.detect(frame.rgb))
            for rank, (box, support) in enumerate(candidates)
            if support
            > max(_MIN_SUPPORT, (_SMALL_SHARE if rank < _FEW else _LARGE_SHARE) * candidates[0].support)
        ]
        return self._read(frame, views)

    def revisit(
        self, frame: Pyramid, poses: list[tuple[Reading, PoseFit]], matrix: np.ndarray
    ) -> list[Reading]:
        """New readings, of crops that are framed on the poses which earlier ones gave."""
        views = []
        for reading, found in poses:
            model = self._objects[reading.index]
            fit = snapped(model, found)
            hull = model.center + _POSE_MARGIN * (model.hull - model.center)
            view = view_of_points(hull @ fit.rotation.T + fit.translation, matrix, self._settings)
            views.append((reading.index, view))
        return self._read(frame, views)

    def _read(self, frame: Pyramid, views: list[tuple[int, np.ndarray]]) -> list[Reading]:
        if self._ours is None:  # A network for whole frames cannot read crops.
            return []
        if not self._theirs:
            return self._ours.read(frame, views)
        size = np.full(2, self._settings.crop_size)
        return [self._theirs[index].read(frame, index, view, size) for index, view in views]

    def warm_up(self, frame: Pyramid, matrix: np.ndarray) -> None:
        self.search(frame, matrix)
        self._read(frame, [(0, np.eye(3))])
