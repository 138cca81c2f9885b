"""Emit a reduction: along rows with the vectors inside the sum, or over a window."""

from ..codegen.code import Value, Variable, select
from ..codegen.elemental_emitter import ElementalEmitter
from ..codegen.reduction import LoopSpan, Reduction
from ..ir.index_maps import Index
from ..schedule.grid import TaskLoops
from .loops import vectors

_VECTORS = 4  # independent sums, to hide the latency of an addition


def emit_reduction(loops: TaskLoops, emitter: ElementalEmitter, index: Index, lanes: int) -> None:
    reduction = Reduction(loops, index, _in_vectors, _VECTORS * lanes)
    emitter.finish(loops.nest, index, reduction.total(emitter))


def _in_vectors(reduction: Reduction, span: LoopSpan) -> Value:
    """Combine the span in vectors, and then the lanes with each other."""
    wide, combine, identity = reduction.width, reduction.combine, reduction.identity
    totals = {2**n: Variable(identity.spread(2**n)) for n in range(wide.bit_length())}
    used = set()
    lanes = wide // _VECTORS
    for emitter in vectors(span.emitter, span.variable, span.extent, span.bounds, lanes, wide):
        more = span.element(emitter)
        more = more if emitter.mask is None else select(emitter.mask, more, identity)
        totals[emitter.lanes].set(combine(totals[emitter.lanes].get(), more))
        used.add(emitter.lanes)
    total = totals[max(used)].get()
    while total.lanes > 1:
        half = total.lanes // 2
        total = combine(total.part(0, half), total.part(half, half))
        total = combine(total, totals[half].get()) if half in used else total
    return total
