"""How a kernel is cut into tasks, on any target. A task is a CPU call or a GPU thread block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, ceil_divide, is_static, max_size, product, symbol
from strop.mhlo_builder.core.tensor import Tensor

from ..ir.index_maps import Index, unflatten
from ..schedule.layout import Layout, Order
from ..schedule.loop_nest import Stage
from ..schedule.memory_plan import MemoryPlan, plan_memory
from ..schedule.stitching import Kernel
from .code import Value, least
from .elemental_emitter import Point
from .pointer import Pointer


@dataclass(frozen=True)
class Nest:
    """A stage's loops. `inner` and `depth` hold runs of axes, each counted by one loop."""

    stage: Stage
    rows: Order
    inner: tuple[Order, ...]
    depth: tuple[Order, ...]
    along_depth: bool

    def extent(self, *runs: Order) -> Dim:
        return product(self.stage.space[axis] for run in runs for axis in run)


@dataclass(frozen=True)
class Grid:
    """A task takes a block of one group's rows, and a block of the innermost loop's columns."""

    nests: tuple[Nest, ...]
    row_block: Dim = 1
    column_block: Dim | None = None  # None for all of them
    reserved_bytes: Dim = 0  # of a task's own memory, before its local values
    local: MemoryPlan = field(default_factory=lambda: MemoryPlan((), {}))
    spare_work: Dim = 0  # negative if the kernel is not worth waking a thread for

    @property
    def all_rows(self) -> Dim:
        return self.nests[0].extent(self.nests[0].rows)

    @property
    def rows(self) -> Dim:
        """The rows in a group."""
        lengths = (nest.stage.run_length for nest in self.nests)
        return next((length for length in lengths if length is not None), self.all_rows)

    @property
    def columns(self) -> Dim:
        return self.nests[0].extent(*self.nests[0].inner[-1:])

    @property
    def work_per_row(self) -> Dim:
        return reduce(max_size, [1, *(nest.stage.work // self.all_rows for nest in self.nests)])

    @property
    def counts(self) -> tuple[Dim, Dim, Dim]:
        """The number of groups, of blocks of rows in each, and of blocks of columns."""
        across = 1 if self.column_block is None else ceil_divide(self.columns, self.column_block)
        return self.all_rows // self.rows, ceil_divide(self.rows, self.row_block), across

    @property
    def tasks(self) -> Dim:
        return product(self.counts)

    @property
    def task_bytes(self) -> Dim:
        return self.reserved_bytes + sum(self.local.slots)


def nest_loops(kernel: Kernel, layout: Layout, task_work: int) -> Grid:
    """Return the kernel's loops, with rows of about `task_work` elements if it has one stage."""
    row_axes = kernel.row_axes or [_own_rows(kernel.stages[0], layout, task_work)]
    return Grid(
        tuple(
            Nest(
                stage,
                axes,
                _merged(stage, layout, layout.loops[stage].space[len(axes) :]),
                _merged(stage, layout, layout.loops[stage].depth, of_depth=True),
                layout.loops[stage].along_depth,
            )
            for stage, axes in zip(kernel.stages, row_axes, strict=True)
        )
    )


def plan_local(kernel: Kernel, grid: Grid, layout: Layout) -> MemoryPlan:
    """Place a block of each value that never leaves the kernel. Loops may work in place."""
    nbytes = {
        x: grid.row_block * (x.size // grid.all_rows) * x.dtype.itemsize for x in kernel.local
    }
    overwrites = {
        stage.output: [
            x
            for x in stage.inputs
            if (x.size, x.dtype.itemsize) == (stage.output.size, stage.output.dtype.itemsize)
            and all(
                layout.offset(r) == layout.offset(stage.write) for r in stage.reads if r.buffer is x
            )
        ]
        for stage in kernel.stages
        if stage.is_map
    }
    return plan_memory([(*s.inputs, s.output) for s in kernel.stages], nbytes, overwrites)


@dataclass(frozen=True)
class Block:
    """The part of a kernel that one task computes."""

    point: Point
    group_start: Dim  # how many rows come before this group's
    row: Dim  # the symbol that counts rows within the group
    rows: tuple[Value, Value]
    columns: tuple[Value, Value] | None

    def row_index(self, nest: Nest) -> Index:
        """Return the index of the current row's first element."""
        space = nest.stage.space
        return with_position((0,) * len(space), space, nest.rows, self.group_start + self.row)


def stage_blocks(
    grid: Grid, point: Point, task: Value, memory: Pointer
) -> Iterator[tuple[Nest, Block]]:
    """Yield each stage with this task's block. The point knows the sizes and the shared buffers."""
    number = symbol("task", limit=grid.tasks)
    which_group, which_rows, which_columns = unflatten(number, grid.counts)
    point = point.at(number, task)

    def span(which: Dim, length: Dim, extent: Dim) -> tuple[Value, Value]:
        start = point.number(which * length)
        return start, least(start + point.number(length), point.number(extent))

    rows = span(which_rows, grid.row_block, grid.rows)
    columns = (
        None if grid.column_block is None else span(which_columns, grid.column_block, grid.columns)
    )
    group = symbol("group", limit=grid.counts[0])
    point = point.at(group, point.number(which_group))
    block = Block(point, group * grid.rows, symbol("row", limit=grid.rows), rows, columns)

    # A local buffer is addressed as if it were whole, but only this block's rows exist.
    buffers: dict[Tensor, Pointer] = dict(point.buffers)
    for x, slot in grid.local.slot_of.items():
        start = memory + point.number(grid.reserved_bytes + sum(grid.local.slots[:slot]))
        skipped = (point.number(block.group_start) + rows[0]) * point.number(
            x.size // grid.all_rows
        )
        buffers[x] = start.of(x.dtype) + -skipped
    for nest in grid.nests:
        visible = {x: buffers[x] for x in (*nest.stage.inputs, nest.stage.output) if x in buffers}
        yield nest, replace(block, point=point.reading(visible))


def with_position(index: Index, shape: Sequence[Dim], axes: Order, position: Dim) -> Index:
    """Return the index with these axes set from one position that counts through them all."""
    parts = dict(zip(axes, unflatten(position, [shape[axis] for axis in axes]), strict=True))
    return tuple(parts.get(axis, old) for axis, old in enumerate(index))


def _own_rows(stage: Stage, layout: Layout, task_work: int) -> Order:
    """Return the outer loops to share out, for a stage that has a kernel to itself."""
    loops = layout.loops[stage]
    if stage.is_contraction:
        return layout.rows_of_product(stage)
    if stage.kind == Op.CHECK:  # one task, so that the first failure is the one reported
        return ()
    runs = _merged(stage, layout, loops.space)
    rows: Order = ()
    for run in runs if loops.along_depth else runs[:-1]:
        rest = stage.work // product(stage.space[axis] for axis in rows)
        if is_static(rest) and rest <= task_work:
            break
        rows += run
    return rows


def _merged(stage: Stage, layout: Layout, axes: Order, of_depth: bool = False) -> tuple[Order, ...]:
    """Join neighbouring loops that every index steps through as if they were one."""
    used = [*map(layout.offset, [*stage.usual_reads, stage.write]), *stage.index_uses]
    variables = stage.depth_variables if of_depth else stage.variables
    extents = stage.depth if of_depth else stage.space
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
