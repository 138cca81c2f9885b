"""Group stages into kernels.

Stages share a kernel if each block of rows can go through all of them on its own. What only they
read then never leaves the cache. Softmax, LayerNorm and attention are all found by this one rule.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, product
from strop.mhlo_builder.core.tensor import Tensor

from ..ir.graph import SERIAL, LoweredOp
from ..ir.index_maps import flatten
from .layout import Layout, Order
from .loop_nest import Access, Stage

# Whether a stage may run in blocks of so many rows in total, beside these others.
CanStitch = Callable[[Stage, Dim, Sequence[Stage]], bool]
_MOST_STAGES = 16


@dataclass(frozen=True, eq=False)
class Kernel:
    stages: tuple[Stage, ...]
    row_axes: tuple[Order, ...] | None  # per stage, the loops that count rows; None for one stage
    local: frozenset[Tensor]  # the values that no other kernel reads

    @property
    def is_stitched(self) -> bool:
        return self.row_axes is not None

    @cached_property
    def buffers(self) -> list[Tensor]:
        """What it reads and writes in shared memory."""
        used = (x for s in self.stages for x in (*s.inputs, s.output) if x.op != Op.CHECK)
        return [x for x in dict.fromkeys(used) if x not in self.local]


@dataclass(eq=False)
class _Group:
    stages: list[Stage]
    rows: list[Dim]  # the row counts that suit every stage, fewest first
    closed: bool = False  # another group reads its results, so it cannot move to a later place


def stitch(
    stages: Sequence[Stage], results: Iterable[Tensor], layout: Layout, can_stitch: CanStitch
) -> list[Kernel]:
    """Return the kernels in an order that they can run in."""
    groups: dict[_Group, None] = {}
    writers: dict[Tensor, list[_Group]] = {}
    for stage in stages:
        needs = list(dict.fromkeys(group for x in stage.inputs for group in writers.get(x, ())))
        siblings = writers.get(stage.output, [])[-1:] if not stage.inputs else []
        home = _Group([], list(_row_options(stage, layout)))
        for group in reversed(siblings + needs):
            if not group.closed and (rows := _shared_rows(group, stage, layout, can_stitch)):
                home, group.rows = group, rows
                del groups[group]
                break
        home.stages.append(stage)
        home.closed = stage.kind == Op.CHECK
        groups[home] = None
        writers.setdefault(stage.output, []).append(home)
        for group in needs:
            group.closed |= group is not home
        for x in stage.inputs:  # a later reader has no need to look at all the pieces again
            if x.op == LoweredOp.ASSEMBLE and len(writers.get(x, ())) > 1:
                writers[x] = [_Group([], [], closed=True)]

    shared = set(results)
    for group in groups:
        shared.update(x for s in group.stages for x in s.inputs if writers.get(x) != [group])
    return [
        Kernel(
            tuple(group.stages),
            tuple(_row_options(s, layout)[group.rows[-1]] for s in group.stages)
            if group.stages[1:]
            else None,
            frozenset(
                s.root for s in group.stages if s.output not in shared and s.kind != Op.CHECK
            ),
        )
        for group in groups
    ]


def _row_options(stage: Stage, layout: Layout) -> dict[Dim, Order]:
    """Return the outer loops that could count the stage's rows, by the number of rows."""
    loops = layout.loops[stage]
    if stage.kind == Op.CHECK or stage.kind in SERIAL:
        return {}
    if stage.is_contraction:
        options = [layout.rows_of_product(stage)]
    else:
        needs_vector_axis = stage.kind == Op.REDUCE and not loops.along_depth
        options = [loops.space[:n] for n in range(len(loops.space) + 1 - needs_vector_axis)]
    return {product(stage.space[axis] for axis in axes): axes for axes in options}


def _shared_rows(group: _Group, stage: Stage, layout: Layout, can_stitch: CanStitch) -> list[Dim]:
    """Return the row counts at which the stage could join the group."""
    members = [*group.stages, stage]
    producers = {s.output: s for s in group.stages if s.output in set(stage.inputs)}
    reads = [read for read in stage.reads if read.buffer in producers]
    if (
        len(members) > _MOST_STAGES
        or len({s.run_length for s in members} - {None}) > 1
        or any(buffer.op == LoweredOp.ASSEMBLE for buffer in producers)
        or (stage.is_contraction and stage.panels in producers)
        or (not producers and any(s.inputs for s in group.stages))
    ):
        return []
    options = _row_options(stage, layout)

    def suits(rows: Dim) -> bool:
        if rows not in options or all(s.work == rows for s in members):
            return False
        conditions = sizes.symbols(*stage.index_uses) if _is_conditional(stage) else frozenset()
        return (
            all(can_stitch(s, rows, members) for s in members)
            and not any(str(stage.variables[axis]) in conditions for axis in options[rows])
            and all(_stays_in_row(stage, read, rows, layout) for read in reads)
            and all(_stays_in_row(s, s.write, rows, layout) for s in producers.values())
        )

    return [rows for rows in group.rows if suits(rows)]


def _is_conditional(stage: Stage) -> bool:
    return any(x.op in (Op.PAD, Op.CONCATENATE) for x in stage.body)


def _stays_in_row(stage: Stage, access: Access, rows: Dim, layout: Layout) -> bool:
    """Return whether row `r` of the stage touches only the `r`th of so many parts of the buffer."""
    axes, size = _row_options(stage, layout)[rows], access.buffer.size
    variables = [stage.variables[axis] for axis in axes]
    row = flatten(variables, [stage.space[axis] for axis in axes])
    within = layout.offset(access) - row * (size // rows)
    moving = sizes.symbols(within) & {str(variable) for variable in variables}
    return size // rows * rows == size and not moving
