"""The demo's simulated camera, as a process."""

from purse_ros.ros.replay import Replay
from purse_ros.ros.running import ros_context
from purse_ros.training.demo_object import BOP_ID, tugboat
from purse_ros.training.simulator import simulate

_SEED = 2  # The demo bundle is calibrated on seed 1.
_RATE = 4.0

if __name__ == "__main__":
    with ros_context():
        Replay([BOP_ID]).play(simulate({BOP_ID: tugboat()}, _SEED), _RATE)
