"""Start purse_node: ros2 launch purse_ros purse.launch.py bundle:=FOLDER image:=TOPIC camera_info:=TOPIC"""

import json
import tempfile
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription

# Each overrides the parameter file where it is given.
PARAMETERS = {
    "bundle": (str, "The folder of a calibrated bundle, or demo."),
    "epsilon": (float, "The share of sets that may miss the true pose."),
    "delta": (float, "The share of calibrations that may miss more often than that."),
    "score": (str, "pose, ellipse, ball, vote or radius."),
    "device": (str, "auto, cpu, cuda or cuda:N."),
    "precision": (str, "auto, int8, float32 or float16."),
    "threads": (int, "Threads that work on a frame; 0 is one a core."),
    "simulated": (bool, "Whether the images are renders."),
    "rectification": (str, "raw, rectified, or auto to go by the image topic's name."),
    "depth": (str, "The topic of the depth images; without it, the node goes by colour alone."),
    "depth_info": (str, "Their camera info topic, if it is not camera_info beside them."),
    "poses": (str, "For an external bundle: the other estimator's topic, or tf:FRAME."),
    "source_name": (str, "That source's name in the calibration, if it is another."),
    "fixed_frame": (str, "The frame in which still objects' views are fused."),
    "views": (int, "Distinct views in a fused set, at most."),
    "max_age": (float, "Seconds after its stamp at which a frame is stale."),
    "autostart": (bool, "Whether the node activates itself."),
    "use_sim_time": (bool, "Whether to follow /clock."),
}


def value_of(name: str, context: LaunchContext) -> object:
    kind = PARAMETERS[name][0]
    try:
        return ParameterValue(LaunchConfiguration(name), value_type=kind).evaluate(context)
    except ValueError as error:
        given = context.launch_configurations[name]
        raise ValueError(f"{name}:={given} must be of type {kind.__name__}.") from error


def start_node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    if not Path(given["params_file"]).is_file():  # launch_ros would only warn, and go on with other settings
        raise FileNotFoundError(f"params_file {given['params_file']} does not exist.")
    overrides = {name: value_of(name, context) for name in PARAMETERS if given[name]}
    # ROS merges sections of one name, so "/**" alone would lose to any section that follows it in params_file.
    sections = {name: {"ros__parameters": overrides} for name in ("/**", "/**/**/purse_node")}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml", delete=False) as file:
        json.dump(sections, file, ensure_ascii=False)
    node = Node(
        package="purse_ros",
        executable="purse_node",
        namespace=given["namespace"],
        parameters=[given["params_file"], *([file.name] if overrides else [])],
        remappings=[
            *((topic, given[topic]) for topic in ("image", "camera_info")),
            ("~/collision_objects", given["collision_objects"]),
        ],
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    defaults = Path(get_package_share_directory("purse_ros"), "config", "purse_node.yaml")
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, (_, text) in PARAMETERS.items()
            ),
            DeclareLaunchArgument("image", default_value="image", description="The image topic."),
            DeclareLaunchArgument(
                "camera_info", default_value="camera_info", description="Its camera info topic."
            ),
            DeclareLaunchArgument(
                "collision_objects",
                default_value="~/collision_objects",
                description="The topic of the envelopes. MoveIt listens on /collision_object.",
            ),
            DeclareLaunchArgument("namespace", default_value="", description="The node's namespace."),
            DeclareLaunchArgument(
                "params_file", default_value=str(defaults), description="A parameter file."
            ),
            OpaqueFunction(function=start_node),
        ]
    )
