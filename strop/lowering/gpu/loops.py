"""Share a block's elements out among its threads, so that neighbours touch neighbouring memory."""

from collections.abc import Iterator

from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import substitute, symbol

from ..codegen.code import Value, loop
from ..codegen.elemental_emitter import ElementalEmitter
from ..codegen.task import TaskBlock
from . import threads
from .tiles import LANES


class Elements:
    """The elements of a block, numbered row by row."""

    def __init__(self, block: TaskBlock, *, vectors: bool) -> None:
        self.block, row = block, block.loops.row
        self.variable = symbol("column", limit=row.extent)
        self.index = row.at(self.variable, block.row_index)
        self.first, end = block.columns_of(row.extent)
        self.lanes = LANES if vectors and row.extent % LANES == 0 and self._is_regular() else 1
        self._per_row = (end - self.first) / self.lanes
        self.count = (block.rows[1] - block.rows[0]) * self._per_row

    def _is_regular(self) -> bool:
        """Return whether vectors would need no mask and no address per lane."""
        nest, block = self.block.nest, self.block
        if any(x.op in (Op.PAD, Op.CONCATENATE, Op.GATHER) for x in nest.body):
            return False
        here = {str(variable): i for variable, i in zip(nest.variables, self.index, strict=True)}
        here |= {str(variable): 0 for variable in nest.depth_variables}
        probe = block.at_row(self.first).at(self.variable, self.first, LANES)
        offsets = map(block.emitter.layout.offset, [*nest.reads, nest.write])
        return all(probe.step(substitute(offset, here)) is not None for offset in offsets)

    def at(self, number: Value) -> ElementalEmitter:
        row = self.block.rows[0] + number / self._per_row
        column = self.first + number % self._per_row * self.lanes
        return self.block.at_row(row).at(self.variable, column, self.lanes)

    def own(self) -> Iterator[ElementalEmitter]:
        """Loop over this thread's share."""
        for number in loop(threads.thread(), self.count, threads.COUNT):
            yield self.at(number)
