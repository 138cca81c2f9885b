"""Converters of `b * t ** a` for PyTorch and ONNX. strop imports this module by its entry point.

It imports neither framework: a converter needs only its operator's name.
"""

import strop
from strop import mhlo_builder as hlo


@strop.converter("example::scaled_pow")
def scaled_pow(t: hlo.Tensor, a: float, b: float) -> hlo.Tensor:
    return b * t**a


@strop.converter("com.example::ScaledPow", since=1)
def onnx_scaled_pow(t: hlo.Tensor, *, a: float, b: float = 1.0) -> hlo.Tensor:
    return b * t**a
