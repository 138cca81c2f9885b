"""The indices by which a contraction's loops walk through its operands."""

from collections.abc import Sequence
from dataclasses import dataclass

from strop.mhlo_builder.core.sizes import Dim, max_size, polynomial, product, symbol, symbols, terms
from strop.mhlo_builder.core.tensor import Tensor

from ..codegen.grid import Block, Nest, with_position
from ..ir.index_maps import Index
from .tiles import Blocks


@dataclass(frozen=True)
class Walk:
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
    def of(nest: Nest, block: Block, blocks: Blocks) -> "Walk":
        stage, runs = nest.stage, nest.depth or [(0,)]
        extents = [product(stage.depth[axis] for axis in run) for run in runs]
        variables = [symbol(f"k{n}", limit=extent) for n, extent in enumerate(extents)]
        inner: Index = (0,) * len(stage.depth)
        for run, variable in zip(runs, variables, strict=True):
            inner = with_position(inner, stage.depth, run, variable)
        index = block.row_index(nest)
        access = stage.multiplied(index, inner)
        offset, depth = block.point.layout.offset(access), symbols(*variables)
        moving = polynomial(t for t in terms(offset).items() if symbols(polynomial([t])) & depth)
        column = symbol("column", limit=stage.space[-1])
        return Walk(
            variables=variables,
            extents=extents,
            step=max_size(blocks.depth * product(stage.depth[axis] for axis in runs[0][1:]), 1),
            buffer=access.buffer,
            row_offset=offset - moving,
            moving=moving,
            group_offset=stage.panel_offset(index),
            column=column,
            index=(*index[:-1], column),
        )
