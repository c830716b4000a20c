"""The labelled frame, which every source of data yields."""

import hashlib
from dataclasses import dataclass

import numpy as np

from purse_ros.geometry import Camera


@dataclass(frozen=True)
class Label:
    bop_id: int
    pose: np.ndarray  # (4,4), from the object into the camera's optical frame, in metres
    visible_share: float = float("nan")


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray  # (H,W,3) uint8
    camera: Camera
    labels: tuple[Label, ...]  # every instance in the frame; an object with none is absent

    @property
    def digest(self) -> str:
        """Tells this picture from others, whatever its file is called."""
        return hashlib.sha256(self.rgb.tobytes()).hexdigest()[:16]
