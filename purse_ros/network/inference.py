"""Running a bundle's network: boxes from a frame, and keypoints from views of it."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from purse_ros.bundle import WEIGHTS, Bundle
from purse_ros.conformal.scores import Ellipses
from purse_ros.network.boxes import Candidate, elect_boxes
from purse_ros.network.decoding import decode_heatmaps, decode_votes
from purse_ros.network.layers import true_float32
from purse_ros.network.model import PoseNetwork
from purse_ros.network.views import Pyramid, to_frame

_SCALES = (1, 1 / 3)  # The second look finds objects that fill much of the frame.
_LARGE = 24  # pixels; the second look keeps no smaller box
_MAX_CANDIDATES = 8  # for each object and scale


@dataclass(frozen=True)
class Reading:
    """What the network makes of one view of one object. Its sets are in the frame's pixels."""

    index: int
    view: np.ndarray
    presence: float | None  # a logit, from a network that gives one
    peaks: np.ndarray  # (K,2), in the crop
    moments: np.ndarray  # (K,2,2)
    peak_values: np.ndarray  # (K,)
    mask: np.ndarray | None = None  # (h,w) logits
    votes: np.ndarray | None = None  # (K,2,h,w)

    def ellipses(self) -> Ellipses:
        return self._in_frame(Ellipses(self.peaks, self.moments))

    def balls(self) -> Ellipses:
        centers, jacobians = to_frame(self.view, self.peaks)
        return Ellipses(
            centers, (np.abs(np.linalg.det(jacobians)) / self.peak_values**2)[:, None, None] * np.eye(2)
        )

    def voted_ellipses(self) -> Ellipses:
        if self.mask is None or self.votes is None:
            raise ValueError("the vote score needs a network that `purse train` made. Choose another score.")
        return self._in_frame(decode_votes(self.mask, self.votes))

    def _in_frame(self, ellipses: Ellipses) -> Ellipses:
        centers, jacobians = to_frame(self.view, ellipses.centers)
        shapes = jacobians @ ellipses.shapes @ jacobians.swapaxes(1, 2)
        return Ellipses(centers, (shapes + shapes.swapaxes(1, 2)) / 2)


class Inference:
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self._device, self._settings = device, bundle.settings
        self._network = PoseNetwork.from_safetensors(bundle.networks[WEIGHTS], device)

    def detect(self, rgb: np.ndarray) -> list[list[Candidate]]:
        """For each object, where it may be, the likeliest place first."""
        objects, size = self._network.objects, np.array(rgb.shape[1::-1])
        found: list[list[Candidate]] = [[] for _ in range(objects)]
        image = rgb
        for scale in _SCALES:
            shrunk = np.maximum(
                np.rint(size * scale * np.sqrt(self._settings.detector_pixels / size.prod())), 1
            )
            image = cv2.resize(image, shrunk.astype(int).tolist(), interpolation=cv2.INTER_AREA)
            with true_float32():
                features, _ = self._network.features(
                    self._tensor(image[None]), self._tensor(np.array([objects]))
                )
                classes, votes = self._network.read_frames(features)
                probabilities, boxes = classes[0].softmax(0).cpu().numpy(), votes[0].cpu().numpy()
            zoom = size / shrunk
            for index in range(objects):
                found[index] += [
                    Candidate(np.append((box[:2] + 0.5) * zoom - 0.5, box[2] * zoom.mean()), support)
                    for box, support in elect_boxes(probabilities[index], boxes, _MAX_CANDIDATES)
                    if scale == 1 or box[2] > _LARGE
                ]
        return [sorted(candidates, key=lambda candidate: -candidate.support) for candidates in found]

    def read(self, frame: Pyramid, requests: list[tuple[int, np.ndarray]]) -> list[Reading]:
        """Each request is an object's index and a view."""
        if not requests:
            return []
        crops = np.stack([frame.crop(view, self._settings.crop_size) for _, view in requests])
        with true_float32():
            indices = self._tensor(np.array([index for index, _ in requests]))
            output = self._network.read_crops(*self._network.features(self._tensor(crops), indices), indices)
            presence = output.presence.gather(1, indices[:, None])[:, 0].tolist()
            fields = (output.mask, output.votes)
            columns = (
                presence,
                *decode_heatmaps(output.heatmaps),
                *(field.cpu().numpy() for field in fields),
            )
        return [Reading(*row) for row in zip(*zip(*requests, strict=True), *columns, strict=True)]

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)
