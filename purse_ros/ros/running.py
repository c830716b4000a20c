"""Starting and stopping a ROS process."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions


@contextmanager
def ros_context(args: list[str] | None = None, publishes_at_exit: bool = False) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the body quietly.

    rclpy's handlers shut ROS down first. A body that `publishes_at_exit` gets Python's instead. Those run only when
    a wait ends, so it needs a timer.
    """
    if publishes_at_exit:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
    try:
        rclpy.init(args=args, signal_handler_options=SignalHandlerOptions.NO if publishes_at_exit else None)
    except RuntimeError as error:  # It names the argument, or the parameter file and its line.
        raise SystemExit(str(error)) from None
    try:
        yield
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except Exception:
        if rclpy.ok():  # Otherwise a signal has shut ROS down under a call.
            raise
    finally:
        rclpy.try_shutdown()


def spin(name: str, make_node: Callable[[], Node], publishes_at_exit: bool = False) -> int:
    """Run a node until it is stopped. What is wrong at start-up is told in one line."""
    with ros_context(publishes_at_exit=publishes_at_exit):
        try:
            node = make_node()
        except (ValueError, OSError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            return 1
        try:
            rclpy.spin(node)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal and a launcher may each send one.
            node.destroy_node()
    return 0
