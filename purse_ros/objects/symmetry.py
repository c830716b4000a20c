"""The rigid motions that leave an object looking the same."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

CONTINUOUS_STEPS = 120


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Discrete motions (D,4,4), identity first, and at most one axis of revolution through `offset`."""

    discrete: np.ndarray = field(default_factory=lambda: np.eye(4)[None])
    axis: np.ndarray | None = None
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @cached_property
    def transforms(self) -> np.ndarray:
        """(S,4,4): the one list that scores and membership both try."""
        if self.axis is None:
            return self.discrete
        turns = turns_about(
            self.axis, self.offset, np.arange(CONTINUOUS_STEPS) * 2 * np.pi / CONTINUOUS_STEPS
        )
        return (self.discrete[:, None] @ turns).reshape(-1, 4, 4)

    def facing_copies(self, pose: np.ndarray) -> np.ndarray:
        """(D,4,4): the discrete copies of a pose, each turned about the axis to show the camera one side."""
        copies = pose @ self.discrete
        if self.axis is None:
            return copies
        front = np.cross(self.axis, np.eye(3)[np.abs(self.axis).argmin()])
        viewpoints = np.linalg.inv(copies)[:, :3, 3] - self.offset
        angles = np.arctan2(viewpoints @ np.cross(self.axis, front), viewpoints @ front)
        return copies @ turns_about(self.axis, self.offset, angles)

    def to_json(self) -> dict[str, Any]:
        axis = None if self.axis is None else self.axis.tolist()
        return {"discrete": self.discrete.tolist(), "axis": axis, "offset": self.offset.tolist()}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Symmetry":
        axis = None if value["axis"] is None else np.array(value["axis"], float).reshape(3)
        discrete = np.array(value["discrete"], float).reshape(-1, 4, 4)
        return cls(discrete, axis, np.array(value["offset"], float).reshape(3))


def turns_about(axis: np.ndarray, offset: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """(N,4,4) rotations about the line through `offset` along the unit vector `axis`."""
    turns = np.tile(np.eye(4), (len(angles), 1, 1))
    turns[:, :3, :3] = Rotation.from_rotvec(np.outer(angles, axis)).as_matrix()
    turns[:, :3, 3] = offset - turns[:, :3, :3] @ offset
    return turns


def near_symmetry_advice(name: str, options: Sequence[str]) -> str:
    words = shlex.join(word for option in options for word in ("--symmetry", option))
    return (
        f"{name} looks the same, or nearly, when it is turned. Frames that cannot tell those poses apart get no set. "
        f"If either pose will do, make its bundle with: {words}"
    )
