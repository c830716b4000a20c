"""A lifecycle node whose steps clean up after themselves, and say why they failed."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn


class ManagedNode(LifecycleNode):
    """`configure` and `activate` may raise. Their topics, services and timers go when they are undone."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._configured, self._active = ExitStack(), ExitStack()
        self._starting = False
        self.failure: Exception | None = None  # of the last step
        change_state = self._service_change_state.callback

        def change_state_if_possible(request: Any, response: Any) -> Any:
            """rclpy lets a transition that the state does not have end the process."""
            possible = [transition[0] for transition in self._state_machine.available_transitions]
            is_safe = request.transition.label or request.transition.id in possible
            return change_state(request, response) if is_safe else response

        self._service_change_state.callback = change_state_if_possible

    @property
    def state(self) -> str:
        return self._state_machine.current_state[1]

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
