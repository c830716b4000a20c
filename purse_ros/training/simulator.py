"""A simulated RGB-D camera in the training scenes: independent frames, or an arm's recording of one scene."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame, FrameLocation, Label
from purse_ros.geometry import Camera, Pose
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.raster import DepthBuffer
from purse_ros.objects.renderer import Canvas
from purse_ros.training.augment import photograph
from purse_ros.training.backgrounds import paintings
from purse_ros.training.depth_sensor import sensed
from purse_ros.training.scenes import CLUTTER, Item, Scene, Stage

CAMERA = Camera(np.array([[600, 0, 319.5], [0, 600, 239.5], [0, 0, 1]]), 640, 480)
ARM_RATE = 10  # Hz
_PAINTINGS_SEED = 2**33  # beyond any training seed, so that no background was trained on
_DISTANCES = 2.3, 4.5  # in sizes of the object that the camera looks at
_WALL = 3.0  # times that distance, where the table ends


class Simulator:
    """The meshes are keyed by BOP id. `Stage` describes the other arguments."""

    def __init__(
        self,
        meshes: dict[int, Mesh],
        upright: bool = True,
        depth: bool = False,
        resting: Sequence[str] = (),
        materials: Sequence[str] = (),
    ) -> None:
        pictures = paintings(40, np.random.default_rng(_PAINTINGS_SEED))
        self.stage, self._ids, self._depth = (
            Stage(list(meshes.values()), [], pictures, upright, resting, materials),
            list(meshes),
            depth,
        )

    def scenes(self, seed: int) -> Iterator[Frame]:
        """Endless independent frames, each with the meshes among clutter."""
        rng, sensor = np.random.default_rng(seed), np.random.default_rng([seed, 1])
        while True:
            scene, distance = self._arrange(rng)
            aside = np.eye(4)
            aside[:2, 3] = rng.uniform(-1, 1, 2) * (0.25, 0.17) * distance * scene.items[0].mesh.diagonal
            yield self.shoot(moved(scene, aside), distance, rng, sensor)

    def arm(self, seed: int, views: int) -> Iterator[Frame]:
        """A wrist camera goes once around one still scene in this many frames, and rises and falls on the way."""
        rng, sensor = np.random.default_rng(seed), np.random.default_rng([seed, 1])
        scene, distance = self._arrange(rng)
        center = Pose.from_matrix(scene.items[0].pose).apply(scene.items[0].mesh.bounds.mean(axis=0))
        level, elevation = np.cross(scene.up, (0, 0, 1)), np.arcsin(-scene.up[2])
        for number in count():
            angle = 2 * np.pi * number / views
            tilt = (np.radians(45 + 15 * np.sin(3 * angle)) - elevation) * level / np.linalg.norm(level)
            turn = (Rotation.from_rotvec(-tilt) * Rotation.from_rotvec(angle * scene.up)).as_matrix()
            view = moved(scene, Pose(turn, center - turn @ center).as_matrix())
            # Every view has the same light, background, exposure and focus.
            frame = self.shoot(view, distance, np.random.default_rng([seed, 2]), sensor)
            yield replace(
                frame, location=FrameLocation(image=number, stamp=(ARM_RATE + number) * 10**9 // ARM_RATE)
            )

    def shoot(
        self, scene: Scene, distance: float, rng: np.random.Generator, sensor: np.random.Generator
    ) -> Frame:
        """Depth draws from a generator of its own, so the pictures are the same without it."""
        canvas = Canvas(CAMERA.matrix, CAMERA.width, CAMERA.height)
        for item in scene.items:
            canvas.draw(item.mesh, item.pose, item.finish)
        rgb = photograph(self.stage.paint(canvas, scene, 400 / distance, rng), 1.0, rng)
        labels = tuple(
            Label(
                self._ids[item.index], item.pose, np.count_nonzero(canvas.owner == number) / _whole_area(item)
            )
            for number, item in enumerate(scene.items)
            if item.index != CLUTTER
        )
        table = _table(scene)
        depth = sensed(_true_depth(canvas, table), sensor) if self._depth else None
        return Frame(rgb, CAMERA, labels, depth=depth, camera_pose=table.inverse().as_matrix())

    def _arrange(self, rng: np.random.Generator) -> tuple[Scene, float]:
        first, *others = rng.permutation(len(self._ids)).tolist()
        distance = rng.uniform(*_DISTANCES)
        return self.stage.arrange(first, others + [CLUTTER] * 5, distance, 1.5, rng), distance


def simulate(
    meshes: dict[int, Mesh], seed: int, upright: bool = True, depth: bool = False
) -> Iterator[Frame]:
    return Simulator(meshes, upright, depth).scenes(seed)


def moved(scene: Scene, motion: np.ndarray) -> Scene:
    """By a rigid motion (4,4) in the camera's frame."""
    items = [replace(item, pose=motion @ item.pose) for item in scene.items]
    return replace(scene, items=items, up=motion[:3, :3] @ scene.up)


def _whole_area(item: Item) -> int:
    """In pixels, with nothing in the way, in a picture twice as wide and high."""
    matrix = CAMERA.matrix + np.outer((CAMERA.width / 2, CAMERA.height / 2, 0), (0, 0, 1))
    alone = DepthBuffer(matrix, 2 * CAMERA.width, 2 * CAMERA.height)
    alone.add(item.mesh.vertices, item.mesh.faces, item.pose)
    return max(1, int(np.count_nonzero(alone.inverse_depth)))


def _table(scene: Scene) -> Pose:
    """The fixed frame in the camera's. It lies under the first item, with z up."""
    item, up = scene.items[0], scene.up
    points = Pose.from_matrix(item.pose).apply(item.mesh.vertices)
    middle, heading = points.mean(axis=0), np.cross(up, item.pose[:3, :3] @ (0.8, 0.5, 0.33))
    heading /= np.linalg.norm(heading)
    axes = np.column_stack([heading, np.cross(up, heading), up])
    return Pose(axes, middle + ((points @ up).min() - middle @ up) * up)


def _true_depth(canvas: Canvas, table: Pose) -> np.ndarray:
    """Where nothing is drawn, the background counts as lying on the table, or on a wall behind it."""
    up, (rows, columns) = table.rotation[:, 2], np.indices(canvas.owner.shape, sparse=True)
    x, y, constant = up @ np.linalg.inv(canvas.camera_matrix) / (up @ table.translation)
    background = np.maximum(x * columns + y * rows + constant, 1 / (_WALL * table.translation[2]))
    return (1 / np.where(canvas.owner >= 0, canvas.inverse_depth, background)).astype(np.float32)
