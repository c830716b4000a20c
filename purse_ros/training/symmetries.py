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
from purse_ros.training.turn_fit import TurnFit

Turn = tuple[np.ndarray, float]  # a unit axis, and how many copies a full turn about it has

_MAX_DISCRETE = 48
_NUMBER = r"-?\d*\.?\d+"
_DECLARATION = re.compile(rf"(.+)=([xyz]|{_NUMBER},{_NUMBER},{_NUMBER}):([2-9]|[1-9]\d|inf)")
_DECLARED_GAP = 0.05  # the share of the bounding box's diagonal by which a symmetry may move the surface
_COLOR_GAP = 0.15
# A shape looks nearly the same if under this share of its surface moves by this much, or changes colour.
_NEAR_SHARE, _NEAR_GAP = 0.2, 0.012
_FITTED_SHARE = 0.125  # in its place for an axis that was moved to fit, since that flatters any shape
_NEAR_STEPS = 6  # that are tried of a near revolution
_ORDERS = (np.inf, 12, 8, 6, 5, 4, 3, 2)  # that are looked for
# Turns of these orders together leave a solid of revolution as the only likely shape.
_REVOLUTION = (2, 3, 5, 7)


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


def _unit_axis(text: str) -> np.ndarray:
    return _axis(text) / np.linalg.norm(_axis(text))


def _axis_text(axis: np.ndarray) -> str:
    return ",".join(f"{value:.3f}" for value in axis)


def _turn(axis: np.ndarray, order: float, center: np.ndarray) -> np.ndarray:
    return turns_about(axis, center, np.array([2 * np.pi / order]))[0]


def _widest(order: float) -> float:
    """The order of the widest turn that this one implies. It fixes their axis best."""
    return 2 if np.isinf(order) else next(each for each in range(2, int(order) + 1) if order % each == 0)


