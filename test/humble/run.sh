#!/usr/bin/env bash
# Run the programs that install.sh built in the given folder.
set -eo pipefail
cd "$1"
source ros/setup.bash
source purse_env/bin/activate
source ws/install/setup.bash
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
cd "$(mktemp --directory --tmpdir="$PWD/ws")"

python3 - <<'END'
import shutil
from itertools import islice
from pathlib import Path

from purse_ros.bundle import DEMO_BUNDLE
from purse_ros.datasets.bop import write_scene
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.simulator import simulate

shutil.copytree(DEMO_BUNDLE, "bundle")
for seed, name in enumerate(("first", "second"), 7):
    write_scene(Path(name, "test", "000001"), islice(simulate({BOP_ID: tugboat()}, seed), 20))
END

# Two data sets are read by worker processes, each of which imports the `purse` script.
purse replay second --record second_bag
purse calibrate bundle first second_bag --simulated --every-frame --workers 2
purse evaluate bundle first second_bag --simulated --every-frame --workers 2

namespace=/humble_check_$$
trap 'kill $(jobs -p); wait' EXIT
../install/purse_ros/lib/purse_ros/purse_node --ros-args -r __ns:=$namespace -p bundle:=demo -p simulated:=true &
purse replay first --loop --ros-args -r __ns:=$namespace &
timeout 300 python3 - $namespace <<'END'
import sys

import rclpy

from purse_ros.msg import PurseArray

rclpy.init()
node, purses = rclpy.create_node("listener", namespace=sys.argv[1]), []
node.create_subscription(PurseArray, "purse_node/purses", lambda result: purses.extend(result.purses), 10)
while not any(purse.guarantee.in_force for purse in purses):
    rclpy.spin_once(node)
print("The installed node published a set with the promise in force.")
END
