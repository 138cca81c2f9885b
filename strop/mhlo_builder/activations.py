"""Activations that more than one framework has."""

import math

from .elementwise import erf, sigmoid, widen
from .tensor import Tensor


def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    """Return the GELU, or its approximation by tanh."""
    wide = widen(x)
    if approximate:  # (1 + tanh(u)) / 2 is sigmoid(2 u)
        share = sigmoid(wide * (wide * wide * 0.044715 + 1) * math.sqrt(8 / math.pi))
    else:
        share = erf(wide * math.sqrt(0.5)) * 0.5 + 0.5
    return (wide * share).astype(x.dtype)
