"""Reductions."""

from collections.abc import Callable

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.normalization import log_sum_exp, p_norm

from .conventions import as_real, listed


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def convert(
        x: Tensor,
        axes: Tensor | list[int] | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        return function(x, listed(axes) or ([] if noop_with_empty_axes else None), bool(keepdims))

    return convert


def _search(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def convert(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        return function(x, axis, bool(keepdims), last=bool(select_last_index))

    return convert


def _mean(x: Tensor, axes: list[int] | None, keepdims: bool) -> Tensor:
    is_short = x.dtype in (hlo.int32, hlo.uint32)  # their sum may not fit where their mean does
    return hlo.mean(x.astype(hlo.int64) if is_short else x, axes, keepdims).astype(x.dtype)


def _sum_abs(x: Tensor, axes: list[int] | None, keepdims: bool) -> Tensor:
    return hlo.sum(abs(x), axes, keepdims)


def _sum_square(x: Tensor, axes: list[int] | None, keepdims: bool) -> Tensor:
    return hlo.sum(hlo.widen(x) * hlo.widen(x), axes, keepdims).astype(x.dtype)


def _norm(x: Tensor, axes: list[int] | None, keepdims: bool) -> Tensor:
    return p_norm(as_real(x), 2, axes, keepdims).astype(x.dtype)


def _log_sum(x: Tensor, axes: list[int] | None, keepdims: bool) -> Tensor:
    return hlo.log(hlo.sum(as_real(x), axes, keepdims)).astype(x.dtype)


def _log_sum_exp(x: Tensor, axes: list[int] | None, keepdims: bool) -> Tensor:
    return log_sum_exp(as_real(x), axes, keepdims).astype(x.dtype)


converter("onnx::ReduceSum")(_reduction(hlo.sum))
converter("onnx::ReduceMean")(_reduction(_mean))
converter("onnx::ReduceProd")(_reduction(hlo.prod))
converter("onnx::ReduceMax")(_reduction(hlo.amax))
converter("onnx::ReduceMin")(_reduction(hlo.amin))
converter("onnx::ReduceL1")(_reduction(_sum_abs))
converter("onnx::ReduceL2")(_reduction(_norm))
converter("onnx::ReduceSumSquare")(_reduction(_sum_square))
converter("onnx::ReduceLogSum")(_reduction(_log_sum))
converter("onnx::ReduceLogSumExp")(_reduction(_log_sum_exp))
converter("onnx::ArgMax")(_search(hlo.argmax))
converter("onnx::ArgMin")(_search(hlo.argmin))
