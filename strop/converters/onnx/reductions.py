"""Reductions."""

from collections.abc import Callable
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import for_each
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.normalization import log_sum_exp, p_norm

from .conventions import as_real, listed

Reduction = Callable[..., Tensor]


def _mean(x: Tensor, *over: Any) -> Tensor:
    is_short = x.dtype in (hlo.int32, hlo.uint32)  # their sum may not fit where their mean does
    return hlo.mean(x.astype(hlo.int64) if is_short else x, *over)


# Each takes the axes and whether to keep them, and may give a wider type.
_REDUCTIONS: dict[str, Reduction] = {
    "onnx::ReduceSum": hlo.sum,
    "onnx::ReduceMean": _mean,
    "onnx::ReduceProd": hlo.prod,
    "onnx::ReduceMax": hlo.amax,
    "onnx::ReduceMin": hlo.amin,
    "onnx::ReduceL1": lambda x, *over: hlo.sum(abs(x), *over),
    "onnx::ReduceL2": lambda x, *over: p_norm(as_real(x), 2, *over),
    "onnx::ReduceSumSquare": lambda x, *over: hlo.sum(hlo.widen(x) * hlo.widen(x), *over),
    "onnx::ReduceLogSum": lambda x, *over: hlo.log(hlo.sum(as_real(x), *over)),
    "onnx::ReduceLogSumExp": lambda x, *over: log_sum_exp(as_real(x), *over),
}


@for_each(_REDUCTIONS)
def reduce(
    function: Reduction,
    x: Tensor,
    axes: Tensor | list[int] | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    over = listed(axes) or ([] if noop_with_empty_axes else None)
    return function(x, over, bool(keepdims)).astype(x.dtype)


@for_each({"onnx::ArgMax": hlo.argmax, "onnx::ArgMin": hlo.argmin})
def search(
    function: Reduction, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    return function(x, axis, bool(keepdims), last=bool(select_last_index))
