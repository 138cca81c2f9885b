"""Random graphs of PyTorch and ONNX operators, compared with their frameworks."""
