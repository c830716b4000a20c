"""Where the pipeline's first, rough poses come from."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.geometry import Pose
from purse_ros.geometry.pnp import PoseFit, fit_pose
from purse_ros.networks.crops import Pyramid
from purse_ros.networks.engines.engine import Engine
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.crop_proposals import CropProposal, DetectedCrops, WholeFrame
from purse_ros.perception.given_poses import GivenProposer
from purse_ros.perception.hypothesis import GivenPose, Hypothesis, fit_settings
from purse_ros.perception.keypoints import KeypointPrediction, TrainedKeypoints
from purse_ros.perception.observation import Observation
from purse_ros.support.threads import parallel_map


class Proposals(Protocol):
    """One frame's. Several threads may ask at once, each for other objects."""

    def likely(self, models: Sequence[ObjectModel]) -> list[Hypothesis]:
        """The poses to try first."""

    def unlikely(self, models: Sequence[ObjectModel], rivals: Sequence[Hypothesis]) -> list[Hypothesis]:
        """More poses, for objects that `likely` did not find. Those far behind the `rivals` may be left out."""

    def near(self, poses: Sequence[tuple[ObjectModel, Pose]]) -> list[Hypothesis]:
        """Second opinions on doubtful poses."""

    def beside(self, found: Mapping[ObjectModel, Sequence[Pose]]) -> list[Hypothesis]:
        """Poses of further instances, from whatever those that were found leave unexplained."""

    def unresolved(self, model: ObjectModel, found: Sequence[Pose]) -> int:
        """How many places still look like the object, outside the instances that were found."""

    def network_outputs(self, model: ObjectModel, pose: Pose) -> dict[str, np.ndarray]:
        """For a calibration's probe: what the networks say of an object in the middle of the frame, at this pose."""


class Proposer(Protocol):
    def __call__(self, observation: Observation, image: Pyramid) -> Proposals:
        """`image` is the observation's, undistorted and on the engine's device."""

    def warm_up(self, image: Pyramid) -> None:
        """Do now whatever a first frame would wait for."""


class KeypointNetwork(Protocol):
    def __call__(self, image: Pyramid, crops: Sequence[CropProposal]) -> list[KeypointPrediction]: ...

    def warm_up(self, image: Pyramid) -> None: ...


def open_proposer(bundle: Bundle, engine: Engine, threads: int, votes: bool) -> Proposer:
    """The one place where bundles of different kinds part ways."""
    if bundle.is_external:
        return GivenProposer(bundle, engine)
    if bundle.onnx:
        from purse_ros.perception.onnx_keypoints import AdoptedKeypoints  # It imports PyTorch.

        return KeypointProposer(bundle, engine, AdoptedKeypoints(bundle, bundle.onnx, threads))
    return KeypointProposer(bundle, engine, TrainedKeypoints(bundle, engine, votes))


class KeypointProposer:
    """Crop, predict the keypoints, and fit a pose to them."""

    def __init__(self, bundle: Bundle, engine: Engine, network: KeypointNetwork) -> None:
        self.bundle, self.engine, self.network = bundle, engine, network

    def __call__(self, observation: Observation, image: Pyramid) -> Proposals:
        return _KeypointProposals(self, image, observation.camera.matrix)

    def warm_up(self, image: Pyramid) -> None:
        self.network.warm_up(image)
        points = self.bundle.objects[0].keypoints - self.bundle.objects[0].center
        fit_pose(points, points[:, :2], np.tile(np.eye(2), (len(points), 1, 1)), np.eye(3))


