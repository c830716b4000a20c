"""Random tabletop scenes: objects and clutter standing close together, seen from anywhere above."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from purse_ros.networks.crops import Pyramid
from purse_ros.objects.mesh import TEXTURE_SIZE, Mesh
from purse_ros.objects.renderer import MATTE, METAL, PAINTED, Canvas, Finish, Lighting, surface_colors
from purse_ros.objects.resting import ANY, DEFAULT_UP_AXIS, Resting, random_attitude, random_view
from purse_ros.training.backgrounds import paint_print, paint_shape, random_color, random_patch
from purse_ros.training.shapes import SOLIDS, gadget
from purse_ros.training.twins import Build

CLUTTER = -1


@dataclass(frozen=True)
class Item:
    index: int  # which of the stage's objects it is, or CLUTTER
    mesh: Mesh
    pose: np.ndarray  # (4,4), into the camera's frame; clutter is also scaled
    finish: Finish


@dataclass(frozen=True)
class Photo:
    pixels: Pyramid
    projection: np.ndarray  # (3,3), from the scene's rays to those pixels


@dataclass(frozen=True)
class Scene:
    items: list[Item]  # the first lies on the optical axis
    up: np.ndarray  # (3,), in the camera's frame
    photo: Photo | None = None  # a real picture of the scene, which is then not painted
    mimic: int | None = None


class Stage:
    """Everything that scenes are made of. `upright` objects lie as `resting` says of each, or else stand on +z."""

    def __init__(
        self,
        objects: list[Mesh],
        distractors: list[Mesh],
        pictures: list[np.ndarray],
        upright: bool,
        resting: Sequence[str] = (),
        materials: Sequence[str] = (),
    ) -> None:
        self.objects, self._distractors, self.pictures = objects, distractors, pictures
        self.materials = materials or [PAINTED] * len(objects)
        self._resting = [
            Resting(mesh, kind if upright else ANY)
            for mesh, kind in zip(objects, resting or [DEFAULT_UP_AXIS] * len(objects), strict=True)
        ]
        self._builds = {mesh: Build.of(mesh) for mesh in (*objects, *distractors, *SOLIDS)}
        rng = np.random.default_rng(0)
        self._gadgets = [gadget(rng) for _ in range(400)]
        self._printed = [
            solid.textured(
                solid.vertices @ rng.normal(0, 0.5, (3, 2)),
                random_patch(pictures, TEXTURE_SIZE, TEXTURE_SIZE, rng),
            )
            for solid in SOLIDS * 12
        ]
        self._builds |= {
            mesh: self._builds[solid] for mesh, solid in zip(self._printed, SOLIDS * 12, strict=True)
        }

    def arrange(
        self,
        first: int,
        neighbours: list[int],
        distance: float,
        spread: float,
        rng: np.random.Generator,
        mimic: int | None = None,
    ) -> Scene:
        """`first` in the middle, and the others up to `spread` away. Both lengths are in units of its size.

        Clutter takes the colours of the object `mimic`.
        """
        size = self.objects[first if first != CLUTTER else rng.integers(len(self.objects))].diagonal
        view = random_view(rng)
        placed: list[tuple[np.ndarray, float]] = []
        items = []
        for index in [first, *neighbours]:
            mesh, linear, finish = (
                self._object(index, rng)
                if index != CLUTTER
                else self._clutter(size, mimic if not placed or rng.random() < 0.4 else None, rng)
            )
            half = np.abs(linear) @ (mesh.bounds[1] - mesh.bounds[0]) / 2
            radius = 0.7 * float(half[:2].mean())
            center = np.array([0.0, 0.0, half[2]])
            if placed:
                angle = rng.uniform(0, 2 * np.pi)
                reach = placed[0][1] + radius + size * spread * rng.random()
                center += reach * np.cos(angle), reach * np.sin(angle), size * max(0, rng.uniform(-0.8, 0.3))
                if len(placed) == 1 and rng.random() < 0.12:  # It lies on top of the first.
                    center = np.append(rng.normal(0, 0.2 * size, 2), 2 * placed[0][0][2] + 0.7 * half[2])
                elif any(np.linalg.norm(center - other) < 0.8 * (radius + room) for other, room in placed):
                    continue
            placed.append((center, radius))
            pose = np.eye(4)
            pose[:3, :3] = view @ linear
            pose[:3, 3] = view @ (center - placed[0][0] - linear @ mesh.bounds.mean(axis=0))
            pose[2, 3] += distance * size
            items.append(Item(index, mesh, pose, finish))
        return Scene(items, view[:, 2], mimic=mimic)

    def occluded(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """With one more piece of clutter, close in front of the first item and over a part of it."""
        first = scene.items[0]
        center = first.pose[:3] @ np.append(first.mesh.bounds.mean(axis=0), 1)
        size = float(np.linalg.norm(first.pose[:3, :3] * np.ptp(first.mesh.bounds, axis=0)))
        mesh, linear, finish = self._clutter(size, None, rng)
        aside = rng.normal(size=2) - 0.7 * scene.up[:2]  # What stands in front mostly hides the lower part.
        aside *= rng.uniform(0.15, 0.5) / np.linalg.norm(aside)
        pose = np.eye(4)
        pose[:3, :3] = random_view(rng) @ linear
        pose[:3, 3] = center + size * np.append(aside, -0.6) - pose[:3, :3] @ mesh.bounds.mean(axis=0)
        return replace(scene, items=[*scene.items, Item(CLUTTER, mesh, pose, finish)])

    def paint(self, canvas: Canvas, scene: Scene, scale: float, rng: np.random.Generator) -> np.ndarray:
        """Light what is drawn, over a background. `scale` is a typical object's size in pixels."""
        (height, width), up, mimic = canvas.owner.shape, scene.up, scene.mimic
        background = random_patch(self.pictures, width, height, rng)
        if mimic is not None and rng.random() < 0.3:
            color = self._color(mimic, rng)
            background = cv2.transform(
                background, np.column_stack([np.outer(color, [0.4] * 3) + 0.15 * np.eye(3), 80 * color])
            )
        for _ in range(rng.integers(-3, 3)):
            paint_print(background, rng.random(2) * (width, height), scale * rng.uniform(0.4, 1.6), rng)
        for _ in range(rng.integers(-6, 14)):
            center = rng.random(2) * (width, height)
            paint_shape(
                background,
                center,
                scale * rng.uniform(0.08, 0.6),
                self._color(mimic if rng.random() < 0.6 else None, rng),
                rng,
            )
        image = background.astype(np.float32) * np.float32(1 / 255)
        lighting = _random_lighting(up, rng)
        if METAL in self.materials:
            ball = cv2.GaussianBlur(random_patch(self.pictures, 48, 48, rng), (0, 0), rng.uniform(0.7, 5))
            grey = ball.mean(axis=2, keepdims=True)
            lighting = replace(lighting, surroundings=(grey + 0.4 * (ball - grey)) / (0.8 * grey.mean() + 15))
        canvas.shade(image, lighting)
        return cv2.multiply(image, cv2.cvtColor(_shadows(canvas, up, scale, rng), cv2.COLOR_GRAY2RGB))

    def _object(self, index: int, rng: np.random.Generator) -> tuple[Mesh, np.ndarray, Finish]:
        mesh = self.objects[index]
        gain = np.exp(rng.normal(0, 0.09) + rng.normal(0, 0.03, 3)) if mesh.has_colors else random_color(rng)
        attitude, material = self._resting[index].attitude(rng), self.materials[index]
        finish = _finish(gain, rng.normal(0.005, 0.008, 3), rng)
        if material == METAL:
            finish = replace(finish, gloss=rng.uniform(0.3, 1), mirror=rng.uniform(0.4, 0.95))
        return mesh, attitude, replace(finish, gloss=0.1 * finish.gloss) if material == MATTE else finish

    def _clutter(
        self, size: float, mimic: int | None, rng: np.random.Generator
    ) -> tuple[Mesh, np.ndarray, Finish]:
        kind = rng.random()
        gain, offset, stretch = self._color(mimic, rng), np.zeros(3), np.exp(rng.normal(0, 0.45, 3))
        if kind < max(0.3, min(0.01 * len(self._distractors), 0.5)) and self._distractors:
            mesh, stretch = self._distractors[rng.integers(len(self._distractors))], stretch**0.3
            if mesh.has_colors:
                kept = 1.0 if mimic is None and rng.random() < 0.6 else 0.2
                gain, offset = np.full(3, kept), (1 - kept) * gain
        elif kind < 0.65:
            mesh, stretch = self._gadgets[rng.integers(len(self._gadgets))], stretch**0.5
        elif kind < 0.82:
            mesh = SOLIDS[rng.integers(len(SOLIDS))]
        else:
            mesh = self._printed[rng.integers(len(self._printed))]
            gain, offset = (np.ones(3), offset) if mimic is None else (0.15 + 0.6 * gain, 0.6 * gain)
        if self._is_twin(mesh, stretch):
            mesh, stretch = self._gadgets[int(1e6 * kind) % len(self._gadgets)], stretch**0.5
            gain, offset = np.minimum(gain + offset, 1), np.zeros(3)
        stretch *= size * rng.uniform(0.6, 1.6) / np.linalg.norm(stretch * (mesh.bounds[1] - mesh.bounds[0]))
        return mesh, random_attitude(rng.random() < 0.7, rng) * stretch, _finish(gain, offset, rng)

    def _is_twin(self, mesh: Mesh, stretch: np.ndarray) -> bool:
        build = self._builds.get(mesh)
        return build is not None and any(
            build.resembles(self._builds[each], stretch) for each in self.objects
        )

    def _color(self, mimic: int | None, rng: np.random.Generator) -> np.ndarray:
        """Often an object's own colour, so that colour alone does not give the object away."""
        if mimic is None and rng.random() < 0.35:
            mimic = int(rng.integers(len(self.objects)))
        if mimic is None or not self.objects[mimic].has_colors:
            return random_color(rng)
        mesh = self.objects[mimic]
        face = rng.integers(len(mesh.faces), size=1, dtype=np.int32)
        return np.clip(
            surface_colors(mesh, face, np.full((1, 3), 1 / 3))[0] * rng.uniform(0.85, 1.15, 3), 0, 1
        )


