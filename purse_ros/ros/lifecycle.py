"""A lifecycle node whose steps clean up after themselves, and say why they failed."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.node import Node


class ManagedNode(LifecycleNode):
    """`configure` and `activate` may raise. Their topics, services and timers go when they are undone."""

    def __init__(self, name: str) -> None:
        self.overrides = _read_overrides(name)
        super().__init__(name)
        self._configured, self._active = ExitStack(), ExitStack()
        self._starting = False
        self.failure: Exception | None = None  # of the last step
        services = {service.srv_type: service for service in self.services}
        self._get_state, change_state = services[GetState].callback, services[ChangeState].callback

        def change_state_if_possible(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError:  # The state has no such transition. rclpy would let that end the process.
                return ChangeState.Response(success=False)

        services[ChangeState].callback = change_state_if_possible

    @property
    def state(self) -> str:
        return self._get_state(GetState.Request(), GetState.Response()).current_state.label

    def configure(self, undo: ExitStack) -> None:
        raise NotImplementedError

    def activate(self, undo: ExitStack) -> None:
        raise NotImplementedError

    def start(self) -> None:
        """Configure and activate, raising what goes wrong."""
        self._starting = True
        for trigger in (self.trigger_configure, self.trigger_activate):
            trigger()
            if self.failure:
                raise self.failure
        self._starting = False

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.configure, self._configured)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.activate, self._active)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._active.close()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        self._active.close()
        self._configured.close()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self.on_cleanup(None)
        super().destroy_node()

    def _attempt(self, step: Callable[[ExitStack], None], undo: ExitStack) -> TransitionCallbackReturn:
        for kind in ("publisher", "subscription", "service", "timer"):
            undo.callback(self._destroy_others, kind, list(getattr(self, f"{kind}s")))
        self.failure = None
        try:
            step(undo)
        except Exception as error:  # rclpy would swallow it.
            self.failure = error
            undo.close()
            if not self._starting:
                self.get_logger().error(f"Could not {step.__name__}: {error}")
        return TransitionCallbackReturn.FAILURE if self.failure else TransitionCallbackReturn.SUCCESS

    def _destroy_others(self, kind: str, kept: list[Any]) -> None:
        for entity in [each for each in getattr(self, f"{kind}s") if each not in kept]:
            getattr(self, f"destroy_{kind}")(entity)


def _read_overrides(name: str) -> dict[str, Any]:
    """The values that the command line and parameter files give a node of this name, and rclpy's own parameters.

    rclpy shows them only to a node that declares them all, unchecked. So one is made for the purpose.
    """
    reader = Node(
        name,
        automatically_declare_parameters_from_overrides=True,
        enable_rosout=False,
        start_parameter_services=False,
    )
    overrides = {key: parameter.value for key, parameter in reader.get_parameters_by_prefix("").items()}
    reader.destroy_node()
    return overrides
