"""A user's own heatmap network, run by ONNX Runtime on the CPU."""

from collections.abc import Sequence

import numpy as np
import torch

from purse_ros.bundle import Bundle, OnnxSettings, onnx_file
from purse_ros.networks.crops import Pyramid
from purse_ros.networks.engines.int8_engine import open_session
from purse_ros.networks.grid import CELL_OFFSET, STRIDE
from purse_ros.networks.heatmaps import decode_heatmaps
from purse_ros.perception.crop_proposals import CropProposal
from purse_ros.perception.keypoints import KeypointPrediction
from purse_ros.settings import KeypointSettings

_MAX_SIDE = 2048


class AdoptedKeypoints:
    """One network for each of the bundle's objects."""

    def __init__(self, bundle: Bundle, feeding: OnnxSettings, threads: int) -> None:
        self._settings = bundle.settings.keypoints
        self._networks = {
            model: OnnxHeatmaps(bundle.networks[onnx_file(index)], feeding, len(model.keypoints), threads)
            for index, model in enumerate(bundle.objects)
        }

    def __call__(self, image: Pyramid, crops: Sequence[CropProposal]) -> list[KeypointPrediction]:
        return [self._networks[crop.model].predict(image, crop, self._settings) for crop in crops]

    def warm_up(self, image: Pyramid) -> None:
        """Each network ran once as it was opened."""


class OnnxHeatmaps:
    """It takes one float32 image (1,3,H,W), and its first output is a heatmap for each keypoint, (1,K,h,w)."""

    def __init__(self, model: bytes, settings: OnnxSettings, keypoints: int, threads: int = 1) -> None:
        self._settings = settings
        try:
            self._session = open_session(model, threads)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            raise ValueError(f"ONNX Runtime cannot load it: {' '.join(str(error).split())}") from error
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type == "tensor(float)" else []
        if len(shape) != 4 or shape[1] != 3 or not all(side in range(8, _MAX_SIDE + 1) for side in shape[2:]):
            raise ValueError(
                f"its inputs are {[(each.type, each.shape) for each in inputs]}. Export it with one float32 "
                f"input (1,3,H,W), where H and W are fixed, from 8 to {_MAX_SIDE}."
            )
        self._input, self._size = inputs[0].name, np.array(shape[:1:-1])
        found = self._run(np.zeros((*shape[2:], 3), np.uint8)).shape
        if len(found) != 4 or found[:2] != (1, keypoints):
            raise ValueError(
                f"its first output is {found}, and {keypoints} keypoints need (1, {keypoints}, h, w). "
                "Give one keypoint for each heatmap, and export the heatmaps alone."
            )

    def predict(self, image: Pyramid, crop: CropProposal, settings: KeypointSettings) -> KeypointPrediction:
        """The crop is resized to the network's input."""
        extent = np.array(crop.size)
        heatmaps = self._run(
            image.crop(crop.warp @ _resizing(self._size, extent), tuple(self._size.tolist()))
        )
        if not np.isfinite(heatmaps).all():
            raise ValueError("the ONNX network gave heatmaps that are not finite. Check its input's scaling.")
        if not self._settings.logits:
            peaks = heatmaps.max(axis=(2, 3), keepdims=True).clip(min=1e-30)
            heatmaps = np.log((heatmaps.clip(min=0) / peaks - settings.heatmap_floor).clip(min=1e-12))
        keypoints = decode_heatmaps(torch.from_numpy(heatmaps).double())[0].numpy()
        to_cells = np.array([[1, 0, -CELL_OFFSET], [0, 1, -CELL_OFFSET], [0, 0, STRIDE]]) / STRIDE
        warp = crop.warp @ _resizing(np.array(heatmaps.shape[:1:-1]), extent) @ to_cells
        return KeypointPrediction(crop.model, settings, warp, 0.0, keypoints)

    def _run(self, rgb: np.ndarray) -> np.ndarray:
        settings = self._settings
        image = (rgb[..., :: -1 if settings.bgr else 1] / 255 - settings.mean) / settings.deviation
        try:
            batch = image.transpose(2, 0, 1)[None].astype(np.float32)
            return self._session.run(None, {self._input: batch})[0]
        except Exception as error:
            raise ValueError(
                f"the ONNX network fails on one image: {' '.join(str(error).split())}"
            ) from error


def _resizing(size: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """From the pixels of a picture of `size` to those of the same picture at `extent`."""
    x, y = extent / size
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
