"""An example planner: grasp when the whole set allows it, and otherwise look again."""

import math
from typing import Any

from geometry_msgs.msg import Vector3
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from std_msgs.msg import Header

from purse_ros.msg import Purse, PurseArray
from purse_ros.ros.messages import size_text
from purse_ros.ros.running import spin
from purse_ros.srv import CheckClearance, CheckTolerance


class ExamplePlanner(Node):
    def __init__(self) -> None:
        super().__init__("example_planner")
        any_number = ParameterDescriptor(dynamic_typing=True)  # ROS takes 10 for another type than 10.0.
        degrees, self._max_distance, self._wall_depth = (
            float(self.declare_parameter(name, default, any_number).value)
            for name, default in (("max_degrees", 10.0), ("max_distance", 0.01), ("wall_depth", 1.5))
        )
        self._max_angle = math.radians(degrees)
        # The clients have a group of their own, so that their answers arrive while a callback awaits them.
        group = ReentrantCallbackGroup()
        self._tolerance = self.create_client(
            CheckTolerance, "purse_node/check_tolerance", callback_group=group
        )
        self._clearance = self.create_client(
            CheckClearance, "purse_node/check_clearance", callback_group=group
        )
        self.create_subscription(PurseArray, "purse_node/purses", self._on_purses, 1)

    async def _on_purses(self, message: PurseArray) -> None:
        if self._tolerance.service_is_ready() and self._clearance.service_is_ready():
            for instance, purse in enumerate(message.purses):
                objection = await self._objection(instance, purse, message.header)
                decision = f"look again, as {objection}" if objection else "grasp"
                self.get_logger().info(f"{purse.object_name} {size_text(purse)}: {decision}")

    async def _objection(self, instance: int, purse: Purse, header: Header) -> str:
        if purse.status != Purse.OK:
            return "the set has no known member"
        if not purse.guarantee.in_force:
            return purse.guarantee.reason
        about = {"object_name": purse.object_name, "header": header}

        # Would a grasp of the object's centre, planned on the estimate, work for every pose in the set?
        close = await self._tolerance.call_async(
            CheckTolerance.Request(
                **about,
                pose=purse.estimate,
                point=purse.center,
                max_angle=self._max_angle,
                max_distance=self._max_distance,
            )
        )
        if objection := _doubt(close, "the grasp may miss"):
            return objection
        if list(close.instances) != [instance]:
            return "another instance is as near"

        # Is all of the object in front of the wall, which fills z >= wall_depth?
        clear = await self._clearance.call_async(
            CheckClearance.Request(**about, normals=[Vector3(z=-1.0)], offsets=[-self._wall_depth])
        )
        return _doubt(clear, "it may touch the wall")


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
