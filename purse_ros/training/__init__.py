"""From meshes to a bundle: rendering, augmentation and the training loop."""

import purse_ros.network  # noqa: F401 (It turns off ONNX Runtime's telemetry.)
