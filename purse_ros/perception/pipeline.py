"""From an observation to a prediction for each instance in it. `estimator.py` takes those on to sets.

The node, calibration, evaluation and labelling all run this one path. Nothing in it depends on ε or on a random
draw, and every number in it comes from the bundle's settings.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.conformal.scores import RADIUS
from purse_ros.geometry import Camera, Pose
from purse_ros.geometry.icp import warm_up_icp
from purse_ros.networks.crops import Pyramid
from purse_ros.networks.engines.engine import open_engine, precisions
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.contests import Contests, matched
from purse_ros.perception.depth import checked_by_depth
from purse_ros.perception.exposure import brightened
from purse_ros.perception.given_poses import blended, unchecked
from purse_ros.perception.hypothesis import DepthOutcome, Hypothesis
from purse_ros.perception.observation import Observation
from purse_ros.perception.prediction import Prediction, predict
from purse_ros.perception.proposals import Proposals, open_proposer
from purse_ros.perception.refinement import Refiner
from purse_ros.support.threads import background_map, parallel_map, thread_count


class Pipeline:
    """Its result does not depend on the number of threads, and several threads may call it at once."""

    def __init__(
        self,
        bundle: Bundle,
        device: str | None = None,
        precision: str | None = None,
        threads: int = 0,
        scores: Sequence[str] = (),
        depth_objects: Collection[str] = (),
    ) -> None:
        """A prediction has the default score's set at threshold 1, its unit set, and that of each of the `scores`.

        An observation's depth image is used for the `depth_objects`.
        """
        self.depth_objects, self.checks_poses = frozenset(depth_objects), list(scores) != [RADIUS]
        self.bundle, self.settings, self.scores = (
            bundle,
            bundle.settings,
            [score for score in dict.fromkeys(["pose", *scores]) if score != RADIUS],
        )
        self.precision, self.threads = precisions(device, precision)[0], thread_count(threads)
        self.engine = open_engine(bundle, device, self.precision, threads)
        self.proposer = open_proposer(bundle, self.engine, self.threads, votes="vote" in scores)
        self.refiner = Refiner(bundle, self.engine)
        self.sought = bundle.objects  # One may be left out, as no object's predictions depend on another's.

    def __call__(self, observation: Observation) -> Iterator[Prediction]:
        """The predictions as they are made: object by object, and each object's surest instance first."""
        if observation.depth is not None and not self.depth_objects:
            raise ValueError(
                "a depth image needs the calibration that was made with depth. Load with depth=True."
            )
        if not (observation.rgb.size and self.checks_poses):
            return unchecked(self.bundle, observation)
        image = self.prepare(observation)
        find = partial(self._find, self.proposer(observation, image), image, observation)
        # A GPU takes all objects in one batch. On a CPU each object is a task of its own.
        groups = [self.sought] if self.engine.batched else [[model] for model in self.sought]
        return chain.from_iterable(background_map(self.threads, find, groups))

    def prepare(self, observation: Observation) -> Pyramid:
        """The image as the networks see it: undistorted, brightened if it is dim, and on their device."""
        return self.engine.frame(
            brightened(observation.camera.undistort(observation.rgb), self.settings.exposure)
        )

    def _find(
        self, proposals: Proposals, image: Pyramid, observation: Observation, models: Sequence[ObjectModel]
    ) -> list[Prediction]:
        search, refine = self.settings.search, partial(self._refine, image, observation.camera.matrix)
        settle = partial(self._settle, proposals, image, observation)

        # Propose poses: by default from the keypoint heatmaps of the detector's boxes. Check each against the image.
        first = refine(proposals.likely(models))

        # Where that did not find an object, try its less likely boxes.
        found = {each.model for each in first if each.confidence > search.found}
        first += refine(proposals.unlikely([model for model in models if model not in found], first))
        kept = settle(first, [])

        # Look for further instances wherever those that were found leave signs of the object, while that finds some.
        new = kept
        for _ in range(search.further_searches):
            further = refine(proposals.beside(_poses_by_object(kept, of=new)))
            if not (new := settle(further, kept)):
                break
            kept = self._ordered(kept + new)
        unresolved = {
            model: proposals.unresolved(model, poses)
            for model, poses in _poses_by_object(kept, of=kept).items()
        }

        # Size each score's set from the heatmaps, the fit and the confidence.
        def sized(each: Hypothesis) -> Prediction:
            final = blended(each, observation, self.settings.external)
            return predict(final, observation, image.rgb, self.scores, self.settings, unresolved[each.model])

        return list(parallel_map(self.engine.batch_threads, sized, kept))

    def _settle(
        self,
        proposals: Proposals,
        image: Pyramid,
        observation: Observation,
        proposed: list[Hypothesis],
        kept: list[Hypothesis],
    ) -> list[Hypothesis]:
        """The final pose of each instance that is sure enough to publish, and is not among those `kept` already."""
        refine = partial(self._refine, image, observation.camera.matrix)
        first = self._select(proposed, kept, rough=True)

        # Where there is doubt, propose again from a crop that is framed on that pose. The pose is rounded
        # first, so that every device takes the same crop.
        doubtful = [each for each in first if each.confidence < self.settings.search.sure]
        second = refine(
            proposals.near([(each.model, self.refiner.rounded(each.model, each.pose)) for each in doubtful])
        )

        # Refine the better of the two once more.
        final = refine(self._select(first + second, kept, rough=True))

        # Where the matcher still doubts what the keypoint network is sure of, try all orientations.
        contests = Contests(
            self.settings, partial(self.refiner, image, matrix=observation.camera.matrix), observation
        )
        rivals = contests.among(final, proposed, kept)

        # Depth, where there is some, refines each pose further or rejects it. An instance needs a clear winner.
        with_depth = partial(self._with_depth, observation=observation)
        winners = [contests.winner(own, with_depth) for own in rivals]
        return self._select(list(filter(None, winners)), kept, rough=False)

    def _with_depth(self, hypothesis: Hypothesis, observation: Observation) -> Hypothesis | None:
        if not self.depth_objects:
            return hypothesis
        if hypothesis.model.name not in self.depth_objects:
            return replace(hypothesis, depth=DepthOutcome(fault="this object was not calibrated with depth"))
        if observation.ideal_depth is None:
            return replace(hypothesis, depth=DepthOutcome(fault=observation.depth_fault))
        return checked_by_depth(hypothesis, observation.ideal_depth, observation.camera.matrix, self.settings)

    def _refine(self, image: Pyramid, matrix: np.ndarray, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        """In each round, the matcher compares a drawing of the mesh with the image, and improves the pose."""
        refined: list[Hypothesis] = []
        for _ in range(self.settings.refinement.rounds):
            matches = self.refiner(image, [(each.model, each.pose) for each in hypotheses], matrix)
            refined = [
                matched(hypothesis, match, matrix, self.settings.confidence)
                for hypothesis, match in zip(hypotheses, matches, strict=True)
                if match
            ]
            hypotheses = [each for each in refined if each.confidence > self.settings.search.hopeless]
        return refined

    def _select(self, hypotheses: list[Hypothesis], kept: list[Hypothesis], rough: bool) -> list[Hypothesis]:
        """The surest hypothesis of each new instance, if it is sure enough. A `rough` one may still improve."""
        search, new = self.settings.search, list[Hypothesis]()
        for each in self._ordered(hypotheses):
            if rivals := [other for other in kept + new if other.model is each.model]:
                needed = search.further_instance * (search.further_rough_share if rough else 1)
            else:
                needed = self.settings.network.min_confidence * (search.rough_share if rough else 1)
            if each.confidence >= needed and all(
                each.apart_from(rival) >= search.same_instance for rival in rivals
            ):
                new.append(each)
        return new

    def _ordered(self, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        return sorted(hypotheses, key=lambda each: (self.bundle.objects.index(each.model), -each.confidence))

    def frames_at_once(self, instances: int) -> int:
        """Two, where frames with this many instances leave a core idle."""
        return 2 if max(instances, len(self.bundle.objects)) < self.threads and not self.engine.batched else 1

    def warm_up(self, camera: Camera) -> None:
        """Compile or load now whatever frames of this size will need."""
        blank = Observation(np.zeros((camera.height, camera.width, 3), np.uint8), camera)
        list(self(blank))
        for part in (self.proposer, self.refiner):
            part.warm_up(self.prepare(blank))
        if self.depth_objects:
            warm_up_icp()


def _poses_by_object(hypotheses: list[Hypothesis], of: list[Hypothesis]) -> dict[ObjectModel, list[Pose]]:
    """The poses of the `hypotheses`, for each object that has one among `of`."""
    return {one.model: [each.pose for each in hypotheses if each.model is one.model] for one in of}
