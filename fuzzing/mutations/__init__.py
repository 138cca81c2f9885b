"""Damage ONNX and saved files, and check that each gives a result or a `StropError`."""
