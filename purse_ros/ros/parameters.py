"""The node's parameters. `config/purse_node.yaml` repeats them for users."""

import difflib
import re
import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import ParameterException
from rclpy.parameter import Parameter
from ruamel.yaml import YAML, YAMLError

from purse_ros.ros.lifecycle import ManagedNode

# name: default, range, description
PARAMETERS: dict[str, tuple[Any, tuple[Any, Any] | None, str]] = {
    "bundle": ("", None, "The folder of a calibrated bundle, or demo."),
    "epsilon": (0.1, (0.0, 1.0), "The share of sets that may miss the true pose."),
    "delta": (
        0.0,
        (0.0, 1.0),
        "Above zero, the share of calibrations that may miss more often than epsilon.",
    ),
    "score": ("", None, "pose, ellipse, ball, vote or radius. Empty is pose, or ellipse with per_keypoint."),
    "per_keypoint": (False, None, "Calibrate each keypoint alone."),
    "samples": (100, (0, 10_000), "Pose samples in each published set."),
    "device": ("auto", None, "auto, cpu, cuda or cuda:N."),
    "precision": ("auto", None, "int8, float32, float16, or auto for the fastest that is calibrated."),
    "threads": (0, (0, 256), "Threads that work on a frame. Zero is one a core, up to 8."),
    "simulated": (False, None, "The images are renders."),
    "max_age": (2.0, (0.0, 86_400.0), "Seconds after its stamp at which a frame is stale."),
    "history": (100, (1, 10_000), "Frames that are kept to answer queries by stamp."),
    "rectification": ("auto", None, "raw, rectified, or auto to go by the image topic's name."),
    "depth": ("", None, "The topic of the depth images. Empty goes by colour alone."),
    "depth_info": ("", None, "Their camera info topic. Empty is camera_info beside them."),
    "max_depth_gap": (0.02, (0.0, 10.0), "Seconds between a picture's stamp and its depth image's, at most."),
    "poses": ("", None, "For an external bundle: [OBJECT=]TOPIC, or any number of [OBJECT=]tf:FRAME."),
    "source_name": ("", None, "The source's name in the calibration, where that is not its topic or frames."),
    "fixed_frame": ("", None, "The frame in which still objects' views are fused. Empty fuses none."),
    "camera_pose": ("", None, "A PoseStamped topic with the camera's pose in it. Empty takes that from TF."),
    "views": (3, (1, 8), "Distinct views in a fused set, at most."),
    "camera_error_degrees": (
        0.2,
        (0.0, 10.0),
        "The most that the camera's pose is off: arm and hand-eye together.",
    ),
    "camera_error_distance": (0.001, (0.0, 0.25), "The same for its position, in metres."),
    "max_view_age": (60.0, (0.0, 86_400.0), "Seconds for which a view is fused with later ones."),
    "least_elevation_degrees": (
        30.0,
        (-90.0, 90.0),
        "The lowest next view, over the fixed frame's xy plane.",
    ),
    "false_alarms_per_hour": (1e-4, (0.0, 1.0), "The drift alarm's rate with no drift. Zero turns it off."),
    "publish_tf": (True, None, "Broadcast each object's estimate on TF."),
    "autostart": (True, None, "Configure and activate at start-up, with no lifecycle manager."),
}
_COMMON_NAMES = {"depth", "device", "threads", "autostart", "publish_tf"}
_LIVE = ("epsilon", "delta")
_RECTIFICATIONS = ("auto", "raw", "rectified")


