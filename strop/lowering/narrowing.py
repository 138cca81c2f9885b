"""Give a product 16-bit operands, where that is exact or allowed."""

from dataclasses import replace

from strop import mhlo_builder as hlo
from strop.mhlo_builder.folding import SMALL
from strop.mhlo_builder.tensor import Tensor

from . import graph


def narrowed(x: Tensor, y: Tensor, precision: hlo.DType | None) -> tuple[Tensor, Tensor]:
    """Return the operands as they were before widening, or else `y` rounded to `precision`."""
    a, b = _before_widening(x), _before_widening(y)
    if a is not None and b is not None and a.dtype == b.dtype:
        return a, b
    return (x, y.astype(precision)) if precision and x.dtype == hlo.float32 else (x, y)


def rounded_weights(x: Tensor, y: Tensor, precision: hlo.DType | None) -> tuple[Tensor, Tensor]:
    """Like `narrowed`, for a CPU. It widens panels as it loads them, so only weights gain."""
    if y.varies:
        return x, y
    if (source := _before_widening(y)) is not None and source.dtype == hlo.bfloat16:
        return x, source
    return x, y.astype(precision) if precision and y.dtype == hlo.float32 else y


def is_short(x: Tensor) -> bool:
    """Return whether it is int32 that was made from bytes, or is a difference of such."""
    x = _unviewed(x)[0]
    parts = [_unviewed(y)[0] for y in x.operands] if x.op == "subtract" else [x]
    return x.dtype == hlo.int32 and all(map(_is_byte, parts))


def _is_byte(x: Tensor) -> bool:
    if x.op == "constant":
        return x.attributes["value"].size <= SMALL and bool(
            (abs(x.attributes["value"].astype(int)) < 256).all()
        )
    return (
        x.op == "convert" and hlo.is_integer(source := x.operands[0].dtype) and source.itemsize == 1
    )


def paired(x: Tensor, axis: int) -> Tensor:
    """Halve an axis of short integers, with its second half in the upper bits of the first."""
    half = hlo.ceil_divide(x.shape[axis], 2)
    x = hlo.pad(x, [(0, 2 * half - x.shape[axis]), *[(0, 0)] * (x.ndim - 1 - axis)])
    return (hlo.narrow(x, axis, 0, half) & 0xFFFF) | hlo.shift_left(
        hlo.narrow(x, axis, half, half), 16
    )


def _unviewed(x: Tensor) -> tuple[Tensor, list[Tensor]]:
    views = []
    while x.op in graph.VIEWS or (x.op == "pad" and hlo.uniform_value(x.operands[1]) == 0):
        views.append(x)
        x = x.operands[0]
    return x, views


def _before_widening(x: Tensor) -> Tensor | None:
    """If `x` only rearranges a widened narrow float, return the same view of the original."""
    x, views = _unviewed(x)
    if x.op != "convert" or x.dtype != hlo.float32:
        return None
    if (source := x.operands[0]).dtype not in (hlo.float16, hlo.bfloat16):
        return None
    for view in reversed(views):
        fill = [operand.astype(source.dtype) for operand in view.operands[1:]]
        source = replace(view, operands=(source, *fill), dtype=source.dtype)
    return source
