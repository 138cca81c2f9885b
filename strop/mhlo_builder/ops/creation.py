"""Tensors made from nothing: constants, fills and ranges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import dtypes, sizes
from ..core.builder import current, emit
from ..core.dtypes import DType
from ..core.errors import ShapeError
from ..core.opcodes import Op
from ..core.shapes import fixed, normalize_axis, require_at_least
from ..core.sizes import Dim, Size
from ..core.tensor import Operand, Scalar, Tensor
from . import movement


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    """Return an array, a number, a size or nested lists of those as a tensor.

    Without `dtype`, Python's floats are float32 and its integers int64. A large array becomes a
    weight. It is copied, for each variant, unless it is read-only.
    """
    array = np.asarray(value)
    if array.dtype == object and any(isinstance(item, Size) for item in array.flat):
        return current().constant(array, dtypes.int64).astype(dtype or dtypes.int64)
    if dtype is None:
        is_python_float = array.dtype == dtypes.float64 and not hasattr(value, "dtype")
        dtype = dtypes.float32 if is_python_float else array.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        values = array.astype(dtype, copy=array.flags.writeable)
    return current().constant(values, dtypes.supported(dtype))


def full(shape: Sequence[Dim], value: Operand, dtype: DType) -> Tensor:
    """Return a tensor with one value everywhere."""
    fill = value.astype(dtype) if isinstance(value, Tensor) else constant(value, dtype)
    return movement.broadcast_to(fill, shape)


def zeros_like(x: Tensor) -> Tensor:
    return full(x.shape, 0, x.dtype)


def iota(shape: Sequence[Dim], axis: int = 0, dtype: DType = dtypes.int64) -> Tensor:
    """Return each element's position along `axis`."""
    for size in shape:
        require_at_least(size, 0, "a size")
    axis = normalize_axis(axis, len(shape))
    return emit(Op.IOTA, (), shape, dtypes.int64, axis=axis).astype(dtype)


def iota_along(size: Dim, axis: int, rank: int, dtype: DType = dtypes.int64) -> Tensor:
    """Return the positions of one axis, to broadcast along the others."""
    return iota([size if other == axis else 1 for other in range(rank)], axis, dtype)


def above_diagonal(shape: Sequence[Dim]) -> Tensor:
    """Return how far above the diagonal each element of the shape's last two axes lies."""
    require_at_least(len(shape), 2, "the rank of a matrix")
    return iota(shape[-2:], 1) - iota(shape[-2:], 0)


def arange(start: Scalar, stop: Scalar, step: Scalar, dtype: DType) -> Tensor:
    """Return `start`, `start + step`, ... up to but without `stop`."""
    if step == 0:
        raise ShapeError("a range's step must not be 0")
    if isinstance(start, float) or isinstance(stop, float) or isinstance(step, float):
        first, last, stride = (fixed(v) if isinstance(v, Size) else v for v in (start, stop, step))
        if not math.isfinite(steps := (last - first) / stride):
            raise ShapeError(f"the range from {first} to {last} by {stride} has no end")
        positions = iota([max(math.ceil(steps), 0)], 0, dtypes.float64)
        return (positions * stride + first).astype(dtype)
    span, gap = (stop - start, step) if step > 0 else (start - stop, -step)
    count = sizes.max_size(sizes.ceil_divide(span, gap), 0)
    return (iota([count]) * step + start).astype(dtype)
