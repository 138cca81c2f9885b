"""Emit a CPU kernel: the function that the thread pool calls for each task."""

from typing import Any

from strop.mhlo_builder.core.dtypes import int64
from strop.mhlo_builder.core.opcodes import Op

from ..codegen.arguments import ADDRESS, WORD, KernelArguments, KernelSignature
from ..codegen.code import Value, function, when
from ..codegen.pointer import Pointer
from ..codegen.serial import SerialLine
from ..codegen.task import TaskBlock, task_blocks
from ..schedule.grid import Grid
from .contraction import emit_contraction
from .loops import elements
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
                    with when(~emitter.element(nest.root.operands[0], index)):
                        given.report(nest.root, emitter, index)
                case _:
                    emitter.produce(nest, index)
