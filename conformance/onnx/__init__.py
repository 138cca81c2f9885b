"""ONNX's node test suite."""
