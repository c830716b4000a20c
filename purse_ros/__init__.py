"""Calibrated pose uncertainty sets for ROS 2."""
