"""Whether a frame still shows the present. A set of an old picture is right about the past, and wrong to act on."""

import time

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock

from purse_ros.datasets.message_codec import nanoseconds
from purse_ros.ros.history import Result

_CLOCKS = (
    "Synchronise the camera's clock with the node's; for a bag, play it with --clock and set use_sim_time"
)


class Freshness:
    def __init__(self, node: Node, max_age: float, simulated: bool) -> None:
        """A `simulated` camera has no noise, so it may repeat a picture."""
        self._clock, self._max_age, self._simulated = node.get_clock(), max_age, simulated
        self._clock_heard = -float("inf")  # on the monotonic clock
        qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(Clock, "/clock", self._on_clock, qos, raw=True)

    def fault(self, result: Result) -> str:
        """Why nothing may be done by this frame now, with the cure; empty if it is fresh."""
        now, stamp, limit = (
            self._clock.now().nanoseconds / 1e9,
            nanoseconds(result.header.stamp) / 1e9,
            self._max_age,
        )
        if self._clock.ros_time_is_active and time.monotonic() - self._clock_heard > limit:
            return "use_sim_time is set and /clock is silent, so no frame's age is known. Publish /clock, or unset it"
        if result.repeated and not self._simulated:
            return "the camera is frozen: it sent the same picture under a new stamp. Restart its driver"
        if not stamp and result.pose_messages:
            return "the poses' stamp is zero. Have their source copy its image's into the message's header"
        if not stamp:
            return "the image's stamp is zero, so its age is not known. Have the camera's driver set header.stamp"
        if result.stamp_fault:
            return result.stamp_fault
        if result.pose_messages and (delay := result.arrival - stamp) > limit:
            return (
                f"the poses came {delay:.1f} s after their stamp, and max_age is {limit:g} s. "
                "Raise it for a slow source, or synchronise the clocks"
            )
        if abs(delay := result.arrival - stamp) > limit:
            when = f"{abs(delay):.1f} s {'before' if delay > 0 else 'after'} it arrived"
            return f"the image is stamped {when}, and max_age is {limit:g} s. {_CLOCKS}"
        if (age := now - min(stamp, result.arrival)) > limit:
            return f"the frame is {age:.1f} s old, and max_age is {limit:g} s. Use a newer one, or check the camera"
        return ""

    def _on_clock(self, _: bytes) -> None:
        self._clock_heard = time.monotonic()
