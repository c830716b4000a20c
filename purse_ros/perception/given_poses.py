"""Another estimator's poses: as proposals for the matcher, or as they are where there is no picture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.bundle import Bundle
from purse_ros.conformal.scores import RADIUS, Ellipses, UnitSet
from purse_ros.geometry import Camera, Pose, PoseCut
from purse_ros.geometry.camera import project
from purse_ros.geometry.pnp import PoseFit
from purse_ros.networks.crops import Pyramid, turn_towards
from purse_ros.networks.engines.engine import Engine
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.hypothesis import NO_DEPTH, GivenPose, Hypothesis
from purse_ros.perception.observation import Observation
from purse_ros.perception.orientations import best_matches, turned_in_place
from purse_ros.perception.prediction import Prediction
from purse_ros.perception.refinement import Match, Refiner
from purse_ros.settings import ExternalSettings

_HEXAGON = Rotation.from_euler("z", np.arange(6)[:, None] * np.pi / 3).apply([1.0, 0, 0])
_LEAST_IN_VIEW = 0.25  # of the keypoints
_MOST_SEARCHES = 2  # for an object in a frame, since each takes 100 passes of the matcher
_UNFITTED = np.full((6, 6), np.nan)
_ANY_PIXEL = 1e10  # px², for keypoint sets that leave everything to the cut
_SAME_PLACE = (
    0.5  # diameters across the line of sight, within which a given pose is of an instance that was found
)


class GivenProposer:
    def __init__(self, bundle: Bundle, engine: Engine) -> None:
        self.settings, self.refiner = bundle.settings.external, Refiner(bundle, engine)

    def __call__(self, observation: Observation, image: Pyramid) -> "_GivenProposals":
        return _GivenProposals(self, observation, image)

    def warm_up(self, image: Pyramid) -> None:
        pass


class _GivenProposals:
    def __init__(self, proposer: GivenProposer, observation: Observation, image: Pyramid) -> None:
        self._settings, self._refiner = proposer.settings, proposer.refiner
        self._observation, self._image, self._camera = observation, image, observation.camera

    def likely(self, models: Sequence[ObjectModel]) -> list[Hypothesis]:
        """The picture can say nothing of a pose that is mostly outside it."""
        size, given = (
            (self._camera.width, self._camera.height),
            (_given(model, self._observation) for model in models),
        )
        return [
            self._proposed(each)
            for each in chain.from_iterable(given)
            if ((each.ellipses.centers >= 0) & (each.ellipses.centers < size)).all(axis=1).mean()
            > _LEAST_IN_VIEW
        ]

    def unlikely(self, models: Sequence[ObjectModel], rivals: Sequence[Hypothesis]) -> list[Hypothesis]:
        return []

    def near(self, poses: Sequence[tuple[ObjectModel, Pose]]) -> list[Hypothesis]:
        """Estimators often have the right place, and a poor orientation or the wrong one."""
        chosen = (
            each for _, own in groupby(poses, lambda pair: pair[0]) for each in islice(own, _MOST_SEARCHES)
        )
        found = (self._searched(*each) for each in chosen)
        return [self._proposed(each) for each in found if each]

    def beside(self, found: Mapping[ObjectModel, Sequence[Pose]]) -> list[Hypothesis]:
        return []

    def unresolved(self, model: ObjectModel, found: Sequence[Pose]) -> int:
        """A pose that was rejected may yet be a poor one of a real instance."""
        places = Pose.stack(found).apply(model.center)
        given = (each.pose.apply(model.center) for each in _given(model, self._observation))
        return sum(
            min(_aside(place, each) for place in places) > _SAME_PLACE * model.diameter for each in given
        )

    def network_outputs(self, model: ObjectModel, pose: Pose) -> dict[str, np.ndarray]:
        return {}

    def _proposed(self, given: GivenPose) -> Hypothesis:
        return Hypothesis(given, PoseFit(given.pose.shifted(-self._camera.position), _UNFITTED, 0.0))

    def _searched(self, model: ObjectModel, pose: Pose) -> GivenPose | None:
        """A pose in the same place that the matcher is sure of by itself. It then stands in for the given one."""
        settings = self._settings

        def best_from(starts: list[Pose], rounds: int) -> Match | None:
            match = partial(self._refiner, self._image, matrix=self._camera.matrix)
            return next(iter(best_matches(match, model, starts, rounds, settings.search_share)), None)

        # Go on from where the matcher has come to. While that fails, start beside the given pose, and then turned.
        sight = pose.apply(model.center)
        given = min(
            (each.pose for each in self.likely([model])),
            key=lambda each: _aside(each.apply(model.center), sight),
        )
        steps = settings.search_step * model.diameter * _HEXAGON @ turn_towards(given.apply(model.center)).T
        best = best_from([pose], settings.settling_rounds)
        for starts in (
            [given.shifted(step) for step in steps],
            turned_in_place(model, given),
        ):
            if not best or best.presence < settings.settled_presence:
                found = best_from(starts, settings.search_rounds)
                if found and (not best or found.presence > best.presence + settings.search_margin):
                    best = found
        if not best or best.presence < settings.search_presence:
            return None
        return _seen(model, best.fit.pose.shifted(self._camera.position), self._camera)


def _aside(place: np.ndarray, other: np.ndarray) -> float:
    """How far a place is from the line of sight through another."""
    return float(np.linalg.norm(np.cross(place, other)) / np.linalg.norm(other))


def _given(model: ObjectModel, observation: Observation) -> Iterator[GivenPose]:
    """Those that are in front of the camera."""
    poses = (observation.poses or {}).get(model.name)
    return filter(
        None, (_seen(model, pose, observation.camera) for pose in (poses.unstack() if poses else ()))
    )


def _seen(model: ObjectModel, pose: Pose, camera: Camera) -> GivenPose | None:
    pixels = project(model.keypoints, *pose.shifted(-camera.position), camera.matrix)
    ellipses = Ellipses(pixels, np.tile(np.eye(2), (len(pixels), 1, 1)))
    return GivenPose(model, pose, ellipses) if np.isfinite(pixels).all() else None


def blended(hypothesis: Hypothesis, observation: Observation, settings: ExternalSettings) -> Hypothesis:
    """Two estimates that agree are better averaged. One that depth has refined is better than either."""
    if not isinstance(given := hypothesis.keypoints, GivenPose) or hypothesis.depth.used:
        return hypothesis
    gap, center = hypothesis.reprojection_gap(observation.camera.matrix), given.model.center
    share = settings.given_share / (1 + (gap / settings.trusted_gap) ** 2)
    turn = cv2.Rodrigues(given.pose.rotation @ hypothesis.pose.rotation.T)[0]
    rotation = cv2.Rodrigues(share * turn)[0] @ hypothesis.pose.rotation
    place = hypothesis.center + share * (
        given.pose.apply(center) - observation.camera.position - hypothesis.center
    )
    return replace(hypothesis, fit=hypothesis.fit._replace(pose=Pose(rotation, place - rotation @ center)))


def unchecked(bundle: Bundle, observation: Observation) -> Iterator[Prediction]:
    """Each given pose with the `radius` score's set, which is the same in every frame."""
    settings, matrix = bundle.settings.external, observation.camera.matrix
    for model in bundle.objects:
        for _, pose, (pixels, shapes), _ in _given(model, observation):
            cut = PoseCut(*pose, settings.radius_angle, settings.radius_distance * model.diameter)
            unit_set = UnitSet(
                model.keypoints, model.symmetry.transforms, matrix, Ellipses(pixels, _ANY_PIXEL * shapes), cut
            )
            yield Prediction(model, pose, np.nan, {RADIUS: unit_set}, pixels, {}, 0, NO_DEPTH)
