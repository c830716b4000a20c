"""From meshes to a bundle: rendering, augmentation and the training loop."""

import purse_ros.networks  # noqa: F401 (It turns off ONNX Runtime's telemetry.)
