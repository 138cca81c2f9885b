"""Choose which stages share a CPU kernel, and how much of it one task does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import (
    Dim,
    ceil_divide,
    estimate,
    is_static,
    max_size,
    min_size,
    product,
)

from ..codegen.grid import Grid, nest_loops, plan_local
from ..schedule.layout import Layout
from ..schedule.loop_nest import Stage, weight_bytes
from ..schedule.memory_plan import aligned
from ..schedule.stitching import Kernel
from ..target import Tiling
from .tiles import FEW_ROWS, ROW_MULTIPLE, choose_blocks

_TASK_WORK = 16384  # elements
_ROW_BLOCK_WORK = 2048  # elements per stage, so that a block's values stay in the first-level cache
_MULTIPLY_ADDS_PER_ELEMENT, _WEIGHTS_PER_ELEMENT = 8, 2  # that take about as long


def _work(stage: Stage) -> Dim:
    if not stage.is_contraction:
        return stage.work
    loads = stage.panels.size // _WEIGHTS_PER_ELEMENT  # which is what few rows wait for
    return max_size(stage.work // _MULTIPLY_ADDS_PER_ELEMENT, min_size(loads, stage.work))


def can_stitch(tiling: Tiling, stage: Stage, rows: Dim, members: Sequence[Stage]) -> bool:
    """Return whether blocks of rows leave the threads enough tasks, and the panels in the cache."""
    work = _work(stage)
    if is_static(work) and work <= _TASK_WORK:
        return True
    if not stage.is_contraction:
        return not is_static(rows) or rows >= 8
    if stage.run_length is not None:
        tasks = rows // stage.run_length * ceil_divide(stage.run_length, ROW_MULTIPLE)
        return estimate(tasks) >= 4 and stage.panel_bytes <= tiling.l2_bytes
    weights = weight_bytes(members)
    enough = estimate(rows) >= 8 * ROW_MULTIPLE or (not is_static(rows) and weights <= 1 << 16)
    if estimate(rows) in FEW_ROWS:  # then no thread waits for another's results
        return weights <= tiling.l2_bytes
    return enough and weights <= tiling.l2_bytes // 2


def schedule(kernel: Kernel, layout: Layout, tiling: Tiling) -> Grid:
    grid, stitched = nest_loops(kernel, layout, _TASK_WORK), kernel.is_stitched
    first = grid.nests[0]
    products = [(s, choose_blocks(s, kernel, tiling)) for s in kernel.stages if s.is_contraction]
    if products:
        blocks = products[0][1]
        sums = (
            blocks.rows * max(b.columns, (b.for_one_row or b).columns) * stage.leader.dtype.itemsize
            for stage, b in products
        )
        columns = blocks.columns if blocks.streams else None
        grid = Grid(grid.nests, blocks.rows, columns, aligned(reduce(max_size, sums)))
    else:
        work = _ROW_BLOCK_WORK if stitched else _TASK_WORK
        grid = replace(grid, row_block=max_size(work // grid.work_per_row, 1))
        if (
            not (stitched or first.along_depth or first.stage.kind == Op.CHECK)
            and len(first.inner) == 1
        ):
            per_column = max_size(product(first.stage.depth), 1)
            grid = replace(grid, column_block=max_size(_TASK_WORK // 64 // per_column, 1) * 64)
    spare = sum(map(_work, kernel.stages)) - 2 * _TASK_WORK
    return replace(grid, local=plan_local(kernel, grid, layout), spare_work=spare)
