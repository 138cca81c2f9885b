"""Choose which loop nests share a CPU kernel, and how much of it one task does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, ceil_divide, estimate, is_static, max_size

from ..passes.narrow_operands import rounded_weights
from ..passes.operand_layout import OperandPacking
from ..schedule.grid import Grid, TaskLoops, in_tiles, row_by_row
from ..schedule.loop_nest import LoopNest, weight_bytes
from ..schedule.memory_plan import aligned
from ..schedule.stitching import FusedKernel
from ..target import Target
from .multipliers import supported_packed_types
from .sort import FEW, most_needed
from .tiles import FEW_ROWS, ROW_MULTIPLE, choose_blocks, choose_tile
from .transpose import TILE, TILE_BYTES

_TASK_WORK = 16384  # elements
_ROW_BLOCK_WORK = 2048  # elements per nest, so that a block's values stay in the first-level cache
_MULTIPLY_ADDS_PER_ELEMENT, _WEIGHTS_PER_ELEMENT = 8, 2  # that take about as long


@dataclass(frozen=True)
class CpuScheduler:
    target: Target

    def packing(self) -> OperandPacking:
        tiling, precision = self.target.tiling, self.target.precision
        return OperandPacking(
            width=lambda columns, dtype: choose_tile(columns, dtype, tiling).width,
            precision=precision,
            narrowed=rounded_weights,
            packed_types=supported_packed_types(self.target.features),
            winograd=not precision,  # its sums and differences would magnify the rounding
            rows=ROW_MULTIPLE,
        )

    def can_stitch(self, nest: LoopNest, rows: Dim, members: Sequence[LoopNest]) -> bool:
        """Return whether blocks of rows leave the threads enough tasks, and the panels in cache."""
        work, cache = _work(nest), self.target.tiling.l2_bytes
        if is_static(work) and work <= _TASK_WORK:
            return True
        if not nest.is_contraction:
            return not is_static(rows) or rows >= 8
        if nest.group_rows is not None:
            tasks = rows // nest.group_rows * ceil_divide(nest.group_rows, ROW_MULTIPLE)
            return estimate(tasks) >= 4 and nest.panel_bytes <= cache
        weights = weight_bytes(members)
        enough = estimate(rows) >= 8 * ROW_MULTIPLE or (not is_static(rows) and weights <= 1 << 16)
        if estimate(rows) in FEW_ROWS:  # then no thread waits for another's results
            return weights <= cache
        return enough and weights <= cache // 2

    def fitted(self, kernel: FusedKernel) -> FusedKernel:
        """A thread's own memory is as large as it needs to be."""
        return kernel

    def grid(self, kernel: FusedKernel) -> Grid:
        grid, tiling = row_by_row(kernel, _TASK_WORK), self.target.tiling
        if products := {n: choose_blocks(n, kernel, tiling) for n in kernel.contractions}:
            first = products[kernel.contractions[0]]
            sums = (
                first.rows * max(b.columns, (b.for_one_row or b).columns) * n.leader.dtype.itemsize
                for n, b in products.items()
            )
            columns, reserved = first.columns if first.streams else None, reduce(max_size, sums)
            grid = Grid(kernel, grid.loops, first.rows, columns, aligned(reserved))
        elif tiled := in_tiles(kernel, TILE // 2):
            grid = _cut_into_squares(tiled)
        else:
            work = _ROW_BLOCK_WORK if kernel.is_stitched else _TASK_WORK
            grid = replace(grid, row_block=max_size(work // grid.work_per_row, 1))
            if grid.can_cut_columns:
                per_column = max_size(sizes.product(kernel.nests[0].depth), 1)
                grid = replace(grid, column_block=max_size(_TASK_WORK // 64 // per_column, 1) * 64)
        return replace(grid, spare_work=sum(map(_work, kernel.nests)) - 2 * _TASK_WORK)

    def tiles(self, loops: TaskLoops, grid: Grid) -> str:
        nest, vectors = loops.nest, f"vectors of up to {self.target.tiling.lanes} lanes"
        if nest.is_contraction:
            return str(choose_blocks(nest, grid.kernel, self.target.tiling))
        if loops.transposed:
            return f"{TILE} rows x {TILE} columns, transposed in registers"
        if nest.kind == Op.SORT:
            count = most_needed(nest)
            return f"the least {count} kept in vectors" if count <= FEW else "a radix sort"
        if nest.kind == Op.REDUCE and loops.along_depth:
            return f"{vectors} along the reduction"
        is_scalar = loops.along_depth or not loops.inner
        return "one element at a time" if is_scalar else f"{vectors} along the last `for`"


def _cut_into_squares(grid: Grid) -> Grid:
    """A square touches the fewest pages. It grows one way where the other is short."""
    side = math.isqrt(_TASK_WORK)

    def length(other: Dim) -> int:
        return _TASK_WORK // max(min(estimate(other), side), TILE) // TILE * TILE

    reserved = len(grid.loops[0].transposed) * TILE_BYTES
    rows, columns = length(grid.columns), length(grid.rows)
    return replace(grid, row_block=rows, column_block=columns, reserved_bytes=reserved)


def _work(nest: LoopNest) -> Dim:
    if not nest.is_contraction:
        return nest.work
    loads = nest.panels.size // _WEIGHTS_PER_ELEMENT  # which is what few rows wait for
    return max_size(nest.work // _MULTIPLY_ADDS_PER_ELEMENT, sizes.min_size(loads, nest.work))
