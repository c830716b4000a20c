"""The demo's simulated camera, as a process."""

from purse_ros.bundle import DEMO_BUNDLE, Bundle
from purse_ros.ros.replay import Replay
from purse_ros.ros.running import ros_context
from purse_ros.training.simulator import simulate

_SEED = 2  # The demo bundle is calibrated on seed 1.
_RATE = 4.0

if __name__ == "__main__":
    meshes = {model.bop_id: model.mesh for model in Bundle.load(DEMO_BUNDLE).objects}
    with ros_context():
        Replay(meshes).play(simulate(meshes, _SEED, depth=True), _RATE)
