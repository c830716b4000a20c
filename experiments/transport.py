"""How many of a 30 Hz camera's frames reach the node: python experiments/transport.py"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test" / "ros"))

from ros_graph import Graph  # noqa: E402

from purse_ros.ros.messages import image_message  # noqa: E402
from purse_ros.ros.running import ros_context  # noqa: E402

FRAMES = 150
PROFILE = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")  # from Kilted on, and before


def run_camera(width: int, height: int, reliability: str) -> None:
    with ros_context():
        qos = 5 if reliability == "reliable" else qos_profile_sensor_data
        images = rclpy.create_node("camera").create_publisher(Image, "image", qos)
        image = image_message(np.zeros((height, width, 3), np.uint8), Header())
        while not images.get_subscription_count():
            time.sleep(0.1)
        time.sleep(2)
        for _ in range(FRAMES):
            images.publish(image)
            time.sleep(1 / 30)
        time.sleep(4)


def main() -> None:
    """No camera info is sent, so the node only receives."""
    with tempfile.TemporaryDirectory() as folder:
        graph, before = Graph(Path(folder)), 0
        try:
            graph.start("purse_node", bundle="demo")
            graph.diagnostic("camera")
            for reliability, has_profile in (
                ("reliable", False),
                ("best effort", False),
                ("best effort", True),
            ):
                if has_profile:
                    os.environ.update(
                        dict.fromkeys(PROFILE, str(ROOT / "config" / "fastdds_large_images.xml"))
                    )
                for size in (("640", "480"), ("1920", "1080")):
                    graph.start("python", __file__, *size, reliability).wait()
                    count = int(graph.diagnostic("camera")[2]["received"]) - before
                    print(
                        f"{reliability}{', with the profile' * has_profile}, {'×'.join(size)}: {count} of {FRAMES}"
                    )
                    before += count
        finally:
            graph.close()


if __name__ == "__main__":
    if sys.argv[1:]:
        run_camera(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    else:
        main()
