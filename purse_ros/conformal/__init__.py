"""Scores, thresholds and the calibration file."""

from purse_ros.conformal.thresholds import threshold

__all__ = ["threshold"]
