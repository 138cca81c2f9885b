"""Share a block's elements out among its threads, so that neighbours touch neighbouring memory."""

from collections.abc import Iterator

from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, substitute, symbol

from ..codegen.code import Value, constant, loop
from ..codegen.elemental_emitter import Point
from ..codegen.grid import Block, Nest, with_position
from ..ir.index_maps import Index
from . import threads
from .schedule import LANES


class Elements:
    """The elements of a block, numbered row by row."""

    def __init__(self, nest: Nest, block: Block, *, vectors: bool) -> None:
        self.block, extent = block, nest.extent(*nest.inner)
        self.variable: Dim = symbol("column", limit=extent)
        axes = tuple(axis for run in nest.inner for axis in run)
        self.index: Index = with_position(
            block.row_index(nest), nest.stage.space, axes, self.variable
        )
        self.first, end = block.columns or (constant(0), block.point.number(extent))
        self.lanes = LANES if vectors and extent % LANES == 0 and self._is_regular(nest) else 1
        self._per_row = (end - self.first) / self.lanes
        self.count = (block.rows[1] - block.rows[0]) * self._per_row

    def _is_regular(self, nest: Nest) -> bool:
        """Return whether vectors would need no mask and no address per lane."""
        stage, block = nest.stage, self.block
        if any(x.op in (Op.PAD, Op.CONCATENATE, Op.GATHER) for x in stage.body):
            return False
        here = {str(variable): i for variable, i in zip(stage.variables, self.index, strict=True)}
        here |= {str(variable): 0 for variable in stage.depth_variables}
        probe = block.point.at(block.row, self.first).at(self.variable, self.first, LANES)
        offsets = map(block.point.layout.offset, [*stage.reads, stage.write])
        return all(probe.step(substitute(offset, here)) is not None for offset in offsets)

    def point(self, number: Value) -> Point:
        row = self.block.rows[0] + number / self._per_row
        column = self.first + number % self._per_row * self.lanes
        return self.block.point.at(self.block.row, row).at(self.variable, column, self.lanes)

    def own(self) -> Iterator[Point]:
        """Loop over this thread's share."""
        for number in loop(threads.thread(), self.count, threads.COUNT):
            yield self.point(number)
