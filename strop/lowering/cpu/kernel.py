"""The CPU as a back end. A kernel is the function that the thread pool calls for each task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from strop.mhlo_builder.core.dtypes import DType, int64
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim

from ..codegen.arguments import ADDRESS, WORD, Signature
from ..codegen.code import Value, function, when
from ..codegen.grid import Grid, Nest, stage_blocks
from ..codegen.pointer import Pointer
from ..codegen.serial import Line
from ..ir.graph import LoweredOp
from ..passes.narrow_operands import rounded_weights
from ..passes.operand_layout import Packing
from ..schedule.layout import Layout
from ..schedule.loop_nest import Stage
from ..schedule.stitching import Kernel
from ..target import Tiling
from . import schedule
from .contraction import emit_contraction
from .loops import elements
from .multipliers import supported_words
from .reduction import emit_reduction
from .sort import emit_sort
from .tiles import ROW_MULTIPLE, choose_blocks, choose_tile


@dataclass(frozen=True)
class CpuKernels:
    tiling: Tiling
    features: frozenset[str]

    def packing(self, precision: DType | None) -> Packing:
        return Packing(
            width=lambda columns, dtype: choose_tile(columns, dtype, self.tiling).width,
            precision=precision,
            narrowed=rounded_weights,
            words=supported_words(self.features),
            winograd=not precision,  # its sums and differences would magnify the rounding
            rows=ROW_MULTIPLE,
        )

    def module(self, host: Any) -> tuple[Any, Any]:
        return host, host.body

    def can_stitch(self, stage: Stage, rows: Dim, members: Sequence[Stage]) -> bool:
        return schedule.can_stitch(self.tiling, stage, rows, members)

    def fitted(self, kernel: Kernel, layout: Layout) -> Kernel:
        """A thread's own memory is as large as it needs to be."""
        return kernel

    def schedule(self, kernel: Kernel, layout: Layout) -> Grid:
        return schedule.schedule(kernel, layout, self.tiling)

    def tiles(self, nest: Nest, kernel: Kernel, grid: Grid) -> str:
        stage, vectors = nest.stage, f"vectors of up to {self.tiling.lanes} lanes"
        if stage.is_contraction:
            return str(choose_blocks(stage, kernel, self.tiling))
        if stage.kind == Op.REDUCE and nest.along_depth:
            return f"{vectors} along the reduction"
        is_scalar = nest.along_depth or stage.kind == Op.CHECK or not nest.inner
        return "one element at a time" if is_scalar else f"{vectors} along the last `for`"

    def emit(self, name: str, signature: Signature, layout: Layout, grid: Grid) -> None:
        kernel, lanes = signature.kernel, self.tiling.lanes
        with function(name, [ADDRESS, WORD, WORD]) as (address, task, worker):
            words, types = Pointer(address, int64), signature.types
            given = signature.receive(
                lambda n: (
                    ((words + n).load() if types[n] == WORD else (words + n).load_address()).raw
                ),
                layout,
            )
            memory = given.task_memory + Value(worker, int64) * given.point.number(grid.task_bytes)
            for nest, block in stage_blocks(grid, given.point, Value(task, int64), memory):
                stage = nest.stage
                match stage.kind:
                    case LoweredOp.CONTRACT:
                        blocks = choose_blocks(stage, kernel, self.tiling)
                        emit_contraction(nest, block, blocks, grid.rows, memory, self.features)
                    case Op.REDUCE:
                        emit_reduction(nest, block, lanes)
                    case Op.SCAN | Op.SCATTER:
                        for point, index in elements(nest, block, lanes):
                            Line(stage, point, index).emit()
                    case Op.SORT:
                        for point, index in elements(nest, block, lanes):
                            emit_sort(Line(stage, point, index))
                    case Op.CHECK:
                        for point, index in elements(nest, block, lanes):
                            with when(~point.element(stage.root.operands[0], index)):
                                given.report(stage.root, point, index)
                    case _:
                        for point, index in elements(nest, block, lanes):
                            point.produce(stage, index)
