"""Where onnxruntime defines its classes."""

from strop.ort import InferenceSession, IOBinding, OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
