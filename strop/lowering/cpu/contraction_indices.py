"""The indices by which a contraction's loops walk through its operands."""

from collections.abc import Sequence
from dataclasses import dataclass

from strop.mhlo_builder.core.sizes import Dim, max_size, polynomial, symbol, symbols, terms
from strop.mhlo_builder.core.tensor import Tensor

from ..codegen.task import TaskBlock
from ..ir.index_maps import Index
from ..schedule.grid import AxisRun
from .tiles import CacheBlocks


@dataclass(frozen=True)
class ContractionIndices:
    variables: Sequence[Dim]  # of the loops over the depth
    extents: Sequence[Dim]
    step: Dim  # of the outermost, from one block of the depth to the next
    buffer: Tensor  # the first operand's
    row_offset: Dim  # the part of an element's offset there that the depth does not change
    moving: Dim  # the rest
    group_offset: Dim  # in the panels
    column: Dim
    index: Index  # of the sum in the block's current row and that column

    @property
    def is_one_pass(self) -> bool:
        return self.step == max_size(self.extents[0], 1)

    @staticmethod
    def of(block: TaskBlock, blocks: CacheBlocks) -> "ContractionIndices":
        nest, index = block.nest, block.row_index
        runs = block.loops.depth or [AxisRun(nest.depth, (0,))]
        extents = [run.extent for run in runs]
        variables = [symbol(f"k{n}", limit=extent) for n, extent in enumerate(extents)]
        inner: Index = (0,) * len(nest.depth)
        for run, variable in zip(runs, variables, strict=True):
            inner = run.at(variable, inner)
        access = nest.multiplied(index, inner)
        offset, depth = block.emitter.layout.offset(access), symbols(*variables)
        moving = polynomial(t for t in terms(offset).items() if symbols(polynomial([t])) & depth)
        column = symbol("column", limit=nest.space[-1])
        return ContractionIndices(
            variables=variables,
            extents=extents,
            step=max_size(blocks.depth * AxisRun(nest.depth, runs[0].axes[1:]).extent, 1),
            buffer=access.buffer,
            row_offset=offset - moving,
            moving=moving,
            group_offset=nest.panel_offset(index),
            column=column,
            index=(*index[:-1], column),
        )
