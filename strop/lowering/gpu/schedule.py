"""Choose which stages share a GPU kernel, and how much of it one block of threads does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from strop.mhlo_builder.core.builder import current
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

from ..codegen.grid import Grid, Nest, nest_loops, plan_local
from ..schedule.layout import Layout
from ..schedule.loop_nest import Stage, weight_bytes
from ..schedule.memory_plan import aligned
from ..schedule.stitching import Kernel
from ..target import Gpu
from . import threads

LANES = 4  # elements that a thread moves at a time, where it can
PADDING = 8  # at most, per line of shared memory, against bank conflicts
_TASK_WORK = LANES * threads.COUNT
_STITCHED_ROWS = 32
_FULL_GPU = 128  # blocks


@dataclass(frozen=True)
class Tile:
    """The sums that a block holds in registers, and how much of the depth it stages at a time."""

    rows: int
    columns: int
    depth: int
    nbytes: int  # of shared memory: first for the operands, then for the sums
    is_narrow: bool  # the operands have 16 bits, and go through the matrix instructions

    @property
    def thread_rows(self) -> int:
        """Without matrix instructions, each thread holds so many rows of `LANES` sums."""
        return self.rows * self.columns // LANES // threads.COUNT

    def __str__(self) -> str:
        block = f"block tile of {self.rows} rows x {self.columns} columns x {self.depth} deep"
        if self.is_narrow:
            return f"{block}; matrix instructions"
        return f"{block}; thread tile of {self.thread_rows} rows x {LANES} columns"


def panel_width(columns: Dim) -> int:
    """Return 64, unless 32 wastes much less."""
    return 32 if isinstance(columns, int) and columns < 256 and 0 < columns % 64 <= 32 else 64


def choose_tile(stage: Stage, stitched: bool) -> Tile:
    columns, itemsize = estimate(stage.panels.shape[-1]), stage.leader.dtype.itemsize
    run = estimate(product(stage.space[stage.panels.ndim - 3 : -1]))
    blocks_of_64 = estimate(product(stage.space)) // (64 * columns)
    rows = _STITCHED_ROWS
    if not stitched and run > 32:
        rows = 128 if run >= 128 and blocks_of_64 >= 4 * _FULL_GPU and itemsize <= 4 else 64
    is_narrow = stage.panels.dtype != stage.leader.dtype
    depth = 32 if is_narrow else 16
    staged = (rows + columns + PADDING) * (depth + PADDING) * stage.panels.dtype.itemsize
    return Tile(rows, columns, depth, max(staged, rows * columns * itemsize), is_narrow)


def team_size(nest: Nest, row_block: Dim, gpu: Gpu) -> int:
    """Return how many threads share each sum along the depth, in a block of so many rows."""
    elements = estimate(row_block * nest.extent(*nest.inner))
    length = estimate(product(nest.stage.depth[axis] for axis in nest.depth[-1]))
    wanted = min(_power_of_two(max(length // LANES, min(length, gpu.warp))), threads.COUNT)
    return min(wanted, max(gpu.warp, threads.COUNT // _power_of_two(elements)))


def _power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def can_stitch(stage: Stage, rows: Dim, members: Sequence[Stage]) -> bool:
    """Return whether blocks of rows keep a GPU as busy as separate kernels would."""
    if not stage.is_contraction:
        return estimate(stage.work // rows) <= 32 * _TASK_WORK
    if stage.run_length is not None:
        return True
    weights = weight_bytes(members)
    is_small = is_static(*stage.panels.shape) and weights <= 1 << 16
    return is_small and (
        estimate(stage.work) <= 1 << 20 or estimate(rows) >= _FULL_GPU * _STITCHED_ROWS
    )


def fitted(kernel: Kernel, layout: Layout, gpu: Gpu) -> Kernel:
    """Assume that one row's local values fit in shared memory, or else keep them on the device."""
    if not kernel.local:
        return kernel
    spare, facts = _spare_rows(kernel, layout, gpu) - 1, current().facts
    fits = nonnegative(spare) if facts.needs_data(spare) else facts.assume(spare)
    return kernel if fits else replace(kernel, local=frozenset())


def _reserved_bytes(kernel: Kernel, layout: Layout) -> int:
    """Return the shared memory that the stages use for themselves, one after the other."""
    needs = [choose_tile(s, kernel.is_stitched).nbytes for s in kernel.stages if s.is_contraction]
    needs += [ALIGNMENT for s in kernel.stages if s.kind == Op.CHECK or layout.loops[s].along_depth]
    needs += [8 * threads.COUNT for s in kernel.stages if s.kind == Op.SCAN]
    return estimate(aligned(max(needs, default=0)))


def _spare_rows(kernel: Kernel, layout: Layout, gpu: Gpu) -> Dim:
    """Return for how many rows the shared memory has room."""
    slots = plan_local(kernel, nest_loops(kernel, layout, _TASK_WORK), layout).sizes
    room = gpu.shared_bytes - _reserved_bytes(kernel, layout) - ALIGNMENT * len(slots)
    return room // max_size(sum(slots), 1)


def schedule(kernel: Kernel, layout: Layout, gpu: Gpu) -> Grid:
    grid, stitched = nest_loops(kernel, layout, _TASK_WORK), kernel.is_stitched
    first = grid.nests[0]
    rows: Dim
    columns = None
    if tiles := [choose_tile(s, stitched) for s in kernel.stages if s.is_contraction]:
        rows, columns = tiles[0].rows, None if stitched else tiles[0].columns
    elif stitched or first.along_depth:
        rows = max_size(_TASK_WORK // grid.work_per_row, 1)
    else:
        rows = max_size(_TASK_WORK // max_size(first.extent(*first.inner), 1), 1)
        columns = _TASK_WORK if len(first.inner) == 1 and first.stage.kind != Op.CHECK else None
    if kernel.local:
        rows = max_size(min_size(rows, _spare_rows(kernel, layout, gpu)), 1)
    grid = Grid(grid.nests, rows, columns, _reserved_bytes(kernel, layout))
    return replace(grid, local=plan_local(kernel, grid, layout))
