"""How sure a matched pose is, and choosing among the orientations that one instance may have."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from purse_ros.geometry import Pose
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.hypothesis import NO_DEPTH, Hypothesis
from purse_ros.perception.keypoints import KeypointPrediction
from purse_ros.perception.observation import Observation
from purse_ros.perception.orientations import (
    Matching,
    all_around,
    filling,
    near_copies,
    searched,
)
from purse_ros.perception.refinement import Match
from purse_ros.settings import ConfidenceSettings, Settings

_SAME_PLACE = 0.4  # diameters across the line of sight, by which a wrong orientation may displace an instance


def matched(
    hypothesis: Hypothesis, match: Match, matrix: np.ndarray, settings: ConfidenceSettings
) -> Hypothesis:
    """With the matcher's pose, and the confidence of both networks."""
    moved = replace(hypothesis, fit=match.fit, match_presence=match.presence)
    odds = settings.bias + settings.keypoint_presence * moved.keypoints.presence
    odds += settings.match_presence * match.presence
    if settings.log_reprojection_gap:
        gap = max(moved.reprojection_gap(matrix), settings.least_reprojection_gap)
        odds += settings.log_reprojection_gap * np.log(gap)
    return replace(moved, confidence=float(expit(odds)))


class Contests:
    """One frame's."""

    def __init__(self, settings: Settings, match: Matching, observation: Observation) -> None:
        self._settings, self._confidence = settings.orientation, settings.confidence
        self._match, self._matrix, self._crop_size = (
            match,
            observation.camera.matrix,
            settings.network.crop_size,
        )

    def among(
        self, final: list[Hypothesis], proposed: list[Hypothesis], kept: list[Hypothesis]
    ) -> Iterator[list[Hypothesis]]:
        """For each instance, its rival orientations. `proposed` may have places that are not among the `final`."""
        settings, searches, taken = self._settings, Counter[ObjectModel](), list[Hypothesis]()
        sure = [*kept, *filter(self._is_settled, final)]
        for each in sorted(proposed, key=lambda each: -each.keypoints.presence):
            is_first = all(other.model is not each.model for other in sure + taken)
            least = settings.least_keypoint_presence if is_first else settings.further_keypoint_presence
            if (
                searches[each.model] < settings.most_searches
                and each.keypoints.presence > least
                and not _is_among(each, sure + taken)
            ):
                searches[each.model] += 1
                taken.append(each)
                found = [other.pose for other in final if _is_among(other, [each])]
                ranked = searched(self._match, each.model, self._starts(each) + found, settings)
                if ranked and ranked[0].presence >= settings.found_presence:
                    yield self._rivals(each, ranked)
        for each in final:
            if self._is_settled(each) or not _is_among(each, taken):
                yield self._rivals(each, [Match(each.fit, each.match_presence)])

    def winner(
        self, rivals: list[Hypothesis], with_depth: Callable[[Hypothesis], Hypothesis | None]
    ) -> Hypothesis | None:
        """The orientation that leads the others, and then the copy of it that leads under the near symmetries."""
        settings = self._settings
        left = list(filter(None, map(with_depth, rivals)))
        best = _leader(left, settings.margin, settings.depth_weight)
        if best is None or not len(best.model.near_symmetries):
            return best

        # Copies start from the final pose, since a rough one would lose to its own copy by chance.
        copies = near_copies(self._match, best.model, best.pose, settings)
        plain = replace(best, depth=NO_DEPTH)
        left = list(
            filter(
                None, (with_depth(matched(plain, each, self._matrix, self._confidence)) for each in copies)
            )
        )
        # The matcher hardly tells copies apart, so it needs a wider lead than before. The depth needs the same.
        weight = settings.depth_weight * settings.copy_margin / settings.margin
        best = _leader(left, settings.copy_margin, weight * all(each.depth.used for each in left))
        # One of two wrong poses may lead as well.
        return (
            best if best and (best.depth.used or best.match_presence >= settings.settled_presence) else None
        )

    def _starts(self, proposal: Hypothesis) -> list[Pose]:
        """A wrong orientation comes with a wrong distance, so the detector's box gives the place."""
        model, keypoints = proposal.model, proposal.keypoints
        assert isinstance(keypoints, KeypointPrediction)
        size, share = self._crop_size, 1 / self._settings.crop_over_box
        rays = np.array([[size / 2, size / 2, 1], [size * (1 - share) / 2, size / 2, 1]]) @ keypoints.warp.T
        middle, edge = rays @ np.linalg.inv(self._matrix).T
        return [
            filling(model, each, middle, edge) for each in all_around(model, proposal.pose, self._settings)
        ]

    def _is_settled(self, hypothesis: Hypothesis) -> bool:
        settings = self._settings
        agrees = hypothesis.reprojection_gap(self._matrix) < settings.agreed_gap
        return hypothesis.match_presence >= (
            settings.agreed_presence if agrees else settings.settled_presence
        )

    def _rivals(self, hypothesis: Hypothesis, ranked: list[Match]) -> list[Hypothesis]:
        """One that is far behind by colour is not worth the depth's time."""
        return [
            matched(hypothesis, each, self._matrix, self._confidence)
            for each in ranked
            if each.presence > ranked[0].presence - 2 * self._settings.margin
        ]


def _leader(rivals: list[Hypothesis], margin: float, depth_weight: float) -> Hypothesis | None:
    """The best, if it leads by the margin."""

    def merit(each: Hypothesis) -> float:
        return each.match_presence + depth_weight * each.depth.evidence

    ranked = sorted(rivals, key=merit, reverse=True)
    is_clear = len(ranked) < 2 or merit(ranked[0]) - merit(ranked[1]) >= margin
    return ranked[0] if ranked and is_clear else None


def _is_among(hypothesis: Hypothesis, others: list[Hypothesis]) -> bool:
    return any(
        each.model is hypothesis.model and hypothesis.apart_from(each) < _SAME_PLACE for each in others
    )
