"""Running the pipeline over labelled frames, and keeping what calibration and evaluation need of each."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.calibrating.duplicates import Appearance, DuplicateIndex
from purse_ros.conformal.scores import EXACT, LabelError, Terms
from purse_ros.conformal.source import PoseSource
from purse_ros.datasets.frame import Frame, FrameLocation, Label
from purse_ros.datasets.message_codec import read_estimates, read_failure
from purse_ros.estimate import Estimate
from purse_ros.geometry import Camera, Pose
from purse_ros.geometry.camera import project
from purse_ros.monitor.viewpoints import Viewpoints
from purse_ros.objects.model import ObjectModel
from purse_ros.perception.given_poses import unchecked
from purse_ros.perception.observation import Observation
from purse_ros.perception.pipeline import Pipeline
from purse_ros.perception.pose_input import checked_given_poses
from purse_ros.perception.prediction import Prediction, drift_features

PUBLISHED = "published"  # the score of a recorded set: one distance, which is at most 1 inside it
REPEATED = "repeat another frame"


@dataclass(frozen=True)
class Sighting:
    """One object in one frame: where it truly is, and where it was predicted. Either may be nowhere."""

    truths: Pose  # a batch of N
    visible_shares: np.ndarray  # (N,), NaN where unknown
    predictions: list[Prediction] | list[Estimate]
    distances: dict[str, Terms]  # by score, with a row for each prediction; empty unless there are truths too
    widened: dict[str, Terms] = field(default_factory=dict)  # the same, where the labels have an error
    counted: bool = True  # False where the truth is unknown, or another frame stands for this one
    unchecked: "Sighting | None" = None  # another estimator's poses as it gave them, for the `radius` score

    def calibration_row(self, score: str, draw: float) -> Terms:
        """One set stands for the frame, picked by a uniform `draw`."""
        return (self.widened or self.distances)[score].at(int(draw * len(self.predictions)))

    def uncounted(self) -> "Sighting":
        return Sighting(Pose.stack([]), np.zeros(0), self.predictions, {}, counted=False)


@dataclass(frozen=True)
class Record:
    digest: str
    camera: Camera
    sightings: dict[str, Sighting]  # by object
    drift_features: dict[str, float]
    appearance: Appearance
    location: FrameLocation
    bop_targets: dict[int, int] | None  # the frame's
    simulated: bool = False
    source: str = ""  # the name of the estimator whose poses it had
    camera_pose: Pose | None = None  # in a fixed frame

    def without(self, objects: np.ndarray) -> "Record":
        """With the objects in this mask no longer counted."""
        pairs = zip(self.sightings.items(), objects, strict=True)
        sightings = {name: each.uncounted() if dropped else each for (name, each), dropped in pairs}
        return replace(self, sightings=sightings, appearance=self.appearance.without(objects))


class _Admitted(NamedTuple):
    digest: str
    shown: list[list[Label]]  # for each object, its labels that are in view
    appearance: Appearance


class Recorder:
    """Takes frames one by one. A picture that comes twice counts once, and one that trained the network is refused.

    With `thin`, a frame counts for an object only if it is a new view of it, and no near-duplicate of an earlier one.
    """

    def __init__(
        self,
        bundle: Bundle,
        thin: bool = False,
        label_error: LabelError = EXACT,
        simulated: bool = False,
        source: PoseSource | None = None,
    ) -> None:
        self._simulated, self._source = simulated, source or PoseSource()
        self.records: dict[str, Record] = {}
        self.left_out, self.out_of_view = Counter[str](), Counter[str]()
        self.failures = Counter[str]()  # the node's, in frames by reason
        self.errors: dict[str, LabelError] = {}  # the largest, by object
        self._bundle, self._label_error, self._trained = bundle, label_error, set(bundle.trained_frames)
        self._viewpoints, self._digests = Viewpoints(), set[str]()
        self._duplicates = DuplicateIndex(len(bundle.objects)) if thin else None

    def may_count(self, frame: Frame) -> bool:
        """Whether the frame's picture is needed. If its labels alone say no, it has been taken as a repeat."""
        if self._trained or not self._duplicates:  # Every picture is checked against those that trained.
            return True
        shown = self._shown(frame)
        if self._new_views(frame, shown).any():
            return True
        self._count_out_of_view(frame, shown)
        self.left_out[REPEATED] += 1
        return False

    def predict(self, frame: Frame, pipeline: Pipeline) -> None:
        self.begin(frame, pipeline)()

    def begin(self, frame: Frame, pipeline: Pipeline) -> Callable[[], None]:
        """Start on a frame, in the pipeline's threads. Call what it returns to finish, in the order of the frames."""
        if not (admitted := self._admit(frame)):
            return lambda: None
        observation = observation_of(frame, pipeline, self._source)
        coming = pipeline(observation)

        def finish() -> None:
            found, given = list(coming), list(unchecked(self._bundle, observation))
            sightings = [
                replace(
                    self._predicted(*pair, found), unchecked=self._predicted(*pair, given) if given else None
                )
                for pair in zip(self._bundle.objects, admitted.shown, strict=True)
            ]
            self._keep(frame, admitted, sightings, drift_features(found))

        return finish

    def score(self, frame: Frame, message: Any) -> None:
        """Take the node's `PurseArray` for the frame, in place of running the network."""
        models = self._bundle.objects
        for name in {purse.object_name for purse in message.purses}.difference(each.name for each in models):
            raise ValueError(f"the node published {name!r}, which the bundle lacks. Give the robot's bundle.")
        if admitted := self._admit(frame):
            sightings = [_published(*pair, message) for pair in zip(models, admitted.shown, strict=True)]
            if (reason := read_failure(message)) is not None:  # It is no evidence against ghosts.
                self.failures[reason] += 1
                sightings = [each if each.truths.size else each.uncounted() for each in sightings]
            self._keep(frame, admitted, sightings, {})

    def _admit(self, frame: Frame) -> _Admitted | None:
        """None for a repeat."""
        if self._trained and self._trained.intersection(frame.digests):
            raise ValueError(
                "some of these frames trained the network, so its sets would look better on them than they are. "
                "Give frames that `purse train --real` did not get."
            )
        models, shown = self._bundle.objects, self._shown(frame)
        self._count_out_of_view(frame, shown)
        truths = [
            _poses(each) if frame.knows(m.bop_id) else None for m, each in zip(models, shown, strict=True)
        ]
        appearance = Appearance.of(frame.rgb, models, truths)
        if self._duplicates:
            appearance = appearance.without(
                self._duplicates.repeats(appearance) | ~self._new_views(frame, shown)
            )
        if not appearance.counted.any() or (digest := frame.digest) in self._digests:
            self.left_out[REPEATED] += 1
            return None
        self._digests.add(digest)
        if self._duplicates:
            self._duplicates.add(appearance)
            for model, labels, is_counted in zip(models, shown, appearance.counted, strict=True):
                if is_counted and (pose := _nearest(model, labels)):
                    self._viewpoints.add(model, pose)
        return _Admitted(digest, shown, appearance)

    def _keep(
        self, frame: Frame, admitted: _Admitted, sightings: list[Sighting], features: dict[str, float]
    ) -> None:
        self.records[admitted.digest] = Record(
            admitted.digest,
            frame.camera,
            {model.name: each for model, each in zip(self._bundle.objects, sightings, strict=True)},
            features,
            admitted.appearance,
            frame.location,
            frame.bop_targets,
            self._simulated,
            self._source.name,
            None if frame.camera_pose is None else Pose.from_matrix(frame.camera_pose),
        ).without(~admitted.appearance.counted)

    def _shown(self, frame: Frame) -> list[list[Label]]:
        """Each object's labels that are in view. A tracker also knows where it is while the camera looks away."""
        return [
            [each for each in frame.labels if each.bop_id == model.bop_id and _is_in_view(model, each, frame)]
            for model in self._bundle.objects
        ]

    def _count_out_of_view(self, frame: Frame, shown: list[list[Label]]) -> None:
        for model, labels in zip(self._bundle.objects, shown, strict=True):
            count = sum(each.bop_id == model.bop_id for each in frame.labels)
            self.out_of_view[model.name] += count - len(labels)

    def _new_views(self, frame: Frame, shown: list[list[Label]]) -> np.ndarray:
        """For each object, whether the frame may be a new view. Of one that is absent, only the picture can tell."""
        return np.array(
            [
                frame.knows(model.bop_id)
                and (not (pose := _nearest(model, labels)) or self._viewpoints.is_new(model, pose))
                for model, labels in zip(self._bundle.objects, shown, strict=True)
            ]
        )

    def _predicted(self, model: ObjectModel, labels: list[Label], found: list[Prediction]) -> Sighting:
        truths, own = _poses(labels), [prediction for prediction in found if prediction.model is model]
        scores = own[0].unit_sets if labels and own else {}

        def distances(error: LabelError) -> dict[str, Terms]:
            return {
                score: Terms.stack([each.unit_sets[score].distances(truths, error) for each in own])
                for score in scores
            }

        error = largest_error([self._label_error, *(label.error for label in labels)])
        widened = distances(error) if any(error) else {}
        if widened:
            self.errors[model.name] = largest_error([error, self.errors.get(model.name, error)])
        return Sighting(truths, _shares(labels), own, distances(EXACT), widened)


