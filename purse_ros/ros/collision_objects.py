"""`~/collision_objects`: each instance's envelope, for MoveIt's planning scene. It needs `moveit_msgs`."""

import time
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from std_msgs.msg import Header

from purse_ros.estimate import Estimate
from purse_ros.ros.freshness import Freshness
from purse_ros.ros.history import History, Unanswerable
from purse_ros.ros.lifecycle import ManagedNode
from purse_ros.ros.messages import point_messages, pose_message
from purse_ros.ros.obstacles import Obstacles
from purse_ros.ros.topics import advertise, every, ros_name

if TYPE_CHECKING:
    from purse_ros.monitor import Monitor

HAS_MOVEIT_MSGS = find_spec("moveit_msgs") is not None
if HAS_MOVEIT_MSGS:
    from moveit_msgs.msg import CollisionObject
    from shape_msgs.msg import Mesh, MeshTriangle

_SWEEP_SECONDS = 0.1
_QUEUE = 100  # messages, of which a frame has one for each instance


class CollisionObjects:
    def __init__(
        self, node: ManagedNode, history: History, freshness: Freshness, monitor: "Monitor", fixed_frame: str
    ) -> None:
        self._node, self._history, self._freshness, self._monitor = node, history, freshness, monitor
        self._fixed_frame = fixed_frame
        self._publisher = advertise(node, CollisionObject, "~/collision_objects", _QUEUE)
        self._obstacles = Obstacles(self._add, self._remove, self._is_current)
        every(node, _SWEEP_SECONDS, self._obstacles.sweep)

    def update(self, header: Header, estimates: list[Estimate]) -> None:
        self._obstacles.update(header, estimates, adds=self._publisher.get_subscription_count() > 0)

    def close(self) -> None:
        """Leave nothing behind in the scene."""
        self._obstacles.void()
        while self._obstacles and self._node.context.ok():
            self._obstacles.sweep()
            time.sleep(_SWEEP_SECONDS)

    def _is_current(self, stamp: int) -> bool:
        """While the services would answer for that frame, with the promise in force."""
        try:
            result = self._history.find(stamp)
        except Unanswerable:
            return False
        return not (
            self._monitor.void_reason or self._freshness.fault(result) or self._history.forgotten(result)
        )

    def _add(self, header: Header, estimate: Estimate) -> None:
        if not self._fixed_frame:
            self._node.get_logger().warning(
                "MoveIt ignores stamps, so the collision objects are in the right place only while the camera "
                "is still. If it moves, set the parameter `fixed_frame`.",
                once=True,
            )
        envelope, pose = estimate.envelope, estimate.pose
        assert envelope
        assert pose
        mesh = Mesh(
            vertices=point_messages(pose.inverse().apply(envelope.vertices)),
            triangles=[MeshTriangle(vertex_indices=face) for face in envelope.faces.astype(np.uint32)],
        )
        # MoveIt takes a lone shape's pose for the object's, so the id also names the estimate's frame there.
        self._publisher.publish(
            CollisionObject(
                header=header,
                id=self._id(estimate),
                meshes=[mesh],
                mesh_poses=[pose_message(pose)],
                operation=CollisionObject.ADD,
            )
        )

    def _remove(self, estimate: Estimate) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publisher.publish(
            CollisionObject(header=header, id=self._id(estimate), operation=CollisionObject.REMOVE)
        )

    def _id(self, estimate: Estimate) -> str:
        """With dots, since to MoveIt a slash begins the name of a subframe."""
        node = self._node.get_fully_qualified_name().lstrip("/").replace("/", ".")
        return f"{node}.{ros_name(estimate.model)}_{estimate.id}"
