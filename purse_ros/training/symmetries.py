"""Symmetries: reading those that are declared, checking them against the mesh, and noticing those that are not."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from purse_ros.objects.mesh import Mesh
from purse_ros.objects.symmetry import CONTINUOUS_STEPS, Symmetry, turns_about
from purse_ros.training.object_model import sample_surface

Turn = tuple[np.ndarray, float]  # a unit axis, and how many copies a full turn about it has

_MAX_DISCRETE = 48
_NUMBER = r"-?\d*\.?\d+"
_DECLARATION = re.compile(rf"(.+)=([xyz]|{_NUMBER},{_NUMBER},{_NUMBER}):([2-9]|[1-9]\d|inf)")
_DECLARED_GAP = 0.05  # the share of the bounding box's diagonal by which a symmetry may move the surface
_COLOR_GAP = 0.15
# A shape looks nearly the same if under this share of its surface moves by this much, or changes colour.
_NEAR_SHARE, _NEAR_GAP = 0.2, 0.012
_NEAR_STEPS = 6  # that are tried of a near revolution


def from_bop(info: dict[str, Any]) -> Symmetry:
    """From an entry of `models_info.json`, which is in millimetres."""
    discrete = np.array([np.eye(4).ravel(), *info.get("symmetries_discrete", [])], float).reshape(-1, 4, 4)
    discrete[:, :3, :3] = Rotation.from_matrix(discrete[:, :3, :3]).as_matrix()
    discrete[:, :3, 3] *= 0.001
    continuous = info.get("symmetries_continuous", [])
    if len(continuous) > 1:
        raise ValueError("an object may have one axis of revolution, not several")
    if not continuous:
        return Symmetry(discrete)
    axis, offset = (np.array(continuous[0][key], float) for key in ("axis", "offset"))
    return Symmetry(discrete, axis / np.linalg.norm(axis), offset * 0.001)


def parse_declarations(declared: list[str], names: list[str]) -> dict[str, list[Turn]]:
    turns: dict[str, list[Turn]] = {name: [] for name in names}
    for text in declared:
        match = _DECLARATION.fullmatch(text)
        if not match or match[1] not in names or not (axis := _axis(match[2])).any():
            raise ValueError(
                f"symmetry {text!r} is not NAME=AXIS:ORDER, such as {names[0]}=z:2 or {names[0]}=z:inf. "
                f"The names are {', '.join(names)}."
            )
        turns[match[1]].append((axis / np.linalg.norm(axis), float(match[3])))
    return turns


def _axis(text: str) -> np.ndarray:
    return np.eye(3)["xyz".index(text)] if text in "xyz" else np.array(text.split(","), float)


class Shape:
    """A mesh's surface as points. Every axis of symmetry passes through its centroid."""

    def __init__(self, name: str, mesh: Mesh) -> None:
        self._name, self._size = name, mesh.diagonal
        self._points, self._colors, self._center = sample_surface(mesh, 60_000)
        self._tree = KDTree(self._points)

    def declared(self, turns: list[Turn]) -> Symmetry:
        """The group that the turns generate."""
        axes = [axis for axis, order in turns if np.isinf(order)]
        generators = [self._turn(axis, order) for axis, order in turns if np.isfinite(order)]
        group = [np.eye(4)]
        for member in group:  # The list grows until it is closed.
            for product in (member @ generator for generator in generators):
                if not any(self._same_motion(product, known) for known in group):
                    group.append(product)
            if len(group) > _MAX_DISCRETE or len(axes) > 1:
                raise ValueError(
                    f"{self._name} may have {_MAX_DISCRETE} symmetric copies and one `inf` axis. Declare fewer."
                )
        symmetry = Symmetry(np.array(group), axes[0], self._center) if axes else Symmetry(np.array(group))
        gap = max(map(self._gap, symmetry.transforms))
        if gap > _DECLARED_GAP * self._size:
            raise ValueError(
                f"{self._name} does not have the declared symmetry: it moves the surface by {gap * 1000:.0f} mm. "
                "Check the axis and the order."
            )
        return symmetry

    def nearly_symmetric(self, turns: list[Turn], known: Symmetry) -> tuple[tuple[str, ...], np.ndarray]:
        """Further declarations, for turns that leave it looking alike, and the motions (N,4,4) that they add."""
        options, motions = list[str](), list[np.ndarray]()
        for option in self._declarations(known):
            with suppress(ValueError):  # Only what would be accepted is suggested.
                wider = self.declared(
                    turns + parse_declarations([*options, option], [self._name])[self._name]
                )
                stride = 1 if wider.axis is None else CONTINUOUS_STEPS // _NEAR_STEPS
                options, motions = [*options, option], list(wider.transforms[::stride])
        distinct: list[np.ndarray] = []
        for motion in motions:
            if not any(
                self._same_motion(motion @ own, each, 0.1)
                for own in known.transforms
                for each in [np.eye(4), *distinct]
            ):
                distinct.append(motion)
        return tuple(options), np.reshape(distinct, (-1, 4, 4))

    def _declarations(self, known: Symmetry) -> list[str]:
        """Of the turns, about the mesh's own or principal axes, that leave it looking alike and are not `known`."""
        principal = np.linalg.eigh(np.cov(self._points.T))[1].T
        found: list[tuple[str, np.ndarray, float]] = []
        for text in ["x", "y", "z", *(",".join(f"{value:.3f}" for value in axis) for axis in principal)]:
            axis = _axis(text) / np.linalg.norm(_axis(text))
            if any(abs(axis @ other) > 0.99 for _, other, _ in found):
                continue
            # These shares of a turn together leave a solid of revolution as the only likely shape.
            orders: dict[float, tuple[int, ...]] = {
                np.inf: (7, 5, 3, 2),
                **{order: (order,) for order in (12, 8, 6, 5, 4, 3, 2)},
            }
            for order, tests in orders.items():
                if all(self._looks_alike(self._turn(axis, test)) for test in tests):
                    found.append((text, axis, order))
                    break
        new = [
            (text, order)
            for text, axis, order in found
            if not any(
                self._same_motion(self._turn(axis, min(order, 15)), each, 0.1) for each in known.transforms
            )
        ]
        # Revolution about one axis and a flip about a second imply every other flip.
        new.sort(key=lambda turn: -turn[1])
        return [f"{self._name}={text}:{order:g}" for text, order in new[:2]]

    def _turn(self, axis: np.ndarray, order: float) -> np.ndarray:
        return turns_about(axis, self._center, np.array([2 * np.pi / order]))[0]

    def _gaps(self, transform: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """How far moved points lie from the surface, and how much the colour differs there."""
        distances, nearest = self._tree.query(self._points[:count] @ transform[:3, :3].T + transform[:3, 3])
        return distances, np.abs(self._colors[nearest] - self._colors[:count]).max(axis=1)

    def _gap(self, transform: np.ndarray) -> float:
        """Within which nineteen twentieths of the surface stay."""
        return float(np.quantile(self._gaps(transform, 200)[0], 0.95))

    def _looks_alike(self, transform: np.ndarray) -> bool:
        distances, colors = self._gaps(transform, 400)
        is_near = np.mean((distances > _NEAR_GAP * self._size) | (colors > _COLOR_GAP)) < _NEAR_SHARE
        return bool(is_near and self._gap(transform) < 0.9 * _DECLARED_GAP * self._size)

    @staticmethod
    def _same_motion(first: np.ndarray, second: np.ndarray, within: float = 0.01) -> bool:
        return bool(np.abs(first[:3, :3] - second[:3, :3]).max() < within)
