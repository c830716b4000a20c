"""One simulated scene with a wrist camera that goes where it is told, and parts that can be pushed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame, FrameLocation
from purse_ros.geometry import Pose
from purse_ros.geometry.poses import ORIGIN, looking_at
from purse_ros.training.scenes import CLUTTER
from purse_ros.training.simulator import Simulator, moved

_UP = np.array([0.0, 0.0, 1.0])
_SENSOR_NOISE = 1.5  # grey levels


class Workcell:
    """`parts` copies of the simulator's first object, and clutter. The fixed frame is at the first part, with z up.

    `look` stands `distance` times the part's size from there. Every view has the same light, exposure and focus.
    """

    def __init__(self, simulator: Simulator, seed: int, distance: float, parts: int = 1) -> None:
        self._simulator, self._seed, self._distance = simulator, seed, distance
        self._rng, neighbours = np.random.default_rng(seed), [0] * (parts - 1) + [CLUTTER] * 4
        scene = simulator.stage.arrange(0, neighbours, distance, 1.5, self._rng)
        while sum(item.index == 0 for item in scene.items) < parts:  # Those that overlap are left out.
            scene = simulator.stage.arrange(0, neighbours, distance, 1.5, self._rng)
        self.range = distance * scene.items[0].mesh.diagonal
        upright = Rotation.align_vectors([_UP], [scene.up])[0].as_matrix()
        self._scene = moved(scene, Pose(upright, -self.range * upright[:, 2]).as_matrix())

    def look(self, azimuth: float, elevation: float) -> Frame:
        direction = Rotation.from_euler("yz", [-elevation, azimuth]).apply([1, 0, 0])
        return self.shoot(looking_at(ORIGIN, direction, self.range))

    def shoot(self, camera: Pose) -> Frame:
        scene, light = (
            moved(self._scene, camera.inverse().as_matrix()),
            np.random.default_rng([self._seed, 2]),
        )
        frame = self._simulator.shoot(scene, self._distance, light, self._rng)
        noisy = frame.rgb + _SENSOR_NOISE * self._rng.standard_normal(frame.rgb.shape, np.float32)
        return replace(
            frame, rgb=np.rint(noisy).clip(0, 255).astype(np.uint8), camera_pose=camera.as_matrix()
        )

    def push(self, offset: np.ndarray) -> None:
        """Move the first part, in the fixed frame."""
        first, *others = self._scene.items
        pushed = replace(first, pose=Pose.from_matrix(first.pose).shifted(offset).as_matrix())
        self._scene = replace(self._scene, items=[pushed, *others])


def visits(simulator: Simulator, seeds: Iterable[int], views: int) -> Iterator[Frame]:
    """For each seed a scene, seen from this many random sides that are each at least 30° round from the last."""
    for seed in seeds:
        rng = np.random.default_rng([seed, 3])
        cell = Workcell(simulator, seed, rng.uniform(2.3, 4.5))
        for number, azimuth in enumerate(np.radians(rng.uniform(30, 120, views)).cumsum()):
            frame = cell.look(azimuth, np.radians(rng.uniform(30, 60)))
            yield replace(frame, location=FrameLocation(position=number, scene=seed, image=number))
