"""Loop nests over a block of a stage, with the innermost loop in vectors."""

from collections.abc import Iterator, Sequence

from strop.mhlo_builder.core.dtypes import int32
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, product, symbol

from ..codegen.code import Number, Value, constant, loop
from ..codegen.elemental_emitter import Point
from ..codegen.grid import Block, Nest, with_position
from ..ir.index_maps import Index
from ..schedule.layout import Order
from ..schedule.loop_nest import Stage


def vectors(
    point: Point, variable: Dim, extent: Dim, span: tuple[Number, Value], lanes: int, wide: int
) -> Iterator[Point]:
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
            yield point.at(variable, i, wide)
        return
    if not isinstance(extent, int) or extent > wide:
        end = stop & -wide
        for i in loop(start, end, wide):
            yield point.at(variable, i, wide)
        start = end
    for i in loop(start, stop, lanes):
        left = (stop - i).to(int32)
        yield point.at(variable, i, lanes, constant(range(lanes), int32) < left)


def elements(nest: Nest, block: Block, lanes: int) -> Iterator[tuple[Point, Index]]:
    """Loop over the block's elements."""
    lanes = 1 if nest.along_depth or nest.stage.kind == Op.CHECK else lanes
    for row in loop(*block.rows):
        point = block.point.at(block.row, row)
        yield from _inner(
            nest.stage, nest.inner, point, block.row_index(nest), block.columns, lanes
        )


def _inner(
    stage: Stage,
    runs: Sequence[Order],
    point: Point,
    index: Index,
    columns: tuple[Value, Value] | None,
    lanes: int,
) -> Iterator[tuple[Point, Index]]:
    if not runs:
        yield point, index
        return
    extent = product(stage.space[axis] for axis in runs[0])
    variable = symbol(f"j{runs[0][0]}", limit=extent)
    index = with_position(index, stage.space, runs[0], variable)
    if runs[1:] or lanes == 1:
        for i in loop(0, point.number(extent)):
            yield from _inner(stage, runs[1:], point.at(variable, i), index, columns, lanes)
    else:
        span = columns or (0, point.number(extent))
        for inside in vectors(point, variable, extent, span, lanes, 2 * lanes):
            yield inside, index
