"""The inner modules of onnxruntime that its callers import from."""
