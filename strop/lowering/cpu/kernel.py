"""Emit a CPU kernel: the function that the thread pool calls for each task."""

from dataclasses import replace
from typing import Any

from strop.mhlo_builder.core.dtypes import int64
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Atom, is_static, terms

from ..codegen.arguments import ADDRESS, WORD, KernelArguments, KernelSignature
from ..codegen.code import Value, function, note_features, when
from ..codegen.pointer import Pointer
from ..codegen.serial import SerialLine
from ..codegen.task import TaskBlock, task_blocks
from ..schedule.grid import Grid
from .check import emit_check
from .contraction import emit_contraction
from .forest import Walks, emit_forest
from .interleaving import Interleaved, emit_interleaved
from .loops import elements
from .reduction import emit_reduction
from .reduction_tiles import ReductionTile
from .scan import emit_scan
from .schedule import CpuScheduler
from .sort import SortMethod, emit_sort
from .tiled_reduction import emit_tiled_reduction
from .tiles import CacheBlocks
from .transpose import Squares, emit_tiles
from .vectors import Vectors


class CpuBackend(CpuScheduler):
    def module(self, host: Any) -> tuple[Any, Any]:
        return host, host.body

    def derived_sizes(self, grid: Grid) -> tuple[Atom, ...]:
        """The divisions that cut a grid would be a fifth of a product's code."""
        cuts = grid.row_block, grid.column_block, *grid.counts, grid.shares, grid.thread_bytes
        monomials = (monomial for size in cuts if size is not None for monomial in terms(size))
        return tuple(sorted({atom for each in monomials for atom in each if atom.operands}))

    def emit(self, name: str, signature: KernelSignature, grid: Grid, is_minor: bool) -> None:
        with function(name, [ADDRESS, WORD, WORD], is_minor=is_minor) as (address, task, worker):
            note_features(self.target.features)
            words, types = Pointer(address, int64), signature.types

            def word(n: int) -> Any:
                return ((words + n).load() if types[n] == WORD else (words + n).load_address()).raw

            given = signature.receive(word)
            start = Value(worker, int64) * given.emitter.number(grid.thread_bytes)
            memory = given.task_memory + start
            for block in task_blocks(grid, given.emitter, Value(task, int64), memory):
                self._emit_block(block, given, is_minor)

    def _emit_block(self, block: TaskBlock, given: KernelArguments, is_minor: bool) -> None:
        match tiles := block.loops.tiles:
            case CacheBlocks():
                emit_contraction(block, tiles, self.target.features, is_minor)
            case Walks():
                emit_forest(block, tiles.swept)
            case Squares():
                emit_tiles(block)
            case SortMethod():
                for emitter, index in elements(block, Vectors(1, 1)):
                    emit_sort(SerialLine(block.nest, emitter, index), tiles)
            case ReductionTile():
                _emit_tiled(block, tiles)
            case Vectors() if block.nest.kind == Op.CHECK:
                emit_check(block, tiles, given)
            case Vectors():
                _emit_elements(block, tiles)
            case Interleaved():
                emit_interleaved(block, tiles)


def _emit_tiled(block: TaskBlock, tile: ReductionTile) -> None:
    if is_static(tile.line.extent):
        emit_tiled_reduction(block, tile)
        return
    is_long = block.emitter.number(tile.line.extent) >= tile.count
    with when(is_long):
        emit_tiled_reduction(block, tile)
    with when(~is_long & (block.emitter.number(tile.line.extent) > 0)):
        emit_tiled_reduction(block, replace(tile, count=1, vectors=1, unrolled=0))


def _emit_elements(block: TaskBlock, steps: Vectors) -> None:
    nest = block.nest
    for emitter, index in elements(block, steps):
        match nest.kind:
            case Op.REDUCE:
                emit_reduction(block.loops, emitter, index, steps)
            case Op.SCAN if block.loops.along_depth and steps.lanes > 1:
                emit_scan(SerialLine(nest, emitter, index), steps.lanes)
            case Op.SCAN | Op.SCATTER:
                SerialLine(nest, emitter, index).emit(block.share, block.grid.shares)
            case _:
                emitter.produce(nest, index)
