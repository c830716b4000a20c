"""Frames with a chosen number of a bundle's objects in plain view, which no training or calibration has seen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from purse_ros.datasets.frame import Frame, Label
from purse_ros.geometry import Camera
from purse_ros.networks.crops import turn_towards
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import Canvas
from purse_ros.training.augment import photograph
from purse_ros.training.backgrounds import paintings
from purse_ros.training.scenes import Scene, Stage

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