def observation_of(frame: Frame, pipeline: Pipeline, source: PoseSource) -> Observation:
    poses = checked_given_poses(pipeline.bundle, source, frame.given)
    return Observation(frame.rgb, frame.camera, frame.depth if pipeline.depth_objects else None, poses=poses)


def record(
    bundle: Bundle, frames: Iterable[Frame], device: str | None, precision: str | None = None
) -> list[Record]:
    """Frames that are known to be independent, and so are not thinned."""
    pipeline, recorder = Pipeline(bundle, device, precision, scores=bundle.scores), Recorder(bundle)
    for frame in frames:
        recorder.predict(frame, pipeline)
    return list(recorder.records.values())


def _published(model: ObjectModel, labels: list[Label], message: Any) -> Sighting:
    truths = _poses(labels)
    sets = read_estimates(message, model)
    ratios = [[1 - each.purse.margins(*truths).max()] for each in sets if labels]
    return Sighting(
        truths, _shares(labels), sets, {PUBLISHED: Terms(ratio=np.array(ratios))} if ratios else {}
    )


def _is_in_view(model: ObjectModel, label: Label, frame: Frame) -> bool:
    pixels = project(model.surface, *Pose.from_matrix(label.pose), frame.camera.matrix)
    return bool(((pixels >= 0) & (pixels < (frame.camera.width, frame.camera.height))).all(axis=1).any())


def _nearest(model: ObjectModel, labels: list[Label]) -> Pose | None:
    """By distance, which a pan does not change."""
    instances = _poses(labels)
    return instances.at(np.linalg.norm(instances.apply(model.center), axis=1).argmin()) if labels else None


def _poses(labels: list[Label]) -> Pose:
    return Pose.stack(Pose.from_matrix(label.pose) for label in labels)


def _shares(labels: list[Label]) -> np.ndarray:
    return np.array([label.visible_share for label in labels])


def largest_error(errors: list[LabelError]) -> LabelError:
    return LabelError(*map(max, zip(*errors, strict=True)))


def unseen(records: list[Record], digests: set[str], duplicates: DuplicateIndex) -> list[Record]:
    """The records, less what repeats those earlier frames."""
    fresh = (
        entry.without(duplicates.repeats(entry.appearance))
        for entry in records
        if entry.digest not in digests
    )
    return [entry for entry in fresh if entry.appearance.counted.any()]
