"""Choose which loop nests share a CPU kernel, their tiles, and how much of it one task does.

The result is a value, a `Grid`. The emitters only follow it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, ceil_divide, estimate, is_static, max_size, min_size

from ..ir.graph import LoweredOp
from ..passes.narrow_operands import rounded_weights
from ..passes.operand_layout import OperandPacking
from ..schedule.grid import THREADS, AxisRun, Grid, TaskLoops, in_tiles, row_by_row
from ..schedule.layout import FEW_OUTPUTS
from ..schedule.loop_nest import LoopNest, weight_bytes
from ..schedule.memory_plan import aligned
from ..schedule.stitching import FusedKernel
from ..target import Target
from . import costs, scan
from .costs import TASK_WORK
from .forest import cut_forest
from .interleaving import Interleaved, interleaved
from .multipliers import supported_packed_types
from .partition import share_out
from .reduction_tiles import ReductionTile, reduction_costs
from .sort import SortMethod, sort_method
from .tiles import FEW_ROWS, ROW_MULTIPLE, CacheBlocks, block_costs, choose_tile
from .transpose import TILE, TILE_BYTES, Squares
from .vectors import Vectors, plain_vectors

Tiles = CacheBlocks | ReductionTile | Vectors | Squares | SortMethod
_ROW_BLOCK_WORK = 2048  # elements per nest, so that a block's values stay in the first-level cache
_TRANSPOSING = 3  # times the work of a copy
_FEWEST_ROWS = 8  # of stitched nests
_TASKS_PER_THREAD = 8  # enough to even out their loads


@dataclass(frozen=True)
class CpuScheduler:
    target: Target
    most_operands = None

    def packing(self) -> OperandPacking:
        tiling, precision = self.target.tiling, self.target.precision
        return OperandPacking(
            width=lambda columns, dtype: choose_tile(columns, dtype, tiling, not precision).width,
            precision=precision,
            narrowed=rounded_weights,
            packed_types=supported_packed_types(self.target.features),
            unpacks=True,
            winograd=not precision,  # its sums and differences would magnify the rounding
            rows=ROW_MULTIPLE,
            few_columns=FEW_OUTPUTS,
        )

    def can_stitch(self, nest: LoopNest, rows: Dim, members: Sequence[LoopNest]) -> bool:
        """Return whether blocks of rows leave the threads enough tasks, and the panels in cache."""
        work, cache = costs.work(nest), self.target.tiling.l2_bytes
        if is_static(work) and work <= TASK_WORK:
            return True
        if not nest.is_contraction:
            row = estimate(nest.work // rows)
            has_short_rows = not is_static(rows) and row <= TASK_WORK
            # A row that leaves the cache gains nothing, and there may be just one.
            return has_short_rows or (estimate(rows) >= _FEWEST_ROWS and row <= cache // 2)
        if nest.group_rows is not None:
            tasks = rows // nest.group_rows * ceil_divide(nest.group_rows, ROW_MULTIPLE)
            # Beyond the cache, reading the panels again costs less than storing attention's scores.
            fits = nest.panel_bytes <= cache or (
                estimate(nest.group_rows) >= 8 * ROW_MULTIPLE
                and min(map(estimate, (nest.space[-1], sizes.product(nest.depth)))) <= 256
            )
            return estimate(tasks) >= 4 and fits
        weights = weight_bytes(members)
        enough = estimate(rows) >= 8 * ROW_MULTIPLE or (not is_static(rows) and weights <= 1 << 16)
        if estimate(rows) in FEW_ROWS:  # then no thread waits for another's results
            return weights <= cache
        return enough and weights <= cache // 2

    def fitted(self, kernel: FusedKernel) -> FusedKernel:
        """A thread's own memory is as large as it needs to be."""
        return kernel

    def grid(self, kernel: FusedKernel) -> Grid:
        work = sum(map(costs.work, kernel.nests))
        if kernel.nests[0].kind == Op.FOREST:
            grid = cut_forest(row_by_row(kernel, 0), self.target.tiling.lanes)
        elif squares := in_tiles(kernel, TILE // 2):
            grid, work = _cut_into_squares(squares), work * _TRANSPOSING
        else:
            grid = row_by_row(kernel, TASK_WORK // costs.weight(kernel.nests[0]))
            grid = replace(grid, loops=tuple(self._tiled(loops, kernel) for loops in grid.loops))
            grid = replace(grid, reserved_bytes=aligned(reduce(max_size, map(_sums, grid.loops))))
            grid = _cut_products(grid, work) if kernel.contractions else _cut(grid, work)
        groups_last = _groups_share_input(kernel, self.target.tiling.l2_bytes)
        return replace(grid, spare_work=work - 2 * TASK_WORK, groups_last=groups_last)

    def tiles(self, loops: TaskLoops, grid: Grid) -> str:
        return str(loops.tiles)

    def _tiled(self, loops: TaskLoops, kernel: FusedKernel) -> TaskLoops:
        nest, tiling = loops.nest, self.target.tiling
        if not kernel.is_stitched and (short := interleaved(loops, kernel.layout, tiling.lanes)):
            return short
        if nest.kind == Op.SCATTER and _scatters_along_rows(loops, kernel):
            loops = replace(loops.with_rows(len(loops.axes), kernel.layout), along_depth=True)
        tiles: Tiles = plain_vectors(loops, kernel.layout, tiling.lanes)
        if nest.is_contraction:
            tiles = costs.cheapest(block_costs(nest, kernel, tiling))
        elif nest.kind == Op.REDUCE and isinstance(tiles, Vectors):
            tiles = costs.cheapest(reduction_costs(loops, kernel, tiles, tiling))
        elif nest.kind == Op.SORT:
            tiles = sort_method(nest)
        elif nest.kind == Op.SCAN and loops.along_depth and scan.is_exact(nest):
            tiles = Vectors(tiling.lanes, 1, "the scan")
        if isinstance(tiles, ReductionTile) and tiles.outputs.axes:
            rows = tuple(axis for axis in loops.rows.axes if axis not in tiles.outputs.axes)
            loops = replace(loops, rows=AxisRun(nest.space, rows))
        return replace(loops, tiles=tiles)


def _scatters_along_rows(loops: TaskLoops, kernel: FusedKernel) -> bool:
    """Return whether each lane would have places of its own, far from those of the others."""
    nest, batch = loops.nest, loops.nest.root.attributes["batch"]
    if not (loops.inner and loops.depth and batch) or loops.axes[-1] >= len(batch):
        return False
    return loops.inner[-1].step(kernel.layout.offset(nest.write), nest.variables) != 1


def _sums(loops: TaskLoops) -> Dim:
    """Return the bytes that the nest needs for sums that are yet to be finished."""
    tiles, itemsize = loops.tiles, loops.nest.leader.dtype.itemsize
    if isinstance(tiles, CacheBlocks):
        return (tiles.sums + tiles.depth * tiles.tile.width * tiles.dequantizes) * itemsize
    return tiles.sums * tiles.lanes * itemsize if isinstance(tiles, ReductionTile) else 0


def _groups_share_input(kernel: FusedKernel, cache: int) -> bool:
    """Return whether all groups read the same, as Winograd's do, and all panels stay in cache."""
    first, last = kernel.nests[0], kernel.nests[-1]
    if not first.is_map or last.group_rows is None or last.panels.op != LoweredOp.PREPARED:
        return False
    is_shared = all(2 * estimate(x.size) <= estimate(first.work) for x in first.inputs)
    return is_shared and estimate(last.panels.size) * last.panels.dtype.itemsize <= cache


def _cut_products(grid: Grid, work: Dim) -> Grid:
    products = [loops.tiles for loops in grid.loops if isinstance(loops.tiles, CacheBlocks)]
    first, rows = products[0], math.lcm(*(each.tile.rows for each in products))
    grid = replace(
        grid, row_block=first.rows, column_block=first.columns if first.streams else None
    )
    is_narrow = first.abreast > 1 or first.for_one_row  # its tile spans all of a block's columns
    return share_out(grid, work, rows, first.column_unit, 1 if is_narrow else _TASKS_PER_THREAD)


def _cut(grid: Grid, work: Dim) -> Grid:
    nest, tiles, rows = grid.loops[0].nest, grid.loops[0].tiles, 1
    task = _ROW_BLOCK_WORK if grid.kernel.is_stitched else TASK_WORK // costs.weight(nest)
    if isinstance(tiles, ReductionTile):
        rows, tiles = (
            (tiles.count if tiles.line.axes[-1:] == grid.loops[0].rows.axes[-1:] else 1),
            tiles.plain,
        )
    grid = replace(grid, row_block=max_size(task // grid.work_per_row // rows, 1) * rows)
    if isinstance(tiles, Interleaved):
        return replace(grid, column_block=max(task // tiles.columns // 64, 1) * 64 * tiles.columns)
    if not (grid.can_cut_columns and isinstance(tiles, Vectors)):
        return grid
    unit = max(tiles.lanes * tiles.count, 64) if tiles.period is None else max_size(tiles.period, 1)
    depth = sizes.product(nest.depth)
    grid = replace(grid, column_block=max_size(task // unit // max_size(depth, 1), 1) * unit)
    writes_rows = nest.kind == Op.SCATTER and not nest.root.attributes["batch"]
    if writes_rows and depth != 1 and estimate(grid.columns) >= 16:
        # Each task passes over all the writes, in order, and makes those to its own places.
        spare = min_size(THREADS, work // TASK_WORK) // max_size(grid.tasks, 1)
        grid = replace(grid, shares=max_size(min_size(spare, 16), 1))
    return grid


def _cut_into_squares(grid: Grid) -> Grid:
    """A square touches the fewest pages. It grows one way where the other is short."""
    side = math.isqrt(TASK_WORK)

    def length(other: Dim) -> int:
        return TASK_WORK // max(min(estimate(other), side), TILE) // TILE * TILE

    (loops,) = grid.loops
    return replace(
        grid,
        loops=(replace(loops, tiles=Squares()),),
        row_block=length(grid.columns),
        column_block=length(grid.rows),
        reserved_bytes=len(loops.transposed) * TILE_BYTES,
    )
