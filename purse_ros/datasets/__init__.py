"""Recorded data as one stream of labelled frames."""