class Shape:
    """A mesh's surface as points. Axes of symmetry pass through its centroid, unless a tab has shifted that."""

    def __init__(self, name: str, mesh: Mesh) -> None:
        self._name, self._size = name, mesh.diagonal
        self._points, self._colors, self._centroid = sample_surface(mesh, 60_000)
        self._tree = KDTree(self._points)
        self._fit = TurnFit(self._tree, self._centroid, self._size)

    def declared(self, turns: list[Turn]) -> Symmetry:
        """The group that the turns generate."""
        axes = [axis for axis, order in turns if np.isinf(order)]
        center = self._center_of(turns)
        generators = [_turn(axis, order, center) for axis, order in turns if np.isfinite(order)]
        group = [np.eye(4)]
        for member in group:  # The list grows until it is closed.
            for product in (member @ generator for generator in generators):
                if not any(self._same_motion(product, known) for known in group):
                    group.append(product)
            if len(group) > _MAX_DISCRETE or len(axes) > 1:
                raise ValueError(
                    f"{self._name} may have {_MAX_DISCRETE} symmetric copies and one `inf` axis. Declare fewer."
                )
        symmetry = Symmetry(np.array(group), axes[0], center) if axes else Symmetry(np.array(group))
        gap = max(map(self._gap, symmetry.transforms))
        if gap > _DECLARED_GAP * self._size:
            raise ValueError(
                f"{self._name} does not have the declared symmetry: it moves the surface by {gap * 1000:.0f} mm. "
                "Check the axis and the order."
            )
        return symmetry

    def nearly_symmetric(self, turns: list[Turn], known: Symmetry) -> tuple[tuple[str, ...], np.ndarray]:
        """Further declarations, for turns that leave it looking alike, and the motions (N,4,4) that they add."""
        plain, fitted = (self._widened(turns, self._declarations(known, fit)) for fit in (False, True))
        # The plain axes are exact where the symmetry is, so the fitted ones must find more.
        options, wider = max(plain, fitted, key=lambda each: len(each[1].transforms))
        stride = 1 if wider.axis is None else CONTINUOUS_STEPS // _NEAR_STEPS
        distinct: list[np.ndarray] = []
        for motion in wider.transforms[::stride] if options else ():
            if not any(
                self._same_motion(motion @ own, each, 0.1)
                for own in known.transforms
                for each in [np.eye(4), *distinct]
            ):
                distinct.append(motion)
        return tuple(options), np.reshape(distinct, (-1, 4, 4))

    def _widened(self, turns: list[Turn], candidates: list[str]) -> tuple[list[str], Symmetry]:
        """Those of the declarations that would be accepted beside the turns, and the group that all make."""
        options, wider = list[str](), Symmetry()
        for option in candidates:
            with suppress(ValueError):
                wider = self.declared(
                    turns + parse_declarations([*options, option], [self._name])[self._name]
                )
                options.append(option)
        return options, wider

    def _declarations(self, known: Symmetry, fit: bool) -> list[str]:
        """Of the turns, about the mesh's own or principal axes, that leave it looking alike and are not `known`.

        With `fit`, an axis may leave the centroid, and a principal one may tilt.
        """
        principal = np.linalg.eigh(np.cov(self._points.T))[1].T
        found: list[tuple[str, np.ndarray, float]] = []
        for start in ["x", "y", "z", *map(_axis_text, principal)]:
            for order in _ORDERS:
                text = self._tilted(start, order) if fit and start not in "xyz" else start
                axis = _unit_axis(text)
                if any(abs(axis @ other) > 0.99 for _, other, _ in found):
                    break
                if self._alike_about(
                    self._center_of([(axis, order)]) if fit else self._centroid, [(axis, order)]
                ):
                    found.append((text, axis, order))
                    break
        new = [
            (text, order)
            for text, axis, order in found
            if not any(
                self._same_motion(_turn(axis, min(order, 15), self._centroid), each, 0.1)
                for each in known.transforms
            )
        ]
        # Revolution about one axis and a flip about a second imply every other flip.
        new.sort(key=lambda turn: -turn[1])
        return [f"{self._name}={text}:{order:g}" for text, order in new[:2]]

    def _tilted(self, text: str, order: float) -> str:
        """The axis near this one about which the turn fits best."""
        axis = _unit_axis(text)
        along = Rotation.from_matrix(self._fit(axis, _widest(order)).rotation).as_rotvec()
        return _axis_text(np.copysign(1, along @ axis) * along / np.linalg.norm(along))

    def _center_of(self, turns: list[Turn]) -> np.ndarray:
        """Where the axes meet: at the centroid, unless only another point makes the turns look alike."""
        if self._alike_about(self._centroid, turns):
            return self._centroid
        # A turn R about the centroid plus d moves the centroid by (I − R) d.
        widest = [(axis, _widest(order)) for axis, order in turns]
        matrices = [np.eye(3) - _turn(*each, self._centroid)[:3, :3] for each in widest]
        shifts = [self._fit(*each).apply(self._centroid) - self._centroid for each in widest]
        center = self._centroid + np.linalg.lstsq(np.vstack(matrices), np.hstack(shifts), rcond=0.01)[0]
        return center if self._alike_about(center, turns + widest, _FITTED_SHARE) else self._centroid

    def _alike_about(self, center: np.ndarray, turns: list[Turn], share: float = _NEAR_SHARE) -> bool:
        return all(
            self._looks_alike(_turn(axis, each, center), share)
            for axis, order in turns
            for each in (_REVOLUTION if np.isinf(order) else (order,))
        )

    def _moved(self, transform: np.ndarray, count: int) -> np.ndarray:
        return self._points[:count] @ transform[:3, :3].T + transform[:3, 3]

    def _gap(self, transform: np.ndarray) -> float:
        """Within which nineteen twentieths of the surface stay."""
        return float(np.quantile(self._tree.query(self._moved(transform, 200))[0], 0.95))

    def _looks_alike(self, transform: np.ndarray, share: float) -> bool:
        moved = self._moved(transform, 400)
        distances, nearest = self._tree.query(moved, distance_upper_bound=_NEAR_GAP * self._size)
        near = np.flatnonzero(np.isfinite(distances))
        recolored = np.abs(self._colors[nearest[near]] - self._colors[near]).max(axis=1) > _COLOR_GAP
        is_near = (len(moved) - len(near) + recolored.sum()) / len(moved) < share
        return bool(is_near and self._gap(transform) < 0.9 * _DECLARED_GAP * self._size)

    @staticmethod
    def _same_motion(first: np.ndarray, second: np.ndarray, within: float = 0.01) -> bool:
        return bool(np.abs(first[:3, :3] - second[:3, :3]).max() < within)