class _KeypointProposals:
    def __init__(self, proposer: KeypointProposer, image: Pyramid, matrix: np.ndarray) -> None:
        bundle, self._engine, self._network = proposer.bundle, proposer.engine, proposer.network
        self._settings, self._image, self._matrix = bundle.settings, image, matrix
        self._crops = (
            DetectedCrops(bundle, self._engine, image, matrix) if bundle.has_detector else WholeFrame(image)
        )
        self._postponed: dict[ObjectModel, list[CropProposal]] = {}
        self._read: dict[tuple[ObjectModel, int], list[tuple[CropProposal, KeypointPrediction]]] = {}

    def likely(self, models: Sequence[ObjectModel]) -> list[Hypothesis]:
        crops = {model: self._crops.of(model) for model in models}
        self._postponed |= {model: [crop for crop in own if not crop.likely] for model, own in crops.items()}
        return self._propose([crop for own in crops.values() for crop in own if crop.likely])

    def unlikely(self, models: Sequence[ObjectModel], rivals: Sequence[Hypothesis]) -> list[Hypothesis]:
        return self._propose([crop for model in models for crop in self._postponed[model]], rivals)

    def near(self, poses: Sequence[tuple[ObjectModel, Pose]]) -> list[Hypothesis]:
        return self._propose([crop for model, pose in poses for crop in self._crops.around(model, pose)])

    def beside(self, found: Mapping[ObjectModel, Sequence[Pose]]) -> list[Hypothesis]:
        return self._fit_promising([predicted for _, predicted in self._leftovers(found)])

    def unresolved(self, model: ObjectModel, found: Sequence[Pose]) -> int:
        settings = self._settings.detection
        return sum(
            crop.support > settings.unresolved_support or predicted.presence > settings.unresolved_presence
            for crop, predicted in self._leftovers({model: found})
        )

    def network_outputs(self, model: ObjectModel, pose: Pose) -> dict[str, np.ndarray]:
        (predicted,) = self._network(self._image, self._crops.around(model, pose) or self._crops.of(model))
        outputs = {
            "keypoint peaks": predicted.decoded[:, :2],
            "keypoint spreads": np.log(predicted.decoded[:, [2, 5, 6]]),
        }
        for cells in self._crops.maps(model)[:1]:
            rows, columns = (np.linspace(0.4 * size, 0.6 * size, 4).astype(int) for size in cells.shape[1:])
            outputs["detector boxes"] = cells[:3, rows[:, None], columns]
        return outputs

    def _propose(self, crops: list[CropProposal], rivals: Sequence[Hypothesis] = ()) -> list[Hypothesis]:
        return self._fit_promising(self._network(self._image, crops) if crops else [], rivals)

    def _leftovers(
        self, found: Mapping[ObjectModel, Sequence[Pose]]
    ) -> list[tuple[CropProposal, KeypointPrediction]]:
        """The crops beside these instances, with their keypoints. They are kept until another instance is found."""
        keys = [(model, len(poses)) for model, poses in found.items()]
        new = [key for key in keys if key not in self._read]
        crops = [crop for model, _ in new for crop in self._crops.leftovers(model, found[model])]
        pairs = list(zip(crops, self._network(self._image, crops) if crops else [], strict=True))
        self._read |= {key: [pair for pair in pairs if pair[0].model is key[0]] for key in new}
        return [pair for key in keys for pair in self._read[key]]

    def _fit_promising(
        self, predicted: list[KeypointPrediction], rivals: Sequence[Hypothesis] = ()
    ) -> list[Hypothesis]:
        others = [*predicted, *(rival.keypoints for rival in rivals)]
        promising = [each for each in predicted if self._is_promising(each, others)]
        fits = parallel_map(self._engine.batch_threads, self._fit, promising)
        return [Hypothesis(keypoints, fit) for keypoints, fit in zip(promising, fits, strict=True) if fit]

    def _is_promising(
        self, predicted: KeypointPrediction, others: Sequence[KeypointPrediction | GivenPose]
    ) -> bool:
        settings = self._settings.keypoints
        best = max(each.presence for each in others if each.model is predicted.model)
        needed = max(settings.least_presence, min(best - settings.presence_gap, settings.sure_presence))
        return predicted.presence > needed

    def _fit(self, predicted: KeypointPrediction) -> PoseFit | None:
        settings = fit_settings(self._settings.refinement)
        return fit_pose(predicted.model.keypoints, *predicted.ellipses, self._matrix, settings)
