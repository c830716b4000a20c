"""Rendered recordings with known truth, and bags as other people's robots write them, for tests and benchmarks."""

from dataclasses import replace

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from purse_ros.datasets.bags.writer import FRAME_ID, TYPES, frame_messages, header, message, pose
from purse_ros.datasets.frame import Frame, Label
from purse_ros.geometry import Camera, Pose
from purse_ros.labelling.board import Board
from purse_ros.objects.renderer import Canvas, Finish, Lighting
from purse_ros.training.backgrounds import paintings
from purse_ros.training.demo_object import BOP_ID, tugboat

START, PERIOD = 1_700_000_000 * 10**9, 10**8
BOARD, BOARD_OPTIONS = Board(7, 5, 0.035, 0.02625), ["--board", "7x5", "--square", "0.035"]
CAMERA = Camera([[600, 0, 319.5], [0, 600, 239.5], [0, 0, 1]], 640, 480, [-0.12, 0.05, 0.001, -0.001, 0])
CORNERS = np.array([[-72, 35, -10], [-72, -35, -10], [35, 26, 32.5], [-13, -26, 32.5], [73, 0, -10]]) / 1000
_TABLE_PIXELS, _TABLE_ORIGIN = 2000, np.array([-0.6, -0.6])  # a metre; in the board's frame


def rigid(degrees=(0, 0, 0), translation=(0, 0, 0)):
    return Pose(
        Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), np.array(translation, float)
    ).as_matrix()


def orbit(count, seed):
    """Frames of the tugboat beside a board, through a distorting lens from all round; and the board's poses."""
    rng, mesh = np.random.default_rng(seed), tugboat()
    table = cv2.resize(paintings(1, np.random.default_rng(5))[0], (3000, 3000)) // 3 + 90
    table[1170:1580, 1170:1720] = 235
    table[1200:1550, 1200:1690] = (25 + BOARD.picture(70) * (210 / 255))[..., None]
    table = cv2.GaussianBlur(table, (0, 0), 1.0)
    to_board = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, _TABLE_PIXELS]]) / _TABLE_PIXELS
    to_board[:2, 2] += _TABLE_ORIGIN
    standing = rigid(
        (180, 0, rng.uniform(-25, 25)), (0.12, 0.26, -0.04)
    )  # The board's z points into the table.

    # Each is rendered by a wider pinhole at twice the size, and then seen through the lens.
    fine = np.array([[1200, 0, 719.5], [0, 1200, 539.5], [0, 0, 1]])
    grid = np.dstack(np.meshgrid(np.arange(1280.0), np.arange(960.0))).reshape(-1, 1, 2) / 2 - 0.25
    lens = cv2.undistortPoints(grid, CAMERA.matrix, CAMERA.distortion, P=fine).reshape(960, 1280, 2)
    frames, scenes = [], []
    for turn in np.linspace(0, 360, count, endpoint=False) + rng.uniform(0, 360):
        aside = rigid((*rng.normal(0, 2, 2), rng.normal(0, 8)), (0, 0, 0))
        scene = (
            aside
            @ rigid((-rng.uniform(25, 50), 0, 0), (0, 0, rng.uniform(0.55, 0.7)))
            @ rigid((0, 0, turn))
            @ rigid(translation=(-0.12, -0.17, 0))
        )
        image = cv2.warpPerspective(table, fine @ scene[:3, [0, 1, 3]] @ to_board, (1440, 1080))
        image = image.astype(np.float32) / 255
        canvas = Canvas(fine, 1440, 1080)
        canvas.draw(mesh, scene @ standing, Finish(np.ones(3), np.zeros(3), 0.1, 8))
        light = scene[:3, :3] @ (0.3, 0.4, -0.866)
        canvas.shade(image, Lighting(np.full(3, 0.55), light[None], np.full((1, 3), 0.5)))
        seen = cv2.remap(image, lens.astype(np.float32), None, cv2.INTER_LINEAR)
        seen = 255 * cv2.resize(seen, (640, 480), interpolation=cv2.INTER_AREA)
        rgb = (seen + 2 * rng.standard_normal(seen.shape, np.float32)).clip(0, 255).astype(np.uint8)
        frames.append(Frame(rgb, CAMERA, (Label(BOP_ID, scene @ standing),)))
        scenes.append(scene)
    return frames, scenes


