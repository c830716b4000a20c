"""Scenes as a robot meets them, for the tests and the experiments: identical parts, a wrist's orbit, motion blur."""

from dataclasses import replace
from itertools import count

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Pose
from purse_ros.geometry.camera import project
from purse_ros.objects.raster import DepthBuffer
from purse_ros.training.backgrounds import paintings, random_patch
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.scenes import CLUTTER, Stage
from purse_ros.training.simulator import Simulator, moved


def stage(seed, depth=False):
    """A simulator whose backgrounds trained nothing."""
    simulator = Simulator({BOP_ID: tugboat()}, depth=depth)
    simulator.stage = Stage([tugboat()], [], paintings(20, np.random.default_rng(2**35 + seed)), upright=True)
    return simulator


def crowds(seed):
    """Endless frames of 2 to 6 tugboats close together, among clutter."""
    rng, props = np.random.default_rng(seed), stage(seed)
    for number in count():
        boats, scene = 2 + number % 5, None
        while not scene or sum(item.index == 0 for item in scene.items) != boats:
            distance, neighbours = rng.uniform(3.5, 6), [0] * (boats - 1) + [CLUTTER] * int(rng.integers(5))
            scene = props.stage.arrange(0, neighbours, distance, rng.uniform(0.6, 1.5), rng)
        yield props.shoot(scene, distance, rng, rng)


def orbit(props, seed, views):
    """Once around one tugboat among clutter. Every view has the same light, background, exposure and focus."""
    rng = np.random.default_rng(seed)
    distance = rng.uniform(2.3, 4.5)
    scene = props.stage.arrange(0, [CLUTTER] * 5, distance, 1.5, rng)
    center = scene.items[0].pose[:3, 3]
    for angle in np.linspace(0, 2 * np.pi, views, endpoint=False):
        turn = Rotation.from_rotvec(angle * scene.up).as_matrix()
        motion = Pose(turn, center - turn @ center).as_matrix()
        yield props.shoot(moved(scene, motion), distance, np.random.default_rng([seed, 1]), rng)


def camera_offset(error, rng):
    """(4,4): a hand-eye error of just this angle and distance, in random directions."""
    axis, shift = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
    return Pose(Rotation.from_rotvec(error[0] * axis).as_matrix(), error[1] * shift).as_matrix()


def silhouette(frame, model):
    buffer = DepthBuffer(frame.camera.matrix, frame.camera.width, frame.camera.height)
    buffer.add(model.mesh.vertices, model.mesh.faces, frame.poses_of(model.bop_id).at(0).as_matrix())
    return buffer.owner >= 0


def one_side(frame, model, share, rng):
    """A mask that comes from a random side, as far as to cover this share of the object."""
    rows, columns = np.indices(frame.rgb.shape[:2])
    angle, (x, y) = (
        rng.uniform(0, 2 * np.pi),
        project(model.center[None], *frame.poses_of(model.bop_id).at(0), frame.camera.matrix)[0],
    )
    along, shown = np.cos(angle) * columns + np.sin(angle) * rows, silhouette(frame, model)
    is_near = np.hypot(columns - x, rows - y) < 1.5 * np.sqrt(shown.sum())
    return is_near & (along <= np.quantile(along[shown], share))


def hidden(frame, model, share, rng):
    """A painted board stands in front of this share of the object, in the picture and in the depth."""
    mask, (height, width) = one_side(frame, model, share, rng), frame.rgb.shape[:2]
    paint = random_patch(paintings(1, rng), width, height, rng)
    distance = (
        frame.poses_of(model.bop_id).at(0).apply(model.center)[2] - rng.uniform(0.5, 1.5) * model.diameter
    )
    depth = np.where(mask, distance, frame.depth).astype(np.float32)
    return replace(frame, rgb=np.where(mask[..., None], paint, frame.rgb), depth=depth)


def with_holes(frame, model, share, rng):
    """This share of the object returns no depth, in one piece."""
    return replace(frame, depth=np.where(one_side(frame, model, share, rng), np.float32(0), frame.depth))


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
