"""Starting and stopping a ROS process."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node


@contextmanager
def ros_context(args: list[str] | None = None) -> Iterator[None]:
    """Ctrl-C and SIGTERM end the body quietly."""
    try:
        rclpy.init(args=args)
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


def spin(name: str, make_node: Callable[[], Node]) -> int:
    """Run a node until it is stopped. What is wrong at start-up is told in one line."""
    with ros_context():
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
