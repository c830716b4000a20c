"""Frames with a chosen number of a bundle's objects in plain view, which no training or calibration has seen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame, Label
from purse_ros.geometry import Camera, Pose
from purse_ros.networks.crops import turn_towards
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import Canvas
from purse_ros.training.augment import photograph
from purse_ros.training.backgrounds import paintings
from purse_ros.training.scenes import Scene, Stage
from purse_ros.training.simulator import Simulator
from purse_ros.training.workcell import Workcell

_SEED = 2**34  # beyond any training seed
_LARGEST = 0.35  # of the frame's height, for an object's diagonal


def grid_frames(models: Sequence[ObjectModel], objects: int, width: int, height: int) -> Iterator[Frame]:
    """Endless frames. The objects stand one in each cell of a grid, and the bundle's kinds take turns."""
    rng, focal = np.random.default_rng(_SEED), 1.25 * height
    matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    stage = Stage([model.mesh for model in models], [], paintings(20, rng), upright=True)
    columns = min(objects, math.ceil(math.sqrt(objects * width / height)))
    rows, kinds = math.ceil(objects / columns), cycle(range(len(models)))
    pixels = min(1.1 * width / columns, 1.1 * height / rows, _LARGEST * height)
    while True:
        canvas, items = Canvas(matrix, width, height), []
        for cell in range(objects):
            scene, turn = stage.arrange(next(kinds), [], focal / pixels, 0, rng), np.eye(4)
            place = (cell % columns + 0.5) * width / columns, (cell // columns + 0.5) * height / rows, 1
            turn[:3, :3] = turn_towards(np.linalg.solve(matrix, place))
            items.append(replace(scene.items[0], pose=turn @ scene.items[0].pose))
            canvas.draw(items[-1].mesh, items[-1].pose, items[-1].finish)
        rgb = photograph(stage.paint(canvas, Scene(items, scene.up), pixels, rng), 1.0, rng)
        labels = tuple(Label(models[item.index].bop_id, item.pose) for item in items)
        yield Frame(rgb, Camera(matrix, width, height), labels)


def wrist_frames(model: ObjectModel, parts: int, count: int) -> list[Frame]:
    """One scene from all round, with depth, camera poses, and given poses."""
    cell = Workcell(Simulator({model.bop_id: model.mesh}, depth=True), _SEED, 3.0 + parts / 2, parts)
    rng, frames = np.random.default_rng(_SEED), []
    for number in range(count):
        frame = cell.look(*np.radians([137 * number, 40]))
        frames.append(replace(frame, given={model.name: given_poses(frame, model, rng)}))
    return frames


def given_poses(frame: Frame, model: ObjectModel, rng: np.random.Generator) -> Pose:
    """As another estimator might give them: off by 5° and by 5% of the diameter."""
    return disturbed(frame.poses_of(model.bop_id), model, np.radians(5), 0.05 * model.diameter, rng)


def disturbed(
    poses: Pose, model: ObjectModel, angle: float, distance: float, rng: np.random.Generator
) -> Pose:
    """Each pose of a batch, turned about the object's centre and moved by just this much, in random directions."""
    axes, shifts = (
        each / np.linalg.norm(each, axis=1, keepdims=True) for each in rng.normal(size=(2, poses.size, 3))
    )
    rotations = Rotation.from_rotvec(angle * axes).as_matrix() @ poses.rotation
    return Pose(rotations, poses.apply(model.center) + distance * shifts - rotations @ model.center)
