"""Publishers and subscriptions whose QoS fits by default, and yields to ROS's `qos_overrides` parameters."""

import copy
import re
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import SubscriptionEventCallbacks

from purse_ros.objects.model import ObjectModel
from purse_ros.ros.lifecycle import ManagedNode


def ros_name(model: ObjectModel) -> str:
    """The object's name in topics and TF frames."""
    return model.name if re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", model.name) else f"obj_{model.bop_id}"


def every(node: Node, seconds: float, callback: Callable[[], None]) -> None:
    """A timer that runs on while simulated time stands still."""
    node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def advertise(node: ManagedNode, kind: type, name: str, depth: int = 10, warns: bool = False) -> Publisher:
    """Only a topic that `warns` logs peers that do not fit it, since each such handler slows every wake-up.

    The peer logs that too.
    """
    return node.create_publisher(
        kind,
        name,
        depth,
        event_callbacks=PublisherEventCallbacks(use_default_callbacks=warns),
        qos_overriding_options=_overrides(node, name, "publisher"),
    )


class MatchedSubscription:
    """Reliable, since best effort loses large images, unless a publisher offers only best effort.

    Of `kinds`, it takes the one that is published, and the first until then.
    Without its `own_timer`, give it to `keep_matched`.
    """

    def __init__(
        self,
        node: ManagedNode,
        kinds: Sequence[type],
        name: str,
        callback: Callable[[Any], None],
        depth: int = 5,
        latched: bool = False,
        warns: bool = True,
        own_timer: bool = True,
    ) -> None:
        self._node, self._kinds, self._depth, self._latched = node, kinds, depth, latched
        self._subscribe = lambda kind, qos: node.create_subscription(
            kind,
            name,
            callback,
            copy.copy(qos),
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=warns),
            qos_overriding_options=_overrides(node, name, "subscription"),
        )
        self.topic = node.resolve_topic_name(name)
        self._choice = kinds[0], QoSProfile(depth=depth)
        self._subscription = self._subscribe(*self._choice)
        if own_timer:
            keep_matched(node, self)

    @property
    def reliability(self) -> str:
        return self._subscription.qos_profile.reliability.name.lower()

    def match(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        published = {publisher.topic_type.rpartition("/")[2] for publisher in publishers}
        kind = next((kind for kind in self._kinds if kind.__name__ in published), None)
        offers, qos = [publisher.qos_profile for publisher in publishers], QoSProfile(depth=self._depth)
        if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if self._latched and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        if kind and (kind, qos) != self._choice:
            self._node.destroy_subscription(self._subscription)
            self._choice, self._subscription = (kind, qos), self._subscribe(kind, qos)


def keep_matched(node: Node, *subscriptions: MatchedSubscription) -> None:
    """With one timer for them all, since each wake-up of the executor takes a millisecond from the frames."""

    def match() -> None:
        for each in subscriptions:
            each.match()

    every(node, 0.25, match)


def _overrides(node: ManagedNode, name: str, role: str) -> QoSOverridingOptions:
    """Only the policies that the user set: rclpy would pin any other at its first value."""
    prefix = f"qos_overrides.{node.resolve_topic_name(name)}.{role}."
    return QoSOverridingOptions(
        [policy for policy in QoSPolicyKind if prefix + policy.name.lower() in node.overrides]
    )
