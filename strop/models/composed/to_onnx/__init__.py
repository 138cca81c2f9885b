"""`to_onnx()`: one ONNX model of a function that only wires ONNX models together."""
