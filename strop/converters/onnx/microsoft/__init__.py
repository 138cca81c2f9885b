"""ONNX Runtime's own operators, which its optimizers and quantizers write into models."""

from . import attention, fused, grouped_attention, normalization, qlinear, quantization
