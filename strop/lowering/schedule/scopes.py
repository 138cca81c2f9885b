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
from .fusion import fuse
from .layout import Layout, choose_layout
from .loop_nest import Stage
from .stitching import Kernel, stitch


@dataclass(frozen=True, eq=False)
class Control:
    """One of `graph.CONTROL`."""

    node: Tensor
    scopes: tuple[Scope, ...]
    results: Mapping[int, Tensor]  # those that are used, by position

    @property
    def buffers(self) -> list[Tensor]:
        return [*self.node.operands, *self.results.values()]


@dataclass(frozen=True, eq=False)
class Scope:
    function: Function
    layout: Layout
    steps: Sequence[Kernel | Control]

    def kernels(self) -> Iterator[tuple[Kernel, Layout]]:
        """Yield its kernels and those of the scopes inside, in order."""
        for step in self.steps:
            if isinstance(step, Kernel):
                yield step, self.layout
            else:
                yield from (pair for scope in step.scopes for pair in scope.kernels())


class Scheduler(Protocol):
    def can_stitch(self, stage: Stage, rows: Dim, members: Sequence[Stage]) -> bool:
        """Return whether the stage may run in blocks of its rows, beside these others."""

    def fitted(self, kernel: Kernel, layout: Layout) -> Kernel:
        """Return the kernel without local values that a task has no room for."""


def arrange(function: Function, scheduler: Scheduler) -> Scope:
    order = fuse(function)
    stages = [item for item in order if isinstance(item, Stage)]
    # What crosses into or out of a scope is row-major.
    crossing = {*function.results, *(y for x in order if isinstance(x, Tensor) for y in x.operands)}
    layout = choose_layout(stages, crossing)
    results: dict[Tensor, dict[int, Tensor]] = {}
    for x in function.nodes():
        if x.op == Op.RESULT:
            results.setdefault(x.operands[0], {})[x.attributes["position"]] = x
    last_reader = {x: stage for stage in stages for x in stage.inputs}

    def control(node: Tensor) -> Control:
        scopes = tuple(arrange(region, scheduler) for region in graph.regions(node))
        return Control(node, scopes, results.get(node, {}))

    steps: list[Kernel | Control] = []
    for _, items in groupby(order, type):
        run = dict.fromkeys(items)
        steps += [control(item) for item in run if isinstance(item, Tensor)]
        own = [item for item in run if isinstance(item, Stage)]
        outlive = [
            s.output for s in own if s.output in crossing or last_reader.get(s.output) not in run
        ]
        kernels = stitch(own, outlive, layout, scheduler.can_stitch)
        steps += [scheduler.fitted(kernel, layout) for kernel in kernels]
    return Scope(function, layout, steps)
