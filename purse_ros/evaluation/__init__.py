"""Calibration and evaluation on labelled frames."""
