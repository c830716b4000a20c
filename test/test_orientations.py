"""Poses that the keypoints get the wrong way round, and parts that look the same the wrong way round."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from purse_ros.benchmark.scenes import disturbed
from purse_ros.geometry import Pose
from purse_ros.perception.observation import Observation
from purse_ros.perception.orientations import all_around, searched
from purse_ros.perception.pipeline import Pipeline
from purse_ros.settings import OrientationSettings
from purse_ros.training.adoption import adopt_external
from purse_ros.training.objects import read_objects
from purse_ros.training.simulator import simulate


def test_the_search_finds_an_orientation_from_a_wrong_one(estimator, easy_frame):
    pipeline = Pipeline(adopt_external(estimator.bundle.objects), "cpu")
    (model,), truth = pipeline.bundle.objects, easy_frame.poses_of(1).at(0)
    image = pipeline.prepare(Observation(easy_frame.rgb, easy_frame.camera))
    match = partial(pipeline.refiner, image, matrix=easy_frame.camera.matrix)
    rotation = truth.rotation @ Rotation.from_rotvec([1.0, 2.0, -1.0]).as_matrix()
    wrong = Pose(rotation, truth.apply(model.center) - rotation @ model.center)
    best, *_ = searched(match, model, all_around(model, wrong, settings := OrientationSettings()), settings)
    assert np.degrees(best.fit.pose.gap_to(truth, model.center)[0]) < 6


@pytest.fixture(scope="module")
def mount(tmp_path_factory):
    """A plate that a stud on one side keeps from being symmetric."""
    stud = trimesh.creation.box((14, 14, 12)).apply_translation((40, 15, 16))
    path = tmp_path_factory.mktemp("mount") / "mount.stl"
    trimesh.util.concatenate(trimesh.creation.box((120, 70, 20)), stud).export(path)
    return read_objects([path], "mm", None, [], 16).models[0]


@pytest.mark.parametrize("depth", [False, True])
@pytest.mark.slow
def test_a_nearly_symmetric_part_is_never_published_half_a_turn_wrong(mount, depth):
    assert len(mount.near_symmetries) == 3
    blind = adopt_external((mount,))
    errors = {}
    for name, bundle in (("blind", blind), ("wary", replace(blind, objects=(mount,)))):
        pipeline, errors[name] = Pipeline(bundle, "cpu", depth_objects=["mount"] * depth), []
        for number, frame in enumerate(islice(simulate({1: mount.mesh}, 5, depth=depth), 9)):
            truth = frame.poses_of(1).at(0)
            proposal = truth @ Pose.from_matrix(mount.near_symmetries[number % 3])
            observation = Observation(
                frame.rgb, frame.camera, frame.depth, poses={"mount": proposal.at(None)}
            )
            errors[name] += [each.pose.gap_to(truth, mount.center)[0] for each in pipeline(observation)]
    assert sum(each > 2 for each in errors["blind"]) >= 3
    assert max(errors["wary"], default=0) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("depth", [False, True])
def test_a_rough_pose_does_not_lose_to_its_own_half_turn(tmp_path, depth):
    walls = [((8, 36, 34), (26 * side, 7 * side, 25)) for side in (1, -1)]
    boxes = [((100, 50, 8), (0, 0, 4)), *walls, ((10, 12, 5), (55, 15, 2.5))]  # The last is a small tab.
    solids = [trimesh.creation.box(size).apply_translation(place) for size, place in boxes]
    trimesh.util.concatenate(solids).export(tmp_path / "mount.stl")
    (mount,) = read_objects([tmp_path / "mount.stl"], "mm", None, [], 16).models
    bundle = replace(adopt_external((mount,)), objects=(mount,))
    pipeline, errors = Pipeline(bundle, "cpu", depth_objects=["mount"] * depth), []
    rng = np.random.default_rng(0)
    for frame in islice(simulate({1: mount.mesh}, 6, depth=depth), 16):
        truth = frame.poses_of(1)
        rough = disturbed(truth, mount, np.radians(30), 0.02, rng)
        found = pipeline(Observation(frame.rgb, frame.camera, frame.depth, poses={"mount": rough}))
        errors += [each.pose.gap_to(truth.at(0), mount.center)[0] for each in found]
    assert max(errors, default=0) < 0.3
    assert len(errors) >= 7 * depth
