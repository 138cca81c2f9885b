"""Give a product 16-bit operands, where that is exact or allowed."""

from dataclasses import replace

from strop import mhlo_builder as hlo
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.elementwise import uniform_value

from ..ir import graph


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


def unviewed(x: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Return what `x` only rearranges or pads with zeros, and the steps from `x` to there."""
    views = []
    while x.op in graph.VIEWS or (x.op == Op.PAD and uniform_value(x.operands[1]) == 0):
        views.append(x)
        x = x.operands[0]
    return x, views


def _before_widening(x: Tensor) -> Tensor | None:
    """If `x` only rearranges a widened narrow float, return the same view of the original."""
    x, views = unviewed(x)
    if x.op != Op.CONVERT or x.dtype != hlo.float32:
        return None
    if (source := x.operands[0]).dtype not in (hlo.float16, hlo.bfloat16):
        return None
    for view in reversed(views):
        fill = [operand.astype(source.dtype) for operand in view.operands[1:]]
        source = replace(view, operands=(source, *fill), dtype=source.dtype)
    return source
