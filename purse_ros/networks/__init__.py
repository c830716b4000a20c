"""The detector, the keypoint network and the matcher: their inputs, layers and outputs."""

import os

# ONNX Runtime would report to Microsoft, and reads this as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
