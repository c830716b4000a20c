"""Labelled real frames as training scenes, for fine-tuning."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame
from purse_ros.networks.crops import Pyramid, turn_towards
from purse_ros.objects.mesh import Mesh
from purse_ros.objects.model import ObjectModel
from purse_ros.objects.renderer import PLAIN
from purse_ros.perception.exposure import brightened
from purse_ros.settings import ExposureSettings
from purse_ros.training.scenes import Item, Photo, Scene

MAX_BYTES = 4 * 10**9
_MIN_VISIBLE = 0.15


class RealFrames:
    def __init__(self, frames: Iterable[Frame], models: tuple[ObjectModel, ...], meshes: list[Mesh]) -> None:
        indices = {model.bop_id: index for index, model in enumerate(models)}
        self.digests: list[str] = []
        self._instances: list[list[tuple[Photo, list[Item]]]] = [[] for _ in models]
        size = 0
        for frame in frames:
            if (size := size + frame.rgb.nbytes) > MAX_BYTES:
                raise ValueError(f"the real frames take over {MAX_BYTES // 10**9} GB decoded. Give fewer.")
            self.digests += frame.digests
            photo = Photo(
                Pyramid(brightened(frame.camera.undistort(frame.rgb), ExposureSettings())),
                frame.camera.matrix,
            )
            labels = [label for label in frame.labels if label.bop_id in indices]
            items = [
                Item(indices[each.bop_id], meshes[indices[each.bop_id]], each.pose, PLAIN) for each in labels
            ]
            for label, item in zip(labels, items, strict=True):
                if _is_in_view(item, frame) and not label.visible_share < _MIN_VISIBLE:
                    others = [other for other in items if other is not item]
                    self._instances[item.index].append((photo, [item, *others]))
        if not any(self._instances):
            raise ValueError(
                f"no real frame shows an object with one of the ids {list(indices)}. Check each obj_id."
            )

    def scene(self, index: int, rng: np.random.Generator) -> Scene | None:
        """One of the object's instances, with the camera turned to face it and rolled; `None` if it has none."""
        if not self._instances[index]:
            return None
        photo, items = self._instances[index][rng.integers(len(self._instances[index]))]
        turn = np.eye(4)
        turn[:3, :3] = (
            turn_towards(_center(items[0])) @ Rotation.from_euler("z", rng.normal(0, 0.3)).as_matrix()
        )
        turned = [Item(item.index, item.mesh, turn.T @ item.pose, item.finish) for item in items]
        return Scene(turned, np.zeros(3), Photo(photo.pixels, photo.projection @ turn[:3, :3]))


def _center(item: Item) -> np.ndarray:
    return item.pose[:3, :3] @ item.mesh.bounds.mean(axis=0) + item.pose[:3, 3]


def _is_in_view(item: Item, frame: Frame) -> bool:
    u, v, depth = frame.camera.matrix @ _center(item)
    return bool(
        depth > item.mesh.diagonal
        and 0 < u < depth * frame.camera.width
        and 0 < v < depth * frame.camera.height
    )
