"""Instances over time, and sets from several views."""

from purse_ros.fusion.fusion import Fusion
from purse_ros.fusion.instances import Tracker

__all__ = ["Fusion", "Tracker"]
