"""The detector and the keypoint network."""

import os

# ONNX Runtime would report to Microsoft, and reads this as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
