"""What runs the networks: ONNX Runtime on the CPU, or PyTorch on any device."""
