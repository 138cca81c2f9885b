"""Loop over a task's block, with the innermost loop in vectors."""

from collections.abc import Iterator, Sequence

from strop.mhlo_builder.core.dtypes import bool_, int32
from strop.mhlo_builder.core.sizes import Dim, symbol

from ..codegen.code import Number, Value, Variable, constant, loop, while_
from ..codegen.elemental_emitter import ElementalEmitter
from ..codegen.task import TaskBlock
from ..ir.index_maps import Index
from ..schedule.grid import AxisRun


def vectors(
    emitter: ElementalEmitter,
    variable: Dim,
    extent: Dim,
    span: tuple[Number, Value],
    lanes: int,
    wide: int,
) -> Iterator[ElementalEmitter]:
    """Loop over a span of `range(extent)`, `wide` elements at a time and then `lanes` under a mask.

    LLVM splits a wide vector into several, whose work then overlaps. Both ends of the span are
    multiples of `wide`, or the extent.
    """
    start, stop = span
    if isinstance(extent, int):
        while lanes >= 2 * extent:
            lanes //= 2
        while wide > lanes and (wide > extent or (extent % wide and extent % lanes == 0)):
            wide //= 2
    if extent % wide == 0:
        for i in loop(start, stop, wide):
            yield emitter.at(variable, i, wide)
        return
    if not isinstance(extent, int) or extent > wide:
        end = stop & -wide
        for i in loop(start, end, wide):
            yield emitter.at(variable, i, wide)
        start = end
    for i in loop(start, stop, lanes):
        left = (stop - i).to(int32)
        yield emitter.at(variable, i, lanes, constant(range(lanes), int32) < left)


def true_lanes(mask: Value) -> Iterator[Value]:
    """Loop over the numbers of the lanes that are set, in order."""
    bits = Variable(mask.bitmask())
    with while_(lambda: bits.get().to(bool_)):
        lowest = bits.get() & -bits.get()
        bits.set(bits.get() ^ lowest)
        yield (lowest - 1).instruction("ctpop")


def elements(block: TaskBlock, lanes: int) -> Iterator[tuple[ElementalEmitter, Index]]:
    """Loop over the block's elements."""
    lanes = 1 if block.loops.along_depth else lanes

    def inner(
        runs: Sequence[AxisRun], emitter: ElementalEmitter, index: Index
    ) -> Iterator[tuple[ElementalEmitter, Index]]:
        if not runs:
            yield emitter, index
            return
        extent = runs[0].extent
        variable = symbol(f"j{runs[0].axes[0]}", limit=extent)
        index = runs[0].at(variable, index)
        if runs[1:] or lanes == 1:
            for i in loop(0, emitter.number(extent)):
                yield from inner(runs[1:], emitter.at(variable, i), index)
        else:
            span = block.columns or (0, emitter.number(extent))
            for inside in vectors(emitter, variable, extent, span, lanes, 2 * lanes):
                yield inside, index

    for row in loop(*block.rows):
        yield from inner(block.loops.inner, block.at_row(row), block.row_index)