def _finish(gain: np.ndarray, offset: np.ndarray, rng: np.random.Generator) -> Finish:
    return Finish(gain, offset, gloss=0.7 * rng.random() ** 2, shininess=int(2 ** rng.integers(2, 7)))


def _random_lighting(up: np.ndarray, rng: np.random.Generator) -> Lighting:
    directions = rng.normal(size=(3, 3)) + up + (0, 0, -0.5)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    ambient = rng.uniform(0.25, 0.85)
    strengths = rng.dirichlet(np.ones(3))[:, None] * (1.05 - ambient) * rng.uniform(1.2, 2.2)
    return Lighting(
        ambient * rng.uniform(0.97, 1.03, 3), directions, strengths * rng.uniform(0.93, 1.07, (3, 3))
    )


def _shadows(canvas: Canvas, up: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
    """(H,W) brightness: darker where something nearer is close by and above, and in broad random patches."""
    nearness = canvas.inverse_depth
    height, width = nearness.shape
    shift = scale * (-0.06 * up[:2] + rng.normal(0, 0.04, 2))
    moved = cv2.warpAffine(
        nearness, np.column_stack([np.eye(2), shift]), (width, height), flags=cv2.INTER_NEAREST
    )
    hidden = np.clip((moved - nearness) * np.float32(40 / max(nearness.max(), 1e-6)) - np.float32(0.5), 0, 1)
    softness = 2 * int(scale * rng.uniform(0.02, 0.08)) + 1
    shade = cv2.blur(hidden, (softness, softness)) * np.float32(rng.uniform(0, 0.6))
    shade[canvas.owner >= 0] *= rng.uniform(0.2, 0.9)
    patches = rng.normal(1, rng.uniform(0, 0.15), (5, 5)).astype(np.float32)
    return (1 - shade) * cv2.resize(patches, (width, height), interpolation=cv2.INTER_CUBIC)
