"""The demo's last part: the planner moves a wrist camera until the fused set allows a grasp."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from geometry_msgs.msg import PoseArray, PoseStamped
from rclpy.node import Node

from purse_ros.bundle import DEMO_BUNDLE
from purse_ros.calibrating.groups import calibrate_groups
from purse_ros.calibrating.records import Recorder
from purse_ros.datasets.bags.writer import FIXED_FRAME
from purse_ros.estimator import Estimator
from purse_ros.fusion.group_calibration import GroupCalibration
from purse_ros.geometry import Pose
from purse_ros.objects.model import ObjectModel
from purse_ros.ros.demo_graph import DemoGraph
from purse_ros.ros.messages import read_poses
from purse_ros.training.simulator import Simulator
from purse_ros.training.workcell import visits

_SCENES, _VIEWS, _FIRST_SEED = 19, 3, 1000
_MOST_LOOKS = 12
_TOLERANCE = ["-p", "max_degrees:=10.0", "-p", "max_distance:=0.01"]


class GraspReferee(Node):
    """Counts the planner's looks, and keeps its grasp and the part's true pose in the fixed frame."""

    def __init__(self, model: ObjectModel) -> None:
        super().__init__("grasp_referee")
        self.goals: list[PoseStamped] = []
        self.grasps: list[PoseStamped] = []
        self._cameras: list[PoseStamped] = []
        self._labels: list[PoseArray] = []
        self.create_subscription(PoseStamped, "camera_goal", self.goals.append, 10)
        self.create_subscription(PoseStamped, "grasp", self.grasps.append, 10)
        self.create_subscription(PoseStamped, "camera_pose", self._cameras.append, 10)
        self.create_subscription(PoseArray, f"truth/obj_{model.bop_id}", self._labels.append, 10)

    def true_pose(self) -> Pose | None:
        for camera in self._cameras:
            for label in self._labels:
                if label.header.stamp == camera.header.stamp:
                    return (read_poses([camera.pose]) @ read_poses(label.poses)).at(0)
        return None


def run_grasp(ros_args: list[str], epsilon: float) -> None:
    with ExitStack() as stack:
        folder = Path(shutil.copytree(DEMO_BUNDLE, Path(stack.enter_context(TemporaryDirectory()), "bundle")))
        model = _calibrate_groups(folder)
        print(
            "The planner now has a colour camera on an arm, and a gripper that allows 10 deg and 10 mm.",
            flush=True,
        )
        referee = GraspReferee(model)
        fusing = [
            "-p",
            f"fixed_frame:={FIXED_FRAME}",
            "-p",
            "camera_pose:=camera_pose",
            "-p",
            "max_age:=10.0",
        ]
        with DemoGraph(referee, ros_args, folder, epsilon, fusing, _TOLERANCE, "demo_arm") as graph:
            while not (referee.grasps and referee.true_pose()) and len(referee.goals) <= _MOST_LOOKS:
                graph.spin(len(referee.goals))
    if not (referee.grasps and (truth := referee.true_pose())):
        print(f"\nNo set allowed the grasp in {_MOST_LOOKS} looks, so the planner did not try it.")
        return
    angle, distance = truth.gap_to(read_poses([referee.grasps[0].pose]).at(0), model.center)
    print(
        f"\nThe planner looked again {len(referee.goals)} time(s), and grasped the {model.name} "
        f"{np.degrees(angle):.1f} deg and {1000 * distance:.1f} mm from its true pose."
    )


def _calibrate_groups(folder: Path) -> ObjectModel:
    """What `purse calibrate` does with an arm's recordings, unless the bundle has had it done."""
    estimator = Estimator.load(folder, simulated=True)
    (model,), calibration = estimator.bundle.objects, estimator.calibration
    if not GroupCalibration.load(folder, calibration).groups:
        print(f"\nCalibrating on {_VIEWS} views each of {_SCENES} scenes...", flush=True)
        recorder = Recorder(estimator.bundle)
        for frame in visits(
            Simulator({model.bop_id: model.mesh}), range(_FIRST_SEED, _FIRST_SEED + _SCENES), _VIEWS
        ):
            recorder.predict(frame, estimator.pipeline)
        records, rng = list(recorder.records.values()), np.random.default_rng(0)
        calibrate_groups([model], records, estimator.rule.score, {}, rng).save(folder, calibration)
    return model
