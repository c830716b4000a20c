"""Scenes as a robot meets them, for the tests and the experiments: identical parts, a wrist's orbit, motion blur."""

from dataclasses import replace
from itertools import count

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame, Label
from purse_ros.geometry import Pose
from purse_ros.objects.renderer import Canvas
from purse_ros.training.augment import photograph
from purse_ros.training.backgrounds import paintings
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.scenes import CLUTTER, Stage
from purse_ros.training.simulator import CAMERA


def stage(seed):
    """Its backgrounds trained nothing."""
    return Stage([tugboat()], [], paintings(20, np.random.default_rng(2**35 + seed)), upright=True)


def shoot(stage, scene, distance, rng):
    canvas, labels = Canvas(CAMERA.matrix, 640, 480), []
    for item in scene.items:
        canvas.draw(item.mesh, item.pose, item.finish)
    for number, item in enumerate(scene.items):
        if item.index != CLUTTER:
            alone = Canvas(CAMERA.matrix + np.outer((320, 240, 0), (0, 0, 1)), 1280, 960)
            alone.draw(item.mesh, item.pose)
            labels.append(
                Label(BOP_ID, item.pose, (canvas.owner == number).sum() / max(1, (alone.owner == 0).sum()))
            )
    return Frame(photograph(stage.paint(canvas, scene, 400 / distance, rng), 1.0, rng), CAMERA, tuple(labels))


def crowds(seed):
    """Endless frames of 2 to 6 tugboats close together, among clutter."""
    rng, props = np.random.default_rng(seed), stage(seed)
    for number in count():
        boats, scene = 2 + number % 5, None
        while not scene or sum(item.index == 0 for item in scene.items) != boats:
            distance, neighbours = rng.uniform(3.5, 6), [0] * (boats - 1) + [CLUTTER] * int(rng.integers(5))
            scene = props.arrange(0, neighbours, distance, rng.uniform(0.6, 1.5), rng)
        yield shoot(props, scene, distance, rng)


def orbit(props, seed, views):
    """Once around one tugboat among clutter. Every view has the same light, background, exposure and focus."""
    rng = np.random.default_rng(seed)
    distance = rng.uniform(2.3, 4.5)
    scene = props.arrange(0, [CLUTTER] * 5, distance, 1.5, rng)
    center = scene.items[0].pose[:3, 3]
    for angle in np.linspace(0, 2 * np.pi, views, endpoint=False):
        turn = Rotation.from_rotvec(angle * scene.up).as_matrix()
        motion = Pose(turn, center - turn @ center).as_matrix()
        items = [replace(item, pose=motion @ item.pose) for item in scene.items]
        yield shoot(props, replace(scene, items=items), distance, np.random.default_rng([seed, 1]))


def with_noise(pixels, rng):
    return np.clip(np.rint(pixels + 2 * rng.standard_normal(pixels.shape, np.float32)), 0, 255).astype(
        np.uint8
    )


def smeared(rgb, length, angle=0.0):
    """The picture moves this many pixels during an exposure that starts at the stamp."""
    kernel = np.zeros((2 * length + 1, 2 * length + 1), np.float32)
    end = np.rint(length + (length - 1) * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    cv2.line(kernel, (length, length), end.tolist(), 1)
    return cv2.filter2D(rgb, -1, kernel / kernel.sum())


def panned(frame, pan, tilt=0.0):
    """The camera turns on the spot."""
    turn, matrix = Pose(Rotation.from_rotvec([tilt, pan, 0]).as_matrix(), np.zeros(3)), frame.camera.matrix
    rgb = cv2.warpPerspective(
        frame.rgb, matrix @ turn.rotation @ np.linalg.inv(matrix), frame.rgb.shape[1::-1]
    )
    labels = tuple(replace(label, pose=turn.as_matrix() @ label.pose) for label in frame.labels)
    return replace(frame, rgb=rgb, labels=labels)
