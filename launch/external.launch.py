"""A guarantee on another estimator's poses: ros2 launch purse_ros external.launch.py bundle:=FOLDER poses:=TOPIC"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    """It takes every argument of purse.launch.py too."""
    return LaunchDescription(
        [
            DeclareLaunchArgument("bundle", description="A calibrated bundle from `purse adopt --external`."),
            DeclareLaunchArgument("poses", description="The other estimator's topic, or tf:FRAME."),
            DeclareLaunchArgument(
                "max_age",
                default_value="5.0",
                description="Seconds for which an image and its pose are of use.",
            ),
            IncludeLaunchDescription(
                PythonLaunchDescriptionSource(str(Path(__file__).with_name("purse.launch.py")))
            ),
        ]
    )