def camera_messages(frames, stamps=None, codec=None):
    """As (topic, recorder's time, message). An image is recorded 30 ms after it was taken."""
    rows = []
    for number, frame in enumerate(frames):
        time = START + number * PERIOD
        parts = frame_messages(frame, time if stamps is None else stamps[number], [], False)
        image, topic = parts["image"], "/camera/image_raw"
        if codec:
            data = cv2.imencode(f".{codec}", frame.rgb[..., ::-1])[1].ravel()
            image = message(
                "sensor_msgs/CompressedImage", image.header, f"rgb8; {codec} compressed bgr8", data
            )
            topic += "/compressed"
        rows += [
            ("/camera/camera_info", time + 30_000_000, parts["camera_info"]),
            (topic, time + 30_000_000, image),
        ]
    return rows


def pose_row(topic, stamp, matrix, frame_id=FRAME_ID):
    return (
        topic,
        stamp,
        message("geometry_msgs/PoseStamped", header(stamp, frame_id), pose(Pose.from_matrix(matrix))),
    )


def truth_messages(frames, topic="/mocap/pose"):
    return [
        pose_row(topic, START + number * PERIOD, frame.labels[0].pose) for number, frame in enumerate(frames)
    ]


def tf_row(stamp, parent, child, matrix, topic="/tf"):
    parts = pose(Pose.from_matrix(matrix))
    shift = message("geometry_msgs/Vector3", parts.position.x, parts.position.y, parts.position.z)
    transform = message("geometry_msgs/Transform", shift, parts.orientation)
    link = message("geometry_msgs/TransformStamped", header(stamp, parent), child, transform)
    return topic, stamp, message("tf2_msgs/TFMessage", [link])


def arm_messages(scenes):
    """The camera's motion, as TF from the frame `base`."""
    base = rigid((30, 40, 50), (1, 2, 3))
    return [
        tf_row(START + n * PERIOD, "base", FRAME_ID, base @ np.linalg.inv(s)) for n, s in enumerate(scenes)
    ]


def recorded_pixel(frame, point):
    """Where the lens shows a point of the frame's first object."""
    seen = frame.labels[0].pose[:3] @ np.append(point, 1)
    return cv2.projectPoints(seen, np.zeros(3), np.zeros(3), CAMERA.matrix, CAMERA.distortion)[0].ravel()


def write(path, rows, storage="MCAP", compression="NONE", types=TYPES):
    """`storage` is MCAP, SQLITE3 or ROS1."""
    if storage == "ROS1":
        types, writer = get_typestore(Stores.EMPTY), rosbag1.Writer(path)
        types.register(get_typestore(Stores.ROS1_NOETIC).fielddefs)
        types.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
        )
        if compression != "NONE":
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, time, body in sorted(rows, key=lambda row: row[1]):
            kind = body.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=types)
            is_ros1 = storage == "ROS1"
            data = (
                types.serialize_ros1(_in_ros1(body, types), kind)
                if is_ros1
                else types.serialize_cdr(body, kind)
            )
            writer.write(connections[topic], time, data)
    return path


def _in_ros1(value, types):
    if isinstance(value, list):
        return [_in_ros1(each, types) for each in value]
    if not hasattr(value, "__msgtype__"):
        return value
    names = [name.lower() for name, _ in types.fielddefs[value.__msgtype__][1]]
    return types.types[value.__msgtype__](*(_in_ros1(getattr(value, name, 0), types) for name in names))


def tiny(frames):
    """The frames at a tenth of the size, where no network has to see them."""
    camera = Camera(np.diag([0.1, 0.1, 1]) @ frames[0].camera.matrix, 64, 48)
    return [
        replace(frame, rgb=np.ascontiguousarray(frame.rgb[::10, ::10]), camera=camera) for frame in frames
    ]
