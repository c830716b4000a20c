"""The one pipeline from an observation to predictions. Start at `pipeline.py`."""
