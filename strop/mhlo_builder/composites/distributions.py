"""Random draws that are made of uniform ones."""

from collections.abc import Sequence

from ..core import dtypes
from ..core.dtypes import DType
from ..core.opcodes import Op
from ..core.sizes import Dim
from ..core.tensor import Tensor
from ..ops.elementwise import where, widen
from ..ops.movement import expand_dims, slice_axis
from ..ops.random import random_uniform
from ..ops.reduction import sum
from ..ops.sort import cumulative


def uniform_between(
    shape: Sequence[Dim], dtype: DType, low: float, high: float, seed: int | None = None
) -> Tensor:
    """Return numbers from [low, high)."""
    y = (widen(random_uniform(shape, dtype, seed)) * (high - low) + low).astype(dtype)
    return where(y == high, low, y)  # rounding may reach the end


def categorical(weights: Tensor, count: Dim, seed: int | None = None) -> Tensor:
    """Draw positions of the last axis with replacement, each as often as its weight says."""
    bounds = expand_dims(cumulative(weights, Op.ADD, -1), -2)
    shares = random_uniform([*weights.shape[:-1], count, 1], weights.dtype, seed)
    return sum((bounds <= shares * slice_axis(bounds, -1, -1)).astype(dtypes.int64), -1)


def drop_out(x: Tensor, rate: float) -> Tensor:
    """Zero each element with this probability, and scale the others to keep the mean."""
    return where(random_uniform(x.shape, x.dtype) >= rate, x / (1 - rate), 0)
