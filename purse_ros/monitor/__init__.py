"""A stream's drift alarm and online thresholds."""

from purse_ros.monitor.monitor import Monitor

__all__ = ["Monitor"]
