"""Emit a GPU kernel. A block of threads takes a task, with a barrier between its loop nests."""

from dataclasses import replace
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Atom, estimate
from strop.runtime.program import DEVICE_ALIGNMENT

from ..codegen.arguments import KernelArguments, KernelSignature
from ..codegen.forest import ForestWalks
from ..codegen.task import TaskBlock, task_blocks
from ..schedule.grid import Grid
from . import threads
from .attention import emit_attention
from .attention_tiles import AttentionTiles
from .contraction import emit_contraction
from .loops import Elements
from .reduction import emit_check, emit_reduction
from .schedule import GpuScheduler
from .serial import emit_serial
from .tiles import BlockTile
from .transpose import emit_transposing


class GpuBackend(GpuScheduler):
    def module(self, host: Any) -> tuple[Any, Any]:
        return threads.new_module(self.gpu)

    def derived_sizes(self, grid: Grid) -> tuple[Atom, ...]:
        """A GPU kernel has little room for arguments."""
        return ()

    def emit(self, name: str, signature: KernelSignature, grid: Grid, is_minor: bool) -> None:
        last, gpu = grid.kernel.nests[-1], self.gpu
        if len(signature.types) > gpu.most_words:
            needs = f"more than {gpu.most_words} arguments"
            raise UnsupportedError(f"a GPU kernel would need {needs}, at {last.root.place}")
        fewest_blocks = self._fewest_blocks(grid)
        with threads.kernel(name, signature.types, gpu, fewest_blocks) as (words, shared):
            if gpu.has_wgmma:
                threads.follow_last_kernel()
            given = signature.receive(words.__getitem__)
            emitter = replace(given.emitter, alignment=DEVICE_ALIGNMENT)
            for block in task_blocks(grid, emitter, threads.block(), shared):
                self._emit_block(block, given)
                if block.nest is not last:
                    threads.barrier()

    def _fewest_blocks(self, grid: Grid) -> int | None:
        """Left to itself, ptxas would rather spill a tile's registers than run fewer blocks."""
        tiles = [loops.tiles for loops in grid.loops if loops.tiles]
        if self.gpu.kind != "cuda" or not tiles:
            return None
        is_lean = self.gpu.copies_async and all(isinstance(each, BlockTile) for each in tiles)
        return 2 if is_lean and 2 * estimate(grid.task_bytes) < self.gpu.shared_bytes else 1

    def _emit_block(self, block: TaskBlock, given: KernelArguments) -> None:
        tiles = block.loops.tiles
        match block.nest.kind:
            case _ if isinstance(tiles, BlockTile):
                emit_contraction(block, tiles)
            case _ if isinstance(tiles, AttentionTiles):
                emit_attention(block, tiles)
            case _ if block.loops.transposed:
                emit_transposing(block)
            case Op.REDUCE:
                emit_reduction(block, self.gpu)
            case Op.SCAN | Op.SCATTER | Op.SORT:
                emit_serial(block, self.gpu)
            case Op.FOREST:
                rows = Elements(block, vectors=False)
                for emitter in rows.own():
                    ForestWalks(block.nest, emitter).trees_abreast(emitter.number(rows.index[0]), 2)
            case Op.CHECK:
                emit_check(block, given, self.gpu)
            case _:
                elements = Elements(block, vectors=True)
                for emitter in elements.own():
                    emitter.produce(block.nest, elements.index)
