"""Choose which loop nests share a GPU kernel, and how much of it one block of threads does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.dtypes import DType, bfloat16, float16, float32
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import (
    Dim,
    estimate,
    is_static,
    max_size,
    min_size,
    nonnegative,
    product,
)
from strop.runtime.program import ALIGNMENT

from ..ir.graph import LoweredOp, Product
from ..passes.narrow_operands import narrowed
from ..passes.operand_layout import OperandPacking
from ..passes.tiled_products import TiledProducts
from ..schedule.grid import Grid, TaskLoops, in_tiles, row_by_row
from ..schedule.loop_nest import LoopNest, weight_bytes
from ..schedule.memory_plan import aligned
from ..schedule.stitching import FusedKernel
from ..target import GpuTarget
from . import threads, transpose
from .attention_tiles import AttentionTiles, choose_attention_tiles
from .reduction import team_size
from .tiles import BlockTile, choose_tile, depth_parts, stitched_tile
from .vectors import most_lanes

_LONGEST_ROW = 1 << 15  # elements that one block should take
_STITCHED_ROWS = 32  # in a block with a contraction
_MOST_TRANSPOSES = 4


@dataclass(frozen=True)
class GpuScheduler:
    gpu: GpuTarget
    precision: DType | None
    tf32: frozenset[str]
    blas: bool = False

    @property
    def most_operands(self) -> int:
        return self.gpu.most_words * 3 // 4  # the other words are for sizes

    @property
    def _most_transposes(self) -> int:
        return min(_MOST_TRANSPOSES, self.gpu.shared_bytes // transpose.SQUARE_BYTES)

    def packing(self) -> OperandPacking:
        blas = _blas_types(self.gpu) if self.blas else frozenset()
        return OperandPacking(
            width=lambda columns, dtype: 1,
            precision=self.precision,
            narrowed=narrowed,
            unpacks=True,
            tiled=TiledProducts(partial(depth_parts, self.gpu), self.tf32, blas),
        )

    def can_attend(self, dtype: DType, features: int, results: int) -> bool:
        sizes = Product(1, 1, results, features, dtype, "products" in self.tf32)
        return choose_attention_tiles(self.gpu, sizes) is not None

    def can_stitch(self, nest: LoopNest, rows: Dim, members: Sequence[LoopNest]) -> bool:
        """Return whether blocks of rows keep a GPU as busy as separate kernels would."""
        if len({x for n in members for x in (*n.inputs, n.output)}) > self.most_operands:
            return False
        if not nest.is_contraction:
            row = estimate(nest.work // rows)
            is_spread = estimate(rows) >= self.gpu.processors // 4 or not is_static(rows)
            return row <= (_LONGEST_ROW if is_spread else _LONGEST_ROW // 4)
        is_small = is_static(*nest.panels.shape) and weight_bytes(members) <= 1 << 16
        fills_gpu = estimate(rows) >= self.gpu.processors * _STITCHED_ROWS
        is_light = (
            nest.panels.dtype.itemsize > 2 and estimate(product(nest.panels.shape[-3:])) <= 4096
        )
        return is_small and (estimate(nest.work) <= 1 << 20 or (fills_gpu and is_light))

    def fitted(self, kernel: FusedKernel) -> FusedKernel:
        """Assume that a block's local values fit in shared memory, or keep them on the device."""
        if not kernel.local:
            return kernel
        spare = self._spare_rows(self._single_rows(kernel))
        fits = current().facts.allows(spare - (_STITCHED_ROWS if kernel.contractions else 1))
        return kernel if fits else replace(kernel, local=frozenset())

    def grid(self, kernel: FusedKernel) -> Grid:
        if kernel.nests[0].is_blas:
            whole = row_by_row(kernel, 1)
            return replace(whole, row_block=max_size(whole.rows, 1))
        square = in_tiles(kernel, transpose.SIDE // 2)
        if square and (count := len(square.loops[0].transposed)) <= self._most_transposes:
            side, nbytes = transpose.SIDE, count * transpose.SQUARE_BYTES
            return replace(square, row_block=side, column_block=side, reserved_bytes=nbytes)
        grid = self._single_rows(kernel)
        first, work = grid.loops[0], self._task_work(kernel)
        if first.nest.kind == Op.CHECK:  # one block, which finds the first failure
            return replace(grid, loops=(first.with_rows(0, kernel.layout),))
        if isinstance(first.tiles, AttentionTiles):
            return replace(grid, row_block=first.tiles.scores.rows)
        if isinstance(first.tiles, BlockTile) and not kernel.is_stitched:
            return replace(grid, row_block=first.tiles.rows, column_block=first.tiles.columns)
        if kernel.contractions:
            return replace(grid, row_block=_STITCHED_ROWS)
        row = grid.work_per_row if kernel.is_stitched or first.along_depth else first.row.extent
        if grid.can_cut_columns and not nonnegative(work - row):
            grid = replace(grid, column_block=work)
        rows = max_size(work // max_size(row, 1), 1)
        if isinstance(rows, int) and any(loops.along_depth for loops in grid.loops):
            rows = 1 << rows.bit_length() - 1  # as are the teams that take them
        if kernel.local:
            rows = max_size(min_size(rows, self._spare_rows(grid)), 1)
        return replace(grid, row_block=rows)

    def tiles(self, loops: TaskLoops, grid: Grid) -> str:
        if loops.nest.is_blas:
            return "one call of the vendor's BLAS"
        block = f"block of {threads.COUNT} threads"
        if loops.tiles:
            return f"{block}; {loops.tiles}"
        if loops.transposed:
            return f"{block}, which transpose a square in shared memory"
        if not loops.along_depth:
            return f"{block}, each with elements of its own"
        if loops.nest.kind == Op.REDUCE:
            return f"{block}, {team_size(loops, grid, self.gpu)} for each result"
        return f"{block}, all on one line at a time"

    def _task_work(self, kernel: FusedKernel) -> int:
        """Return a block's elements: a vector for each thread, or four if there are plenty."""
        vectors = threads.COUNT * max(map(most_lanes, kernel.nests))
        is_plenty = max(estimate(n.work) for n in kernel.nests) >= 8 * self.gpu.processors * vectors
        has_teams = any(kernel.layout.loops[nest].along_depth for nest in kernel.nests)
        return vectors * 4 if is_plenty and has_teams else vectors

    def _single_rows(self, kernel: FusedKernel) -> Grid:
        """Return the grid with a block for each row, with its tiles and the memory for those."""
        grid = row_by_row(kernel, self._task_work(kernel))
        loops = tuple(replace(each, tiles=self._tile(each.nest, kernel)) for each in grid.loops)
        reserved = estimate(aligned(max(_reserved_bytes(each, self.gpu) for each in loops)))
        return replace(grid, loops=loops, reserved_bytes=reserved)

    def _tile(self, nest: LoopNest, kernel: FusedKernel) -> BlockTile | AttentionTiles | None:
        if not nest.is_product:
            return None
        dtype, tf32 = nest.operand.dtype, "tf32" in nest.leader.attributes
        if nest.kind == LoweredOp.ATTENTION:
            queries = nest.scores.operands[0]
            shapes = [nest.groups, nest.space[-2:-1], nest.space[-1:], queries.shape[-1:]]
            return choose_attention_tiles(self.gpu, Product.of(shapes, queries.dtype, tf32))
        shapes = [nest.groups, nest.space[len(nest.groups) : -1], nest.space[-1:], nest.depth]
        sizes = Product.of(shapes, dtype, tf32, "blocks" in nest.leader.attributes)
        if kernel.is_stitched:
            return stitched_tile(self.gpu, sizes, _STITCHED_ROWS)
        return choose_tile(self.gpu, sizes)

    def _spare_rows(self, single_rows: Grid) -> Dim:
        """Return for how many rows the shared memory has room."""
        slots = single_rows.local.sizes
        room = self.gpu.shared_bytes - single_rows.reserved_bytes - ALIGNMENT * len(slots)
        return room // max_size(sum(slots), 1)


def _blas_types(gpu: GpuTarget) -> frozenset[DType]:
    """Leave out what the GPU has no matrix instructions for, and its library may lack."""
    lacking = {"sm_75": {bfloat16}, "gfx1100": {float32}}.get(gpu.cpu, set())
    return frozenset({float32, float16, bfloat16} - lacking)


def _reserved_bytes(loops: TaskLoops, gpu: GpuTarget) -> int:
    """Return the shared memory that a loop nest uses for itself."""
    if isinstance(loops.tiles, BlockTile | AttentionTiles):
        return loops.tiles.nbytes
    is_combining = loops.nest.kind == Op.CHECK or loops.along_depth
    return is_combining * 8 * (threads.COUNT // gpu.warp)  # a word for each warp
