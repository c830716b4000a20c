"""What a network makes of one view of one object."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from purse_ros.conformal.scores import Ellipses
from purse_ros.networks.crops import to_frame
from purse_ros.networks.votes import decode_votes

_FLOOR = 0.25 * np.eye(2)  # px², which keeps every covariance invertible


@dataclass(frozen=True)
class Reading:
    """Its sets are in the frame's pixels."""

    index: int
    view: np.ndarray
    presence: float | None  # a logit, from a network that gives one
    keypoints: np.ndarray  # (K,7), from `decode_heatmaps`
    fields: np.ndarray | None = None  # (1+2K,h,w): the mask's logits, then each keypoint's direction

    @cached_property
    def ellipses(self) -> Ellipses:
        return self._in_frame(Ellipses(self.keypoints[:, :2], self.keypoints[:, 2:6].reshape(-1, 2, 2)))

    def balls(self) -> Ellipses:
        centers, jacobians = to_frame(self.view, self.keypoints[:, :2])
        squares = np.abs(np.linalg.det(jacobians)) / self.keypoints[:, 6] ** 2
        return Ellipses(centers, squares[:, None, None] * np.eye(2))

    def voted_ellipses(self) -> Ellipses:
        if self.fields is None:
            raise ValueError("the vote score needs a network that `purse train` made. Choose another score.")
        mask, votes = self.fields[0], self.fields[1:]
        return self._in_frame(decode_votes(mask, votes.reshape(-1, 2, *mask.shape)))

    def _in_frame(self, ellipses: Ellipses) -> Ellipses:
        centers, jacobians = to_frame(self.view, ellipses.centers)
        shapes = jacobians @ (ellipses.shapes + _FLOOR) @ jacobians.swapaxes(1, 2)
        return Ellipses(centers, (shapes + shapes.swapaxes(1, 2)) / 2)
