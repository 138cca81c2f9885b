"""Reductions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.normalization import log_sum_exp, p_norm
from strop.mhlo_builder.composites.subgradients import flat_at_zero
from strop.mhlo_builder.core.dtypes import compute_type
from strop.mhlo_builder.ops.custom_gradients import differentiated_as
from strop.mhlo_builder.ops.movement import ravel

from .arithmetic import div
from .conventions import Pair, axes_of, element_type, float_type, require_float, require_numeric

Dims = int | Sequence[int] | None
Reduction = Callable[..., Tensor]


@for_each({("aten::sum.default", "aten::sum.dim_IntList"): hlo.sum})
@for_each({("aten::prod.default", "aten::prod.dim_int"): hlo.prod})
def total(
    reduce: Reduction, x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: int | None = None
) -> Tensor:
    result = element_type(dtype, x.dtype if hlo.is_float(x.dtype) else hlo.int64)
    return reduce(x.astype(result), axes_of(x, dims), keepdim)


@converter("aten::mean.default", "aten::mean.dim")
def mean(
    x: Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: int | None = None
) -> Tensor:
    if not hlo.is_float(result := element_type(dtype, x.dtype)):
        raise hlo.ShapeError(f"the mean is not defined for {result}")
    return hlo.mean(x.astype(compute_type(result)), axes_of(x, dims), keepdim).astype(result)


def _variance(
    x: Tensor, *options: Dims, correction: float | None = None, keepdim: bool = False
) -> Tensor:
    """Return it in float64, in which PyTorch's squares neither overflow nor vanish."""
    require_float(x.dtype)
    x = x.astype(hlo.float64)
    match options:
        case (bool(unbiased),):
            return hlo.variance(x, None, False, unbiased)
        case (dims, bool(unbiased), bool(keep)):
            return hlo.variance(x, axes_of(x, dims), keep, unbiased)
    return hlo.variance(x, axes_of(x, options[0]), keepdim, 1 if correction is None else correction)


@converter("aten::var.default", "aten::var.dim", "aten::var.correction")
def var(x: Tensor, *options: Dims, **keywords: Any) -> Tensor:
    return _variance(x, *options, **keywords).astype(x.dtype)


@converter("aten::std.default", "aten::std.dim", "aten::std.correction")
def std(x: Tensor, *options: Dims, **keywords: Any) -> Tensor:
    variance = _variance(x, *options, **keywords)
    return hlo.sqrt(flat_at_zero(variance)).astype(x.dtype)


@for_each({"aten::var_mean": var, "aten::std_mean": std})
def with_mean(spread: Reduction, x: Tensor, *options: Dims, **keywords: Any) -> Pair:
    dims = None if isinstance(options[0], bool) else options[0]
    keepdim = options[2] if len(options) == 3 else keywords.get("keepdim", False)
    return spread(x, *options, **keywords), mean(x, dims, bool(keepdim))


@converter("aten::nansum")
def nansum(x: Tensor, dims: Dims, keepdim: bool, *, dtype: int | None = None) -> Tensor:
    return total(hlo.sum, hlo.where(hlo.is_nan(x), 0, x), dims, keepdim, dtype)


@converter("aten::nanmean")
def nanmean(x: Tensor, dims: Dims, keepdim: bool, *, dtype: int | None = None) -> Tensor:
    require_float(x.dtype)
    return div(nansum(x, dims, keepdim, dtype=dtype), total(hlo.sum, ~hlo.is_nan(x), dims, keepdim))


@converter("aten::count_nonzero")
def count_nonzero(x: Tensor, dims: Dims) -> Tensor:
    return total(hlo.sum, x.astype(hlo.bool_), dims)


@converter("aten::logsumexp")
def logsumexp(x: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    return log_sum_exp(x.astype(float_type(x)), axes_of(x, dims), keepdim)


def _nonempty(x: Tensor, dims: Dims) -> tuple[int, ...]:
    for axis in (axes := axes_of(x, dims)):
        hlo.require_at_least(x.shape[axis], 1, f"the size of the reduced axis {axis}")
    return axes


@for_each({("aten::amax", "aten::max.default"): hlo.amax})
@for_each({("aten::amin", "aten::min.default"): hlo.amin})
def extreme(reduce: Reduction, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    return reduce(x, _nonempty(x, dims), keepdim)


@converter("aten::aminmax")
def aminmax(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Pair:
    return extreme(hlo.amin, x, dim, keepdim), extreme(hlo.amax, x, dim, keepdim)


@converter(
    "aten::linalg_vector_norm",
    "aten::norm.Scalar",
    "aten::norm.ScalarOpt_dtype",
    "aten::norm.ScalarOpt_dim",
    "aten::norm.ScalarOpt_dim_dtype",
)
def norm(
    x: Tensor,
    p: float | None,
    dims: Dims = None,
    keepdim: bool = False,
    *,
    dtype: int | None = None,
) -> Tensor:
    if not hlo.is_float(result := element_type(dtype, x.dtype)):
        raise hlo.ShapeError(f"the norm is not defined for {result}")
    wide, p = x.astype(compute_type(result)), 2 if p is None else p
    axes = _nonempty(x, dims) if p < 0 or p == math.inf else axes_of(x, dims)
    return p_norm(wide, p, axes, keepdim).astype(result)


@converter("aten::frobenius_norm.dim")
def frobenius_norm(x: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    return norm(x, 2, dims, keepdim)


def _position(search: Reduction, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is None or x.ndim == 0:
        return hlo.reshape(search(ravel(x), dim or 0), [1] * x.ndim * keepdim)
    return search(x, dim, keepdim)


@for_each({"aten::argmax": hlo.argmax, "aten::argmin": hlo.argmin})
def extreme_position(search: Reduction, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    require_numeric(x.dtype)
    return _position(search, x, dim, keepdim)


def _element_at(x: Tensor, y: Tensor, position: Tensor, dim: int) -> Tensor:
    if not x.ndim:
        return x
    kept = position if position.ndim == x.ndim else hlo.expand_dims(position, dim)
    return hlo.reshape(hlo.sum(hlo.where(hlo.iota(x.shape, dim) == kept, x, 0), dim), y.shape)


@differentiated_as(_element_at)
def _found_at(x: Tensor, y: Tensor, position: Tensor, dim: int) -> Tensor:
    """Return the extreme `y`. Of equal elements, the one at its position gets the gradient."""
    return y


@for_each({"aten::max.dim": (hlo.amax, hlo.argmax), "aten::min.dim": (hlo.amin, hlo.argmin)})
def extreme_with_position(ways: Sequence[Reduction], x: Tensor, dim: int, keepdim: bool) -> Pair:
    reduce, search = ways
    y, position = extreme(reduce, x, dim, keepdim), _position(search, x, dim, keepdim)
    return _found_at(x, y, position, dim), position


@for_each({("aten::any.default", "aten::any.dim", "aten::any.dims"): hlo.amax})
@for_each({("aten::all.default", "aten::all.dim", "aten::all.dims"): hlo.amin})
def truth(reduce: Reduction, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    result = reduce(x.astype(hlo.bool_), () if dims == [] else axes_of(x, dims), keepdim)
    return result.astype(hlo.uint8) if x.dtype == hlo.uint8 else result
