"""The node's parameters. `config/purse_node.yaml` repeats them for users."""

import difflib
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.exceptions import ParameterException
from rclpy.node import Node

# name: default, range, description
PARAMETERS: dict[str, tuple[Any, tuple[Any, Any] | None, str]] = {
    "bundle": ("", None, "The folder of a calibrated bundle, or demo."),
    "epsilon": (0.1, (0.0, 1.0), "The share of sets that may miss the true pose."),
    "delta": (
        0.0,
        (0.0, 1.0),
        "Above zero, the share of calibrations that may miss more often than epsilon.",
    ),
    "score": ("", None, "pose, ellipse, ball or vote. Empty is pose, or ellipse with per_keypoint."),
    "per_keypoint": (False, None, "Calibrate each keypoint alone."),
    "samples": (100, (0, 10_000), "Pose samples in each published set."),
    "device": ("auto", None, "auto, cpu, cuda or cuda:N."),
    "simulated": (False, None, "The images are renders."),
    "max_age": (2.0, (0.0, 86_400.0), "Seconds after its arrival at which the latest frame is stale."),
    "history": (100, (1, 10_000), "Frames that are kept to answer queries by stamp."),
}


def declare_parameters(node: Node) -> dict[str, Any]:
    """They are read-only, so that setting one never seems to work while changing nothing."""
    for name in node._parameter_overrides:  # rclpy passes over a name that is never declared.
        meant = difflib.get_close_matches(name, PARAMETERS, 1, 0.75)
        if meant and name not in PARAMETERS:
            raise ValueError(f"there is no parameter {name}. Did you mean {meant[0]}?")
        if not (meant or node.has_parameter(name)):
            node.get_logger().warning(f"The parameter {name} is not one of this node's, and has no effect.")
    values = {}
    for name, (default, limits, description) in PARAMETERS.items():
        descriptor = ParameterDescriptor(description=description, read_only=True)
        if limits and isinstance(default, int):
            descriptor.integer_range = [IntegerRange(from_value=limits[0], to_value=limits[1])]
        elif limits:
            descriptor.floating_point_range = [FloatingPointRange(from_value=limits[0], to_value=limits[1])]
        try:
            values[name] = node.declare_parameter(name, default, descriptor).value
        except ParameterException as error:
            span = f" from {limits[0]} to {limits[1]}" if limits else ""
            point = ", with a decimal point" if isinstance(default, float) else ""
            raise ValueError(
                f"the parameter {name} must be of type {type(default).__name__}{span}{point}, such as {default!r}."
            ) from error
    if not values["bundle"]:
        raise ValueError("no bundle was given. Set the parameter `bundle` to a calibrated bundle's folder.")
    return values
