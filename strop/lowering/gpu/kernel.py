"""A GPU as a back end. A block of threads takes a task, with a barrier between its stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder.core.dtypes import DType
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim
from strop.runtime.program import DEVICE_ALIGNMENT

from ..codegen.arguments import Signature
from ..codegen.grid import Grid, Nest, stage_blocks
from ..ir.graph import LoweredOp
from ..passes.narrow_operands import narrowed
from ..passes.operand_layout import Packing
from ..schedule.layout import Layout
from ..schedule.loop_nest import Stage
from ..schedule.stitching import Kernel
from ..target import Gpu
from . import schedule, threads
from .contraction import emit_contraction
from .loops import Elements
from .reduction import emit_check, emit_reduction
from .serial import emit_serial

_MOST_WORDS = 448  # parameters get 4 kB, and HIP adds some of its own


@dataclass(frozen=True)
class GpuKernels:
    gpu: Gpu

    def packing(self, precision: DType | None) -> Packing:
        return Packing(
            width=lambda columns, dtype: schedule.panel_width(columns),
            precision=precision,
            narrowed=narrowed,
            words=frozenset(),
            winograd=False,
        )

    def module(self, host: Any) -> tuple[Any, Any]:
        return threads.new_module()

    def can_stitch(self, stage: Stage, rows: Dim, members: Sequence[Stage]) -> bool:
        return schedule.can_stitch(stage, rows, members)

    def fitted(self, kernel: Kernel, layout: Layout) -> Kernel:
        return schedule.fitted(kernel, layout, self.gpu)

    def schedule(self, kernel: Kernel, layout: Layout) -> Grid:
        return schedule.schedule(kernel, layout, self.gpu)

    def tiles(self, nest: Nest, kernel: Kernel, grid: Grid) -> str:
        stage, block = nest.stage, f"block of {threads.COUNT} threads"
        if stage.is_contraction:
            return f"{block}; {schedule.choose_tile(stage, kernel.is_stitched)}"
        if not nest.along_depth:
            return f"{block}, each with elements of its own"
        if stage.kind == Op.REDUCE:
            return f"{block}, {schedule.team_size(nest, grid.row_block, self.gpu)} for each result"
        return f"{block}, all on one line at a time"

    def emit(self, name: str, signature: Signature, layout: Layout, grid: Grid) -> None:
        kernel, gpu = signature.kernel, self.gpu
        if len(signature.types) > _MOST_WORDS:
            place = kernel.stages[-1].root.place
            raise UnsupportedError(
                f"a GPU kernel would need more than {_MOST_WORDS} arguments, at {place}"
            )
        # Left to itself, ptxas would rather spill a tile's registers than run fewer blocks.
        has_tiles = gpu.kind == "cuda" and any(s.is_contraction for s in kernel.stages)
        with threads.kernel(name, signature.types, 2 if has_tiles else None) as words:
            given, shared = signature.receive(words.__getitem__, layout), threads.shared_memory()
            point = replace(given.point, alignment=DEVICE_ALIGNMENT)
            for nest, block in stage_blocks(grid, point, threads.block(), shared):
                stage = nest.stage
                match stage.kind:
                    case LoweredOp.CONTRACT:
                        tile = schedule.choose_tile(stage, kernel.is_stitched)
                        emit_contraction(nest, block, tile, shared, gpu)
                    case Op.REDUCE:
                        emit_reduction(nest, block, grid.row_block, shared, gpu)
                    case Op.SCAN | Op.SCATTER | Op.SORT:
                        emit_serial(nest, block, shared)
                    case Op.CHECK:
                        emit_check(nest, block, given, shared, gpu)
                    case _:
                        elements = Elements(nest, block, vectors=True)
                        for inside in elements.own():
                            inside.produce(stage, elements.index)
                if stage is not kernel.stages[-1]:
                    threads.barrier()
