"""Cut a kernel into tasks, and lay out the memory that one task needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

from strop.mhlo_builder import sizes
from strop.mhlo_builder.sizes import Dim, ceil_divide, max_size, product
from strop.mhlo_builder.tensor import Tensor

from ..graph import estimate, is_static
from ..indices import Index
from ..layout import Layout, Order
from ..memory import aligned, plan_memory
from ..stage import Stage
from ..stitching import Kernel
from ..target import Tiling
from .tiles import ROW_MULTIPLE, Blocks, choose_blocks, panel_bytes

_TASK_WORK = 16384  # elements
_ROW_BLOCK_WORK = 2048  # elements per stage, so that a block's values stay in the first-level cache
_MULTIPLY_ADDS_PER_ELEMENT = 8  # that take about as long
PARALLEL_WORK = 2 * _TASK_WORK  # less is not worth waking a thread for


@dataclass(frozen=True)
class Nest:
    """A stage's loops. `inner` and `depth` hold runs of axes, each counted by one loop."""

    stage: Stage
    rows: Order
    inner: tuple[Order, ...]
    depth: tuple[Order, ...]
    along_depth: bool
    blocks: Blocks | None  # of a contraction


@dataclass(frozen=True)
class Schedule:
    """A task takes a block of one group's rows, and a block of the innermost loop's columns."""

    nests: tuple[Nest, ...]
    groups: Dim
    rows: Dim  # per group
    row_block: Dim
    columns: Dim
    column_block: Dim | None  # None for all of them
    local: Mapping[Tensor, Dim]  # where in a thread's memory, after the contractions' sums
    thread_bytes: Dim
    work: Dim

    @property
    def row_blocks(self) -> Dim:
        return ceil_divide(self.rows, self.row_block)

    @property
    def column_blocks(self) -> Dim:
        return 1 if self.column_block is None else ceil_divide(self.columns, self.column_block)

    @property
    def tasks(self) -> Dim:
        return self.groups * self.row_blocks * self.column_blocks


def _work(stage: Stage) -> Dim:
    return stage.work // _MULTIPLY_ADDS_PER_ELEMENT if stage.kind == "contract" else stage.work


def can_stitch(tiling: Tiling, stage: Stage, rows: Dim, members: Sequence[Stage]) -> bool:
    """Return whether blocks of rows leave the threads enough tasks, and the panels in the cache."""
    work = _work(stage)
    if is_static(work) and work <= _TASK_WORK:
        return True
    if stage.kind != "contract":
        return not is_static(rows) or rows >= 8
    if stage.run_length is not None:
        tasks = rows // stage.run_length * ceil_divide(stage.run_length, ROW_MULTIPLE)
        return estimate(tasks) >= 4 and panel_bytes(stage) <= tiling.l2_bytes
    weights = sum(panel_bytes(s) for s in members if s.kind == "contract")
    enough = estimate(rows) >= 8 * ROW_MULTIPLE or (not is_static(rows) and weights <= 1 << 16)
    return enough and weights <= tiling.l2_bytes // 2


def schedule(kernel: Kernel, layout: Layout, tiling: Tiling) -> Schedule:
    stages, stitched = kernel.stages, kernel.row_axes is not None
    row_axes = kernel.row_axes or [_own_rows(stages[0], layout)]
    nests = tuple(
        Nest(
            stage,
            axes,
            _merged(stage, layout, stage.variables, layout.loops[stage].space[len(axes) :]),
            _merged(stage, layout, stage.depth_variables, layout.loops[stage].depth),
            layout.loops[stage].along_depth,
            choose_blocks(stage, tiling, stitched) if stage.kind == "contract" else None,
        )
        for stage, axes in zip(stages, row_axes, strict=True)
    )
    first = nests[0]
    total = product(first.stage.space[axis] for axis in first.rows)
    rows = next((s.run_length for s in stages if s.run_length is not None), total)
    per_row = reduce(max_size, [1, *(stage.work // total for stage in stages)])
    blocks = [nest.blocks for nest in nests if nest.blocks]
    row_block = (
        blocks[0].rows
        if blocks
        else max_size((_ROW_BLOCK_WORK if stitched else _TASK_WORK) // per_row, 1)
    )

    column_block: Dim | None = None
    columns = product(first.stage.space[axis] for run in first.inner[-1:] for axis in run)
    if first.blocks and first.blocks.streams:
        column_block = first.blocks.columns
    elif (
        not (stitched or blocks or first.along_depth)
        and len(first.inner) == 1
        and first.stage.kind != "check"
    ):
        column_block = max_size(_TASK_WORK // 64 // max_size(product(first.stage.depth), 1), 1) * 64

    sums = [row_block * n.blocks.columns * n.stage.panels.dtype.itemsize for n in nests if n.blocks]
    local = {x: row_block * (x.size // total) * x.dtype.itemsize for x in kernel.local}
    plan = plan_memory([(*stage.inputs, stage.output) for stage in stages], local)
    starts = list(accumulate(plan.slots, initial=aligned(reduce(max_size, [0, *sums]))))
    placed = {x: starts[slot] for x, slot in plan.slot_of.items()}
    work = sum(map(_work, stages))
    return Schedule(
        nests, total // rows, rows, row_block, columns, column_block, placed, starts[-1], work
    )


def _own_rows(stage: Stage, layout: Layout) -> Order:
    """Return the outer loops to share out, for a stage that has a kernel to itself."""
    loops = layout.loops[stage]
    if stage.kind == "contract":
        return tuple(axis for axis in loops.space if axis < len(stage.space) - 1)
    if stage.kind == "check":  # one task, so that the first failure is the one reported
        return ()
    runs = _merged(stage, layout, stage.variables, loops.space)
    rows: Order = ()
    for run in runs if loops.along_depth else runs[:-1]:
        rest = stage.work // product(stage.space[axis] for axis in rows)
        if is_static(rest) and rest <= _TASK_WORK:
            break
        rows += run
    return rows


def _merged(stage: Stage, layout: Layout, variables: Index, axes: Order) -> tuple[Order, ...]:
    """Join neighbouring loops that every index steps through as if they were one."""
    used = [*map(layout.offset, [*stage.reads, stage.write]), *stage.index_uses]
    extents = stage.space if variables is stage.variables else stage.depth
    runs: list[Order] = []
    for axis in axes:
        if runs:
            outer, inner = variables[runs[-1][-1]], variables[axis]
            as_one = {str(outer): 0, str(inner): outer * extents[axis] + inner}
            if all(sizes.substitute(index, as_one) == index for index in used):
                runs[-1] += (axis,)
                continue
        runs.append((axis,))
    return tuple(runs)
