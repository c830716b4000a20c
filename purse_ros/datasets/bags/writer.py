"""Writing frames as a rosbag2 in MCAP, on the topics that `purse replay` publishes."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from purse_ros.datasets.bags.replay_metadata import METADATA_TOPIC, truth_topic, write_metadata
from purse_ros.datasets.bags.storage import zstd
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.labels_file import labels_path
from purse_ros.depth_images import as_millimetres
from purse_ros.geometry import Camera, Pose
from purse_ros.support.files import check_writable

FRAME_ID, FIXED_FRAME = "camera_optical_frame", "world"
DEPTH_TOPIC = "depth/image"
STILLS_RATE = 5.0  # Hz
TYPES = get_typestore(Stores.ROS2_JAZZY)
_WITH_CHECKSUM: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}


def stamped(frames: Iterable[Frame], rate: float | None) -> Iterator[tuple[int, Frame]]:
    """Each frame with a rising stamp in nanoseconds: at `rate` Hz, or else a video's own."""
    stamp = 10**9
    for number, frame in enumerate(frames):
        own = None if rate else frame.location.stamp
        stamp = own if own and (own > stamp or not number) else stamp + round(1e9 / (rate or STILLS_RATE))
        yield stamp, frame


def write_bag(
    path: Path,
    frames: Iterable[Frame],
    bop_ids: Iterable[int],
    simulated: bool = False,
    rate: float | None = None,
) -> int:
    """The bag appears whole or not at all, and never over another. Returns how many frames it has."""
    for taken in (path, labels_path(path)):
        if taken.exists():
            raise ValueError(f"{taken} exists. Choose another name, or remove it.")
    check_writable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    ids, connections, count = list(bop_ids), {}, itertools.count()
    with TemporaryDirectory(".partial", ".", path.parent) as scratch:
        writer = Writer(Path(scratch, path.name), version=8, storage_plugin=StoragePlugin.MCAP)
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        with writer:
            # rosbags stores no CRC, so without this, damage inside a chunk would be read as pixels.
            cast(Any, writer.storage).compressor = partial(zstd.compress, options=_WITH_CHECKSUM)
            for (stamp, frame), _ in zip(stamped(frames, rate), count, strict=False):
                for topic, body in frame_messages(frame, stamp, ids, simulated).items():
                    if topic not in connections:
                        connections[topic] = writer.add_connection(
                            f"/{topic}", body.__msgtype__, typestore=TYPES
                        )
                    writer.write(connections[topic], stamp, TYPES.serialize_cdr(body, body.__msgtype__))
        writer.path.rename(path)
    return next(count)


def frame_messages(frame: Frame, stamp: int, bop_ids: list[int], simulated: bool) -> dict[str, Any]:
    """By topic. An object whose pose is unknown gets no message, since an empty one says that it is absent."""
    head, (height, width) = header(stamp), frame.rgb.shape[:2]
    truths = {
        truth_topic(bop_id): message(
            "geometry_msgs/PoseArray",
            head,
            [pose(each) for each in frame.poses_of(bop_id).unstack()],
        )
        for bop_id in bop_ids
        if frame.knows(bop_id)
    }
    image = message("sensor_msgs/Image", head, height, width, "rgb8", 0, 3 * width, frame.rgb.ravel())
    extras = {}
    if frame.depth is not None:
        steps = as_millimetres(frame.depth)
        layout = *steps.shape, "16UC1", 0, 2 * steps.shape[1]
        extras[DEPTH_TOPIC] = message("sensor_msgs/Image", head, *layout, steps.ravel().view(np.uint8))
    if frame.camera_pose is not None:
        row = Pose.from_matrix(frame.camera_pose).as_xyz_xyzw().tolist()
        parts = message("geometry_msgs/Vector3", *row[:3]), message("geometry_msgs/Quaternion", *row[3:])
        link = header(stamp, FIXED_FRAME), FRAME_ID, message("geometry_msgs/Transform", *parts)
        extras["tf"] = message("tf2_msgs/TFMessage", [message("geometry_msgs/TransformStamped", *link)])
    return {
        **truths,
        **extras,
        METADATA_TOPIC: message("std_msgs/String", write_metadata(frame, stamp, simulated)),
        "camera_info": _camera_info(frame.camera, head),
        "image_rect" if frame.camera.is_stereo else "image": image,
    }


def message(kind: str, *fields: Any) -> Any:
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def header(stamp: int, frame_id: str = FRAME_ID) -> Any:
    return message("std_msgs/Header", message("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame_id)


def pose(value: Pose) -> Any:
    row = value.as_xyz_xyzw().tolist()
    parts = message("geometry_msgs/Point", *row[:3]), message("geometry_msgs/Quaternion", *row[3:])
    return message("geometry_msgs/Pose", *parts)


def _camera_info(camera: Camera, head: Any) -> Any:
    lens = camera.distortion_model, camera.distortion
    matrices = (each.flatten() for each in (camera.matrix, camera.rectification, camera.projection))
    whole = message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return message("sensor_msgs/CameraInfo", head, camera.height, camera.width, *lens, *matrices, 0, 0, whole)
