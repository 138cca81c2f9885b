"""Emit a stage that multiplies: operands through shared memory, sums in registers, the epilogue.

The sums pass through shared memory too. So the epilogue is the same whichever threads held them,
and its stores are coalesced.
"""

from dataclasses import replace

from strop.mhlo_builder.core.dtypes import uint16
from strop.mhlo_builder.core.sizes import product, symbol

from ..codegen.code import Value, constant, least, loop, select
from ..codegen.grid import Block, Nest
from ..codegen.pointer import Pointer
from ..ir.index_maps import unflatten
from ..target import Gpu
from . import threads
from .loops import Elements
from .multipliers import MatrixUnits, Multiplier, Registers
from .schedule import Tile


def emit_contraction(nest: Nest, block: Block, tile: Tile, shared: Pointer, gpu: Gpu) -> None:
    stage = nest.stage
    first, end = block.columns or (constant(0), block.point.number(stage.space[-1]))
    sums = shared.of(stage.leader.dtype)
    for start in loop(first, end, tile.columns):
        operands = shared.of(stage.panels.dtype)
        multiplier = (
            MatrixUnits(tile, operands, gpu) if tile.is_narrow else Registers(tile, operands)
        )
        for depth in loop(0, block.point.number(product(stage.depth)), tile.depth):
            _stage_rows(nest, block, tile, depth, multiplier)
            _stage_panel(nest, block, tile, depth, start, multiplier)
            threads.barrier()
            multiplier.accumulate()
            threads.barrier()
        multiplier.store(sums)
        threads.barrier()
        part = replace(block, columns=(start, least(start + tile.columns, end)))
        elements = Elements(nest, part, vectors=True)
        for point in elements.own():
            row = point.number(block.row) - block.rows[0]
            column = point.number(elements.variable) - start
            address = (sums + (row * tile.columns + column)).aligned(
                min(16, point.lanes * sums.dtype.itemsize)
            )
            point.finish(stage, elements.index, address.load(point.lanes))
        threads.barrier()


def _copy(source: Pointer, present: Value, destination: Pointer) -> None:
    """Copy an element, or a 0 in its place. A narrow float is not converted there and back."""
    if source.dtype == destination.dtype and source.dtype.itemsize == 2:
        source, destination = source.of(uint16), destination.of(uint16)
    destination.store(select(present, source.load(), 0))


def _stage_rows(nest: Nest, block: Block, tile: Tile, start: Value, multiplier: Multiplier) -> None:
    """Bring in the first operand. Rows past the block's end repeat its last."""
    stage, thread = nest.stage, threads.thread()
    total = product(stage.depth)
    variable, end = symbol("depth", limit=total), block.point.number(total)
    access = stage.multiplied(block.row_index(nest), unflatten(variable, stage.depth))
    source, offset = block.point.buffers[access.buffer], block.point.layout.offset(access)
    k = thread % tile.depth
    at_depth = block.point.at(variable, least(start + k, end - 1))
    for skipped in range(0, tile.rows, threads.COUNT // tile.depth):
        row = thread / tile.depth + skipped
        point = at_depth.at(block.row, least(block.rows[0] + row, block.rows[1] - 1))
        _copy(source + point.number(offset), start + k < end, multiplier.left(row, k))


def _stage_panel(
    nest: Nest, block: Block, tile: Tile, start: Value, first_column: Value, multiplier: Multiplier
) -> None:
    stage, thread = nest.stage, threads.thread()
    point, shape = block.point.at(block.row, block.rows[0]), stage.panels.shape
    group = point.number(stage.panel_offset(block.row_index(nest)))
    end, column = point.number(shape[-2]), thread % tile.columns
    panel = point.buffers[stage.panels] + (group + first_column * end)
    for skipped in range(0, tile.depth, threads.COUNT // tile.columns):
        k = thread / tile.columns + skipped
        source = panel + (least(start + k, end - 1) * tile.columns + column)
        _copy(source, start + k < end, multiplier.right(k, column))
