"""A simulated camera, whose frames are independent draws from the training scenes."""

from collections.abc import Iterator

import numpy as np

from purse_ros.datasets.frame import Frame, Label
from purse_ros.geometry import Camera
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.renderer import Canvas
from purse_ros.training.augment import photograph
from purse_ros.training.backgrounds import paintings
from purse_ros.training.scenes import CLUTTER, Stage

CAMERA = Camera(np.array([[600, 0, 319.5], [0, 600, 239.5], [0, 0, 1]]), 640, 480)
_PAINTINGS_SEED = 2**33  # beyond any training seed, so that no background was trained on


def simulate(meshes: dict[int, Mesh], seed: int, upright: bool = True) -> Iterator[Frame]:
    """Endless frames of the meshes, which are keyed by BOP id, among clutter."""
    ids = list(meshes)
    stage = Stage(list(meshes.values()), [], paintings(40, np.random.default_rng(_PAINTINGS_SEED)), upright)
    rng = np.random.default_rng(seed)
    while True:
        first, *others = rng.permutation(len(ids)).tolist()
        distance = rng.uniform(2.3, 4.5)
        scene = stage.arrange(first, others + [CLUTTER] * 5, distance, 1.5, rng)
        aside = np.eye(4)
        aside[:2, 3] = rng.uniform(-1, 1, 2) * (0.25, 0.17) * distance * stage.objects[first].diagonal
        canvas = Canvas(CAMERA.matrix, CAMERA.width, CAMERA.height)
        for item in scene.items:
            canvas.draw(item.mesh, aside @ item.pose, item.finish)
        rgb = photograph(stage.paint(canvas, scene, 400 / distance, rng), 1.0, rng)
        labels = tuple(
            Label(ids[item.index], aside @ item.pose) for item in scene.items if item.index != CLUTTER
        )
        yield Frame(rgb, CAMERA, labels)
