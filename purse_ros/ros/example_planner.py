"""An example planner: grasp when the whole set allows it, and otherwise look again.

Where the node fuses views, it goes by the fused sets, and sends the camera to where they would shrink most. It moves no
arm itself. It publishes `camera_goal` for the camera's optical frame, and `grasp` with the pose of the object to take.
"""

import math
import time
from typing import Any

from geometry_msgs.msg import PoseStamped, Vector3
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from std_msgs.msg import Header

from purse_ros.geometry.poses import looking_at
from purse_ros.msg import Purse, PurseArray
from purse_ros.ros.messages import pose_message, read_poses, read_vectors, size_text
from purse_ros.ros.running import spin
from purse_ros.srv import CheckClearance, CheckTolerance

_DEFAULTS = {
    "max_degrees": 10.0,
    "max_distance": 0.01,
    "wall_depth": 1.5,
    "view_distance": 0.5,  # from the camera to the object, in metres
    "move_seconds": 3.0,  # that the arm is given to reach a goal
}


class ExamplePlanner(Node):
    def __init__(self) -> None:
        super().__init__("example_planner")
        any_number = ParameterDescriptor(dynamic_typing=True)  # ROS takes 10 for another type than 10.0.
        self._settings = {
            name: float(self.declare_parameter(name, default, any_number).value)
            for name, default in _DEFAULTS.items()
        }
        # The clients have a group of their own, so that their answers arrive while a callback awaits them.
        group = ReentrantCallbackGroup()
        self._tolerance = self.create_client(
            CheckTolerance, "purse_node/check_tolerance", callback_group=group
        )
        self._clearance = self.create_client(
            CheckClearance, "purse_node/check_clearance", callback_group=group
        )
        self._goals, self._grasps = (
            self.create_publisher(PoseStamped, name, 1) for name in ("camera_goal", "grasp")
        )
        self._next_goal = 0.0  # on the monotonic clock
        self._fused = self.create_subscription(PurseArray, "purse_node/fused", self._decide, 1).topic_name
        self.create_subscription(PurseArray, "purse_node/purses", self._on_frame, 1)

    async def _on_frame(self, message: PurseArray) -> None:
        if not self.count_publishers(self._fused):
            await self._decide(message)

    async def _decide(self, message: PurseArray) -> None:
        if not (self._tolerance.service_is_ready() and self._clearance.service_is_ready()):
            return
        for purse in message.purses:
            objection = await self._objection(purse, message.header)
            views = f" from {purse.views} view(s)" if purse.views else ""
            decision = f"look again, as {objection}" if objection else "grasp"
            self.get_logger().info(f"{purse.object_name} {size_text(purse)}{views}: {decision}")
            if not objection:
                self._grasps.publish(PoseStamped(header=message.header, pose=purse.estimate))
            elif purse.views and time.monotonic() > self._next_goal:
                self._look_again(purse, message.header)

    async def _objection(self, purse: Purse, header: Header) -> str:
        if purse.status != Purse.OK:
            return purse.guarantee.reason or "the set has no known member"
        if not purse.guarantee.in_force:
            return purse.guarantee.reason
        about = {"object_name": purse.object_name, "header": header, "fused": purse.views > 0}

        # Would a grasp of this instance's centre, planned on the estimate, work for every pose in the set?
        close = await self._tolerance.call_async(
            CheckTolerance.Request(
                **about,
                id=purse.id,
                pose=purse.estimate,
                point=purse.center,
                max_angle=math.radians(self._settings["max_degrees"]),
                max_distance=self._settings["max_distance"],
            )
        )
        if objection := _doubt(close, "the grasp may miss"):
            return objection

        # Is every instance in front of the wall? It fills all beyond wall_depth along the camera's z, or the fixed x.
        normal = Vector3(x=-1.0) if purse.views else Vector3(z=-1.0)
        clear = await self._clearance.call_async(
            CheckClearance.Request(**about, normals=[normal], offsets=[-self._settings["wall_depth"]])
        )
        return _doubt(clear, "it may touch the wall")

    def _look_again(self, purse: Purse, header: Header) -> None:
        center, direction = read_vectors([purse.center, purse.next_view])
        target = read_poses([purse.estimate]).at(0).apply(center)
        goal = looking_at(target, direction, self._settings["view_distance"])
        self._goals.publish(PoseStamped(header=header, pose=pose_message(goal)))
        self._next_goal = time.monotonic() + self._settings["move_seconds"]


def _doubt(answer: Any, otherwise: str) -> str:
    """Empty only if there is an answer, its promise is in force, and it holds."""
    if answer.status != answer.OK:
        return answer.message
    if not answer.guarantee.in_force:
        return answer.guarantee.reason
    return "" if answer.verdict == answer.HOLDS else otherwise


def main() -> int:
    return spin("example_planner", ExamplePlanner)


if __name__ == "__main__":
    raise SystemExit(main())
