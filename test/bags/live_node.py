"""Recording the live node while `purse replay` feeds it, as `ros2 bag record` would, for a test and a benchmark."""

import json
import struct
import sys
import time
from pathlib import Path

from geometry_msgs.msg import PoseArray
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String

from purse_ros.msg import PurseArray

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "test" / "ros"))


def message_types():
    types = get_typestore(Stores.EMPTY)
    types.register(get_typestore(Stores.ROS2_JAZZY).fielddefs)
    for file in (ROOT / "msg").glob("*.msg"):
        types.register(get_types_from_msg(file.read_text(), f"purse_ros/msg/{file.stem}"))
    return types


def record_node(paths, data, count, ids, rate, **parameters):
    """Loop until all `count` frames are answered. The first bag is whole, and the second lacks the images."""
    from ros_graph import Graph

    types = message_types()
    topics = {
        "camera_info": CameraInfo,
        "truth/notes": String,
        "purse_node/purses": PurseArray,
        "image": Image,
    }
    topics |= {f"truth/obj_{number}": PoseArray for number in ids}
    graph, rows = Graph(paths[0].parent), []
    try:
        graph.start("purse_node", **parameters)
        graph.wait(lambda: graph.node.count_subscribers(f"{graph.namespace}/image"))
        for topic, kind in topics.items():

            def keep(data, topic=topic):
                rows.append((topic, time.time_ns(), data))

            graph.node.create_subscription(kind, topic, keep, 100, raw=True)
        graph.start("purse", "replay", data, "--rate", str(rate), "--loop")
        graph.wait(lambda: len(graph.received) > 1)
        rows.clear()  # By now, every subscriber has found its publisher.
        graph.wait(lambda: len(set(_whole(rows, topics).values())) == count, 900)
    finally:
        graph.close()
    whole = _whole(rows, topics)  # Recording starts and stops in the middle of a frame.
    rows = [row for row in rows if row[0] != "purse_node/purses" or _stamp(row[2]) in whole]
    for path, dropped in zip(paths, ("", "image"), strict=True):
        with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
            kinds = {t: f"{k.__module__.partition('.')[0]}/msg/{k.__name__}" for t, k in topics.items()}
            connections = {
                t: writer.add_connection(f"/{t}", kind, typestore=types) for t, kind in kinds.items()
            }
            for topic, stamp, data in rows:
                if topic != dropped:
                    writer.write(connections[topic], stamp, data)


def _stamp(data):
    """In CDR, a header's stamp follows 4 bytes."""
    return struct.unpack_from("<iI", data, 4)


def _whole(rows, topics):
    """The image's id for each stamp that has a message on every topic."""
    stamped = set(topics) - {"truth/notes"}
    stamps = set.intersection(
        *({_stamp(data) for topic, _, data in rows if topic == each} for each in stamped)
    )
    notes = (json.loads(data[8:].partition(b"\0")[0]) for topic, _, data in rows if topic == "truth/notes")
    return {stamp: note["im_id"] for note in notes if (stamp := divmod(note["stamp"], 10**9)) in stamps}
