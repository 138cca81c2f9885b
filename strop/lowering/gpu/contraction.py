"""Emit a contraction: operands through shared memory, sums in registers, the epilogue.

The sums pass through shared memory too. So the epilogue is the same whichever threads held them,
and its stores are coalesced.
"""

from dataclasses import replace

from strop.mhlo_builder.core.dtypes import uint16
from strop.mhlo_builder.core.sizes import product, symbol

from ..codegen.code import Value, least, loop, select
from ..codegen.pointer import Pointer
from ..codegen.task import TaskBlock
from ..ir.index_maps import unflatten
from ..target import GpuTarget
from . import threads
from .loops import Elements
from .multipliers import MatrixUnits, Multiplier, Registers, vector_at
from .tiles import BlockTile, choose_tile


def emit_contraction(block: TaskBlock, gpu: GpuTarget) -> None:
    nest, tile = block.nest, choose_tile(block.nest, block.grid.kernel)
    first, end = block.columns_of(nest.space[-1])
    sums, operands = block.scratch.of(nest.leader.dtype), block.scratch.of(nest.panels.dtype)
    for start in loop(first, end, tile.columns):
        multiplier = (
            MatrixUnits(tile, operands, gpu) if tile.is_narrow else Registers(tile, operands)
        )
        for depth in loop(0, block.emitter.number(product(nest.depth)), tile.depth):
            _load_rows(block, tile, depth, multiplier)
            _load_panel(block, tile, depth, start, multiplier)
            threads.barrier()
            multiplier.accumulate()
            threads.barrier()
        multiplier.store(sums)
        threads.barrier()
        part = replace(block, columns=(start, least(start + tile.columns, end)))
        elements = Elements(part, vectors=True)
        for emitter in elements.own():
            row = emitter.number(block.row) - block.rows[0]
            column = emitter.number(elements.variable) - start
            address = vector_at(sums + (row * tile.columns + column), emitter.lanes)
            emitter.finish(nest, elements.index, address.load(emitter.lanes))
        threads.barrier()


def _copy(source: Pointer, present: Value, destination: Pointer) -> None:
    """Copy an element, or a 0 in its place. A narrow float is not converted there and back."""
    if source.dtype == destination.dtype and source.dtype.itemsize == 2:
        source, destination = source.of(uint16), destination.of(uint16)
    destination.store(select(present, source.load(), 0))


def _load_rows(block: TaskBlock, tile: BlockTile, start: Value, multiplier: Multiplier) -> None:
    """Bring in the first operand. Rows past the block's end repeat its last."""
    nest, thread = block.nest, threads.thread()
    total = product(nest.depth)
    variable, end = symbol("depth", limit=total), block.emitter.number(total)
    access = nest.multiplied(block.row_index, unflatten(variable, nest.depth))
    source, offset = block.emitter.buffers[access.buffer], block.emitter.layout.offset(access)
    k = thread % tile.depth
    at_depth = block.emitter.at(variable, least(start + k, end - 1))
    for skipped in range(0, tile.rows, threads.COUNT // tile.depth):
        row = thread / tile.depth + skipped
        emitter = at_depth.at(block.row, least(block.rows[0] + row, block.rows[1] - 1))
        _copy(source + emitter.number(offset), start + k < end, multiplier.left(row, k))


def _load_panel(
    block: TaskBlock, tile: BlockTile, start: Value, first_column: Value, multiplier: Multiplier
) -> None:
    nest, thread = block.nest, threads.thread()
    emitter, shape = block.at_row(block.rows[0]), nest.panels.shape
    group = emitter.number(nest.panel_offset(block.row_index))
    end, column = emitter.number(shape[-2]), thread % tile.columns
    panel = emitter.buffers[nest.panels] + (group + first_column * end)
    for skipped in range(0, tile.depth, threads.COUNT // tile.columns):
        k = thread / tile.columns + skipped
        source = panel + (least(start + k, end - 1) * tile.columns + column)
        _copy(source, start + k < end, multiplier.right(k, column))
