"""Emit a stage that reduces: along rows with the vectors inside the sum, or over a window."""

from ..codegen.code import Value, Variable, select
from ..codegen.grid import Block, Nest
from ..codegen.reduction import Reduction, Span
from .loops import elements, vectors

_VECTORS = 4  # independent sums, to hide the latency of an addition


def emit_reduction(nest: Nest, block: Block, lanes: int) -> None:
    for point, index in elements(nest, block, lanes):
        reduction = Reduction(nest, index, _in_vectors, _VECTORS * lanes)
        point.finish(nest.stage, index, reduction.total(point))


def _in_vectors(reduction: Reduction, span: Span) -> Value:
    """Combine the span in vectors, and then the lanes with each other."""
    wide, combine, identity = reduction.width, reduction.combine, reduction.identity
    totals = {2**n: Variable(identity.spread(2**n)) for n in range(wide.bit_length())}
    used = set()
    for point in vectors(
        span.point, span.variable, span.extent, span.bounds, wide // _VECTORS, wide
    ):
        more = span.element(point)
        more = more if point.mask is None else select(point.mask, more, identity)
        totals[point.lanes].set(combine(totals[point.lanes].get(), more))
        used.add(point.lanes)
    total = totals[max(used)].get()
    while total.lanes > 1:
        half = total.lanes // 2
        total = combine(total.part(0, half), total.part(half, half))
        total = combine(total, totals[half].get()) if half in used else total
    return total
