"""Running totals, sorting, and results whose size depends on the data."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core.opcodes import Op, identity
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.ops.movement import ravel
from strop.mhlo_builder.ops.sort import distinct, flat_nonzero

from .conventions import scalar


@for_each({"onnx::CumSum": Op.ADD}, since=11)
@for_each({"onnx::CumProd": Op.MULTIPLY}, since=26)
def running(op: Op, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    along = hlo.normalize_axis(scalar(axis), x.ndim)
    flipped = [along] if reverse else []
    x = hlo.flip(x, flipped)
    if exclusive:
        x = hlo.pad(x, [(1, -1), *[(0, 0)] * (x.ndim - 1 - along)], identity(op, x.dtype))
    return hlo.flip(hlo.cumulative(x, op, along), flipped)


@converter("onnx::TopK")
def top_k(
    x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    """The result is always sorted."""
    return hlo.top_k(x, scalar(k) if isinstance(k, Tensor) else k, axis, bool(largest))


@converter("onnx::NonZero", since=9)
def nonzero(x: Tensor) -> Tensor:
    return hlo.swap_axes(hlo.nonzero(x), 0, 1)


@converter("onnx::Compress", since=9)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    require_rank(condition, 1, "the condition")
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    length = hlo.min_size(condition.size, x.shape[hlo.normalize_axis(axis, x.ndim)])
    return hlo.take(x, flat_nonzero(hlo.narrow(condition, 0, 0, length)), axis)


@converter("onnx::Unique", since=11)
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    first, inverse, counts = distinct(hlo.move_axes(x, axis, 0), equal_nan=True)
    if not sorted:  # but in the order of their first occurrences
        order = hlo.argsort(first, 0)
        ranks = hlo.scatter(order, [order], [0], hlo.iota(order.shape), unique=True)
        first, counts = hlo.take(first, order, 0), hlo.take(counts, order, 0)
        inverse = hlo.take(ranks, inverse, 0)
    return hlo.take(x, first, axis), first, inverse, counts
