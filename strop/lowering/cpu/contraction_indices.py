"""The indices by which a contraction's loops walk through its operands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from strop.mhlo_builder.core.sizes import (
    Dim,
    ceil_divide,
    max_size,
    polynomial,
    substitute,
    symbol,
    symbols,
    terms,
)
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
    moving: Sequence[Dim]  # the rest, for each of the elements that a step reads
    group_offset: Dim  # in the panels
    row: Dim
    column: Dim
    index: Index  # of the sum in the block's current row and that column

    @property
    def is_one_pass(self) -> bool:
        return self.step == max_size(self.extents[0], 1)

    @cached_property
    def strides(self) -> Sequence[Dim] | None:
        """How far each loop moves in the first operand, if evenly and alike in all rows."""
        first, zeros = self.moving[0], dict.fromkeys(map(str, self.variables), 0)
        strides = [substitute(first, zeros | {str(k): 1}) for k in self.variables]
        is_even = first == sum(k * n for k, n in zip(self.variables, strides, strict=True))
        is_word = all(offset - first == n for n, offset in enumerate(self.moving))
        is_plain = isinstance(strides[-1], int) and str(self.row) not in symbols(*strides)
        return strides if is_even and is_word and is_plain else None

    @staticmethod
    def of(block: TaskBlock, blocks: CacheBlocks) -> "ContractionIndices":
        nest, index = block.nest, block.row_index
        runs = block.loops.depth or [AxisRun(nest.depth, (0,))]
        a, extents = nest.leader.attributes, [run.extent for run in runs]
        count = a["packed"].count if a["packed"] and "blocks" not in a else 1
        extents[-1] //= count
        variables = [symbol(f"k{n}", limit=extent) for n, extent in enumerate(extents)]
        inner: Index = (0,) * len(nest.depth)
        for run, variable in zip(runs, variables, strict=True):
            inner = run.at(variable, inner)
        word = (runs[-1].at(variables[-1] * count + n, inner) for n in range(count))
        accesses = [nest.multiplied(index, each) for each in word]
        offsets, depth = [*map(block.emitter.layout.offset, accesses)], symbols(*variables)
        fixed = polynomial(
            t for t in terms(offsets[0]).items() if not symbols(polynomial([t])) & depth
        )
        step = blocks.depth * AxisRun(nest.depth, runs[0].axes[1:]).extent
        step = step if runs[1:] else ceil_divide(step, count)
        if "blocks" in a and not blocks.dequantizes:
            extents = [step := nest.panels.shape[-2]]
        column = symbol("column", limit=nest.space[-1])
        return ContractionIndices(
            variables=variables,
            extents=extents,
            step=max_size(step, 1),
            buffer=accesses[0].buffer,
            row_offset=fixed,
            moving=[offset - fixed for offset in offsets],
            group_offset=nest.panel_offset(index),
            row=block.row,
            column=column,
            index=(*index[:-1], column),
        )
