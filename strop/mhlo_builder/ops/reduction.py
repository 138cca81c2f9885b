"""Reductions over whole axes. `axes=None` is all of them, and `axes=[]` none."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ..core import dtypes
from ..core.builder import emit
from ..core.errors import ShapeError
from ..core.opcodes import Op
from ..core.shapes import normalize_axes, normalize_axis, require_at_least
from ..core.sizes import product
from ..core.tensor import Tensor
from .creation import constant, iota
from .custom_gradients import custom_vjp
from .elementwise import is_nan, maximum, where, widen
from .movement import expand_dims, squeeze

Axes: TypeAlias = int | Iterable[int] | None


def reduce(x: Tensor, combine: Op, axes: Axes, keepdims: bool = False) -> Tensor:
    """Combine the elements along the axes by one of the `COMBINERS`."""
    reduced = tuple(sorted(normalize_axes(axes, x.ndim)))
    if all(x.shape[axis] == 1 for axis in reduced):
        return x if keepdims else squeeze(x, reduced)
    shape = [size for axis, size in enumerate(x.shape) if axis not in reduced]
    wide = widen(x)
    y = emit(Op.REDUCE, [wide], shape, wide.dtype, combine=combine, axes=reduced).astype(x.dtype)
    return expand_dims(y, reduced) if keepdims else y


def sum(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """Add the elements up along the axes, or along all of them for `None`. The type stays."""
    return reduce(x, Op.ADD, axes, keepdims)


def prod(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """Multiply the elements along the axes, or along all of them for `None`. The type stays."""
    return reduce(x, Op.MULTIPLY, axes, keepdims)


def amax(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """Return the greatest element, or NaN if there is one. On bool this is "any"."""
    return reduce(x, Op.MAXIMUM, axes, keepdims)


def amin(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """Return the least element, or NaN if there is one. On bool this is "all"."""
    return reduce(x, Op.MINIMUM, axes, keepdims)


def mean(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """Average along the axes, or along all of them for `None`. For integers it truncates."""
    axes = normalize_axes(axes, x.ndim)
    return (sum(widen(x), axes, keepdims) / product(x.shape[a] for a in axes)).astype(x.dtype)


def variance(x: Tensor, axes: Axes = None, keepdims: bool = False, correction: float = 0) -> Tensor:
    """Return the variance, in two passes so that a large mean costs no accuracy."""
    if not dtypes.is_float(x.dtype):
        raise ShapeError(f"variance is not defined for {x.dtype}")
    axes = normalize_axes(axes, x.ndim)
    count = constant(product(x.shape[a] for a in axes), widen(x).dtype)
    count = maximum(count - correction, 0) if correction else count
    y = (_squared_deviations(widen(x), axes) / count).astype(x.dtype)
    return expand_dims(y, sorted(axes)) if keepdims else y


def _deviations(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x - mean(x, axes, keepdims=True)


@custom_vjp(lambda g, x, axes: expand_dims(g * 2, sorted(axes)) * _deviations(x, axes))
def _squared_deviations(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The mean's share of the gradient is 0, and summing that up would make NaN of an infinity."""
    return sum(_deviations(x, axes) ** 2, axes)


def argmax(x: Tensor, axis: int, keepdims: bool = False, *, last: bool = False) -> Tensor:
    """Return the position of the first (or last) NaN, or else greatest element."""
    return _position(x, Op.MAXIMUM, axis, keepdims, last)


def argmin(x: Tensor, axis: int, keepdims: bool = False, *, last: bool = False) -> Tensor:
    """Return the position of the first (or last) NaN, or else least element."""
    return _position(x, Op.MINIMUM, axis, keepdims, last)


def _position(x: Tensor, combine: Op, axis: int, keepdims: bool, last: bool) -> Tensor:
    size = x.shape[normalize_axis(axis, x.ndim)]
    require_at_least(size, 1, f"the size of the searched axis {axis}")
    found = (x == reduce(x, combine, axis, keepdims=True)) | is_nan(x)
    positions = where(found, iota(x.shape, axis), -1 if last else size)
    return reduce(positions, Op.MAXIMUM if last else Op.MINIMUM, axis, keepdims)
