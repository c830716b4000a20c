"""A user's own heatmap network, run by ONNX Runtime on the CPU."""

import numpy as np
import torch

from purse_ros.bundle import OnnxSettings
from purse_ros.networks.crops import Pyramid
from purse_ros.networks.engines.int8_engine import open_session
from purse_ros.networks.grid import CELL_OFFSET, STRIDE
from purse_ros.networks.heatmaps import decode_heatmaps
from purse_ros.perception.keypoints import Reading

_MAX_SIDE = 2048
_FLOOR = (
    0.05  # of a heatmap's peak; regressed heatmaps have noise everywhere, which would swamp their moments
)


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

    def read(self, frame: Pyramid, index: int, view: np.ndarray, extent: np.ndarray) -> Reading:
        """`view` maps a picture of `extent` (width, height) pixels into the frame. It is resized to the input."""
        heatmaps = self._run(frame.crop(view @ _resizing(self._size, extent), tuple(self._size.tolist())))
        if not np.isfinite(heatmaps).all():
            raise ValueError("the ONNX network gave heatmaps that are not finite. Check its input's scaling.")
        if not self._settings.logits:
            peaks = heatmaps.max(axis=(2, 3), keepdims=True).clip(min=1e-30)
            heatmaps = np.log((heatmaps.clip(min=0) / peaks - _FLOOR).clip(min=1e-12))
        keypoints = decode_heatmaps(torch.from_numpy(heatmaps).double())[0].numpy()
        to_cells = np.array([[1, 0, -CELL_OFFSET], [0, 1, -CELL_OFFSET], [0, 0, STRIDE]]) / STRIDE
        view = view @ _resizing(np.array(heatmaps.shape[:1:-1]), extent) @ to_cells
        return Reading(index, view, None, keypoints)

    def _run(self, rgb: np.ndarray) -> np.ndarray:
        settings = self._settings
        image = (rgb[..., :: -1 if settings.bgr else 1] / 255 - settings.mean) / settings.deviation
        try:
            return self._session.run(None, {self._input: image.transpose(2, 0, 1)[None].astype(np.float32)})[
                0
            ]
        except Exception as error:
            raise ValueError(
                f"the ONNX network fails on one image: {' '.join(str(error).split())}"
            ) from error


def _resizing(size: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """From the pixels of a picture of `size` to those of the same picture at `extent`."""
    x, y = extent / size
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