class Parameters:
    """Setting one never seems to work while changing nothing: it takes effect, or is refused with the reason."""

    def __init__(self, node: ManagedNode, set_promise: Callable[[float, float], None]) -> None:
        self._node, self._set_promise = node, set_promise
        for name in node.overrides:  # rclpy passes over a name that is never declared.
            meant = difflib.get_close_matches(name, PARAMETERS, 1, 0.75)
            if meant and name not in PARAMETERS:
                raise ValueError(f"there is no parameter {name}. Did you mean {meant[0]}?")
        for flag, text in pairwise(sys.argv):
            if flag == "--params-file":
                for warning in check_file(Path(text), node.get_fully_qualified_name()):
                    node.get_logger().warning(warning)
        for name, entry in PARAMETERS.items():
            self._declare(name, *entry)
        _check_rectification(self["rectification"])
        self._check_overrides()
        node.add_on_set_parameters_callback(self._on_set)

    def __getitem__(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def warn_of_unused(self) -> None:
        for name in self._node.overrides:
            if not self._node.has_parameter(name):
                self._node.get_logger().warning(
                    f"The parameter {name} is not one of this node's, and has no effect."
                )

    def _check_overrides(self) -> None:
        """ROS lets a section that follows `/**:` in a file beat `-p`, without a word."""
        given, is_last = {}, dict[str, bool]()
        for flag, text in pairwise(sys.argv):
            name, _, value = text.partition(":=")
            if flag in ("-p", "--param") and name in PARAMETERS:
                given[name], is_last[name] = value, True
            elif flag == "--params-file":  # A later file is meant to win.
                is_last = dict.fromkeys(is_last, False)
        for name in filter(is_last.get, given):
            wanted, found = YAML(typ="base").load(given[name]), self[name]
            if not _says(wanted, found):
                raise ValueError(
                    f"-p {name}:={given[name]} loses to a parameter file, which has {found}. Change it there."
                )

    def _declare(self, name: str, default: Any, limits: tuple[Any, Any] | None, description: str) -> None:
        descriptor = ParameterDescriptor(description=description, read_only=name == "autostart")
        if name not in _LIVE:
            descriptor.additional_constraints = "It cannot change while the node is configured."
        if limits and isinstance(default, int):
            descriptor.integer_range = [IntegerRange(from_value=limits[0], to_value=limits[1])]
        elif limits:
            descriptor.floating_point_range = [FloatingPointRange(from_value=limits[0], to_value=limits[1])]
        # ROS would refuse an integer for a float, as in max_age:=2.
        is_integer = isinstance(default, float) and type(self._node.overrides.get(name)) is int
        value = float(self._node.overrides[name]) if is_integer else default
        try:
            declared = self._node.declare_parameter(name, value, descriptor, ignore_override=is_integer)
            _check_number(name, declared.value)
        except ParameterException as error:
            span = f" from {limits[0]} to {limits[1]}" if limits else ""
            raise ValueError(
                f"the parameter {name} must be of type {type(default).__name__}{span}, such as {default!r}."
            ) from error

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {each.name: each.value for each in parameters if each.name in PARAMETERS}
        try:
            for name, value in changes.items():
                _check_number(name, value)
            _check_rectification(changes.get("rectification", "auto"))
            if changes and self._node.state != "unconfigured":
                if fixed := [name for name in changes if name not in _LIVE and changes[name] != self[name]]:
                    raise ValueError(
                        f"{fixed[0]} is read when the node is configured. Clean the node up first."
                    )
                self._set_promise(*(changes.get(name, self[name]) for name in _LIVE))
        except ValueError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def check_file(path: Path, node_name: str) -> list[str]:
    """ROS passes over another node's section without a word, and `purse_node:` is one inside a namespace.

    A file whose sections for this kind of node all miss this one is refused. Returns warnings about the others.
    """
    reader = YAML(typ="base")
    reader.allow_duplicate_keys = True  # as ROS does
    try:
        tree = reader.load(path)
    except YAMLError:  # ROS has read it, and is the judge of that.
        return []
    own = [section for section, names in _sections(tree) if _is_for_this_kind(section, set(names))]
    missed = [section for section in own if not _matches(section, node_name)]
    complaint = f"{path} has parameters for {', '.join(missed)}, but this node is {node_name}."
    if missed and missed == own:
        raise ValueError(f"{complaint} Use that name there, or /**.")
    has_own_section = any(not section.endswith("*") for section in own if section not in missed)
    return [f"{complaint} They have no effect on it."] if missed and not has_own_section else []


def _is_for_this_kind(section: str, names: set[str]) -> bool:
    """By its name, or by its parameters. Another node may well have a `device` or `threads` among its own."""
    names = {name for name in names if not name.startswith(("use_sim_time", "qos_overrides"))}
    known = names & PARAMETERS.keys()
    if "purse" in section or section.endswith("*"):
        return bool(known)
    return "bundle" in known or bool(known - _COMMON_NAMES and 2 * len(known) >= len(names))


def _matches(section: str, node_name: str) -> bool:
    pattern = re.sub(r"/\*+", lambda stars: "(/\\w+)*" if stars[0] == "/**" else "/\\w+", section)
    return bool(re.fullmatch(pattern, node_name))


def _says(text: str, value: Any) -> bool:
    """Whether the text of a `-p` spells this value."""
    if isinstance(value, bool):
        return (text.lower() in ("true", "yes", "y", "on")) == value
    if isinstance(value, str):
        return (text or "") == value
    try:
        return float(text) == value
    except ValueError:  # ROS also reads hexadecimal and the like.
        return True


def _sections(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    for key, branch in tree.items() if isinstance(tree, dict) else ():
        if key == "ros__parameters":
            yield name, branch
        else:
            yield from _sections(branch, f"{name}/{key.strip('/')}")


def _check_number(name: str, value: Any) -> None:
    if value is None or value != value:  # NaN passes rclpy's ranges.
        raise ValueError(f"the parameter {name} cannot be {value}.")


def _check_rectification(value: str) -> None:
    if value not in _RECTIFICATIONS:
        raise ValueError(f"rectification is {value!r}. Choose one of {', '.join(_RECTIFICATIONS)}.")
