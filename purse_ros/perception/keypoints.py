"""A keypoint network's output for one crop, as ellipses in the frame's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from purse_ros.bundle import READ, Bundle, numbered
from purse_ros.conformal.scores import Ellipses
from purse_ros.networks.crops import Pyramid, to_frame
from purse_ros.networks.engines.engine import Engine
from purse_ros.networks.votes import decode_votes
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.crop_proposals import CropProposal
from purse_ros.settings import KeypointSettings


@dataclass(frozen=True, eq=False)
class KeypointPrediction:
    model: ObjectModel
    settings: KeypointSettings
    warp: np.ndarray  # (3,3), from the pixels of `decoded` to the frame's
    presence: float  # the logit that the crop shows the object; zero from a network with no such output
    decoded: np.ndarray  # (K,7), from `decode_heatmaps`
    vote_fields: np.ndarray | None = None  # (1+2K,h,w): the mask's logits, then each keypoint's direction

    @cached_property
    def ellipses(self) -> Ellipses:
        """Each heatmap's peak, and its second moments about that."""
        return self._in_frame(Ellipses(self.decoded[:, :2], self.decoded[:, 2:6].reshape(-1, 2, 2)))

    def balls(self) -> Ellipses:
        """Discs whose radius, in the crop's pixels, is one over the heatmap's peak value."""
        centers, jacobians = to_frame(self.warp, self.decoded[:, :2])
        squares = np.abs(np.linalg.det(jacobians)) / self.decoded[:, 6] ** 2
        return Ellipses(centers, squares[:, None, None] * np.eye(2))

    def voted_ellipses(self) -> Ellipses:
        """The mean and covariance of where the cells' directions cross."""
        assert self.vote_fields is not None
        mask, votes = self.vote_fields[0], self.vote_fields[1:]
        return self._in_frame(decode_votes(mask, votes.reshape(-1, 2, *mask.shape), self.settings))

    def _in_frame(self, ellipses: Ellipses) -> Ellipses:
        centers, jacobians = to_frame(self.warp, ellipses.centers)
        floored = ellipses.shapes + self.settings.variance_floor * np.eye(2)
        shapes = jacobians @ floored @ jacobians.swapaxes(1, 2)
        return Ellipses(centers, (shapes + shapes.swapaxes(1, 2)) / 2)


class TrainedKeypoints:
    """The keypoint network that `purse train` made."""

    def __init__(self, bundle: Bundle, engine: Engine, votes: bool) -> None:
        """Vote fields are fetched only with `votes`, since they are most of what a GPU would send back."""
        self._bundle, self._settings, self._engine, self._votes = bundle, bundle.settings, engine, votes

    def __call__(self, image: Pyramid, crops: Sequence[CropProposal]) -> list[KeypointPrediction]:
        runs = groupby(crops, lambda crop: crop.model.network)
        return [each for network, own in runs for each in self._read(image, list(own), network)]

    def _read(self, image: Pyramid, crops: list[CropProposal], network: int) -> list[KeypointPrediction]:
        pixels = image.crops([crop.warp for crop in crops], self._settings.network.crop_size)
        indices = [self._bundle.slot(crop.model) for crop in crops]
        rows, *fields = self._engine.run(numbered(READ, network), pixels, indices, outputs=1 + self._votes)
        return [
            KeypointPrediction(
                crop.model,
                self._settings.keypoints,
                crop.warp,
                float(row[0]),
                row[1:].reshape(-1, 7).astype(float),
                *votes,
            )
            for crop, row, *votes in zip(crops, rows, *fields, strict=True)
        ]

    def warm_up(self, image: Pyramid) -> None:
        blank = image.crops([np.eye(3)], self._settings.network.crop_size)
        for network in {model.network for model in self._bundle.objects}:
            self._engine.warm_up(numbered(READ, network), blank, [0])
