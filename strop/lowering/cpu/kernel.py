"""Emit a CPU kernel: the function that the thread pool calls for each task."""

from collections.abc import Iterator
from typing import Any

from strop.mhlo_builder.core.dtypes import int64
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import Tensor

from ..codegen.arguments import ADDRESS, WORD, KernelArguments, KernelSignature
from ..codegen.code import Value, function, note_features, when
from ..codegen.elemental_emitter import ElementalEmitter
from ..codegen.pointer import Pointer
from ..codegen.serial import SerialLine
from ..codegen.task import TaskBlock, task_blocks
from ..ir.index_maps import Index
from ..schedule.grid import Grid
from .contraction import emit_contraction
from .loops import elements, true_lanes
from .reduction import emit_reduction
from .schedule import CpuScheduler
from .sort import emit_sort
from .tiles import choose_blocks
from .transpose import emit_tiles


class CpuBackend(CpuScheduler):
    def module(self, host: Any) -> tuple[Any, Any]:
        return host, host.body

    def emit(self, name: str, signature: KernelSignature, grid: Grid) -> None:
        with function(name, [ADDRESS, WORD, WORD]) as (address, task, worker):
            note_features(self.target.features)
            words, types = Pointer(address, int64), signature.types

            def word(n: int) -> Any:
                return ((words + n).load() if types[n] == WORD else (words + n).load_address()).raw

            given = signature.receive(word)
            start = Value(worker, int64) * given.emitter.number(grid.task_bytes)
            memory = given.task_memory + start
            for block in task_blocks(grid, given.emitter, Value(task, int64), memory):
                self._emit_block(block, given)

    def _emit_block(self, block: TaskBlock, given: KernelArguments) -> None:
        nest, tiling = block.nest, self.target.tiling
        if nest.is_contraction:
            blocks = choose_blocks(nest, block.grid.kernel, tiling)
            emit_contraction(block, blocks, self.target.features)
            return
        if block.loops.transposed:
            emit_tiles(block)
            return
        for emitter, index in elements(block, tiling.lanes):
            match nest.kind:
                case Op.REDUCE:
                    emit_reduction(block.loops, emitter, index, tiling.lanes)
                case Op.SCAN | Op.SCATTER:
                    SerialLine(nest, emitter, index).emit()
                case Op.SORT:
                    emit_sort(SerialLine(nest, emitter, index))
                case Op.CHECK:
                    for failed in _failures(emitter, nest.root.operands[0], index):
                        given.report(nest.root, failed, index)
                case _:
                    emitter.produce(nest, index)


def _failures(emitter: ElementalEmitter, holds: Tensor, index: Index) -> Iterator[ElementalEmitter]:
    """Loop over the lanes in which a condition is false, with an emitter for each alone."""
    fails = ~emitter.element(holds, index).spread(emitter.lanes)
    if emitter.along is None:
        with when(fails):
            yield emitter
        return
    for lane in true_lanes(fails if emitter.mask is None else fails & emitter.mask):
        values = {**emitter.values, emitter.along: emitter.values[emitter.along] + lane}
        yield ElementalEmitter(values, emitter.layout, emitter.buffers)
