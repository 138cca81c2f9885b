"""Cut a function, and each branch and loop inside it, into kernels and the host's own steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

from strop.mhlo_builder.core.builder import Function
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim
from strop.mhlo_builder.core.tensor import Tensor

from ..ir import graph
from ..passes.operand_layout import OperandPacking
from .fusion import fuse
from .grid import Grid, TaskLoops
from .layout import choose_layout
from .loop_nest import LoopNest
from .stitching import FusedKernel, stitch


@dataclass(frozen=True, eq=False)
class HostStep:
    """One of `graph.CONTROL`."""

    node: Tensor
    regions: tuple[Schedule, ...]
    results: Mapping[int, Tensor]  # those that are used, by position

    @property
    def buffers(self) -> list[Tensor]:
        return [*self.node.operands, *self.results.values()]


@dataclass(frozen=True, eq=False)
class Schedule:
    function: Function
    steps: Sequence[FusedKernel | HostStep]

    def kernels(self) -> Iterator[FusedKernel]:
        """Yield its kernels and those of the regions inside, in order."""
        for step in self.steps:
            if isinstance(step, FusedKernel):
                yield step
            else:
                yield from (kernel for region in step.regions for kernel in region.kernels())


class Scheduler(Protocol):
    """The choices that depend on the target."""

    @property
    def most_operands(self) -> int | None:
        """The buffers and the template's numbers that a kernel may take, if there is a limit."""

    def packing(self) -> OperandPacking:
        """Return how the target wants a product's operands."""

    def can_stitch(self, nest: LoopNest, rows: Dim, members: Sequence[LoopNest]) -> bool:
        """Return whether the loop nest may run in blocks of its rows, beside these others."""

    def fitted(self, kernel: FusedKernel) -> FusedKernel:
        """Return the kernel without local values that a task has no room for."""

    def grid(self, kernel: FusedKernel) -> Grid:
        """Return how the kernel is cut into tasks."""

    def tiles(self, loops: TaskLoops, grid: Grid) -> str:
        """Describe for the listing how a task works through one of the kernel's loop nests."""


def schedule_function(function: Function, scheduler: Scheduler) -> Schedule:
    order = fuse(function, scheduler.most_operands)
    nests = [item for item in order if isinstance(item, LoopNest)]
    # What crosses into or out of a function is row-major.
    crossing = {*function.results, *(y for x in order if isinstance(x, Tensor) for y in x.operands)}
    layout = choose_layout(nests, crossing)
    results: dict[Tensor, dict[int, Tensor]] = {}
    for x in function.nodes():
        if x.op == Op.RESULT:
            results.setdefault(x.operands[0], {})[x.attributes["position"]] = x
    last_reader = {x: nest for nest in nests for x in nest.inputs}

    def host_step(node: Tensor) -> HostStep:
        regions = tuple(schedule_function(region, scheduler) for region in graph.regions(node))
        return HostStep(node, regions, results.get(node, {}))

    steps: list[FusedKernel | HostStep] = []
    for _, items in groupby(order, type):
        run = dict.fromkeys(items)
        steps += [host_step(item) for item in run if isinstance(item, Tensor)]
        own = [item for item in run if isinstance(item, LoopNest)]
        outlive = [
            n.output for n in own if n.output in crossing or last_reader.get(n.output) not in run
        ]
        steps += map(scheduler.fitted, stitch(own, outlive, layout, scheduler.can_stitch))
    return Schedule(function, steps)
