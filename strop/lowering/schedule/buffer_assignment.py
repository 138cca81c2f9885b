"""Decide where each buffer lives.

What the inputs' sizes decide is planned into the arena. All else, and all inside branches and
loops, goes into slots that grow as the program runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.regions import captured
from strop.mhlo_builder.core.sizes import Dim
from strop.mhlo_builder.core.tensor import Tensor

from ..passes.copy_insertion import origins
from .memory_plan import plan_memory
from .scheduler import HostStep, Schedule
from .stitching import FusedKernel


class Allocation(NamedTuple):
    kind: Literal["given", "constant", "arena", "slot"]  # "given": an input's or an output's
    number: int


Allocations = dict[Tensor, Allocation]


def nbytes(x: Tensor) -> Dim:
    return x.size * x.dtype.itemsize


def sized_by_data(x: Tensor) -> bool:
    """A branch writes its result before any assumption about that one's size is checked."""
    if x.op == Op.RESULT:
        varying, position = x.operands[0].attributes["varying"], x.attributes["position"]
        if any(axis.position == position for axis in varying):
            return True
    return current().facts.needs_data(*x.shape)


@dataclass
class BufferAssignment:
    # Where each step finds its buffers, and the pairs that a loop exchanges after an iteration.
    allocations: dict[FusedKernel | HostStep, Allocations] = field(default_factory=dict)
    swaps: dict[HostStep, list[tuple[Allocation, Allocation]]] = field(default_factory=dict)
    arena: Sequence[Dim] = ()  # the bytes of each part
    slots: int = 0  # the outputs' come first, in their order

    @cached_property
    def task_memory(self) -> Allocation:
        """For the threads' own memory, where data sizes that."""
        return self.new_slot()

    def new_slot(self) -> Allocation:
        self.slots += 1
        return Allocation("slot", self.slots - 1)


def assign_buffers(main: Schedule, constants: Sequence[Tensor]) -> BufferAssignment:
    assignment, function = BufferAssignment(), main.function
    shared = {x: Allocation("constant", number) for number, x in enumerate(constants)}
    origin = origins(function)

    def visit(schedule: Schedule, fixed: Allocations) -> None:
        found = {origin(x): allocation for x, allocation in fixed.items()}
        host_steps = [step for step in schedule.steps if isinstance(step, HostStep)]
        for loop in (step for step in host_steps if step.node.op == Op.LOOP):
            for position in range(len(loop.node.attributes["types"])):
                found[loop.node.operands[position]] = slot = assignment.new_slot()
                found |= {x: slot for n, x in loop.results.items() if n == position}
        steps = [[origin(x) for x in step.buffers] for step in schedule.steps]
        rest = dict.fromkeys(
            x for step in steps for x in step if x not in found and x not in shared
        )
        if schedule is main:
            plan = plan_memory(steps, {x: nbytes(x) for x in rest if not sized_by_data(x)}, {})
            found |= {x: Allocation("arena", number) for x, number in plan.slot_of.items()}
            assignment.arena = plan.slots
        plan = plan_memory(steps, {x: nbytes(x) for x in rest if x not in found}, {})
        slots = [assignment.new_slot() for _ in plan.sizes]
        found |= {x: slots[number] for x, number in plan.slot_of.items()}
        for step in schedule.steps:
            own = {x: shared.get(x) or found[origin(x)] for x in step.buffers}
            assignment.allocations[step] = own
        for step in (step for step in host_steps if step.regions):
            outer = assignment.allocations[step]
            for inner, captures in zip(step.regions, captured(step.node), strict=True):
                given = {x: outer[operand] for x, operand in captures.items()}
                if step.node.op == Op.LOOP:
                    given |= carried(step, outer)
                else:
                    given |= {inner.function.results[n]: outer[x] for n, x in step.results.items()}
                visit(inner, given)

    def carried(loop: HostStep, outer: Allocations) -> Allocations:
        """An iteration writes beside what it reads, unless it updates that in place."""
        body, found = loop.regions[0].function, {}
        swaps = assignment.swaps[loop] = []
        for start, old, new in zip(loop.node.operands, body.parameters, body.results, strict=False):
            found[old] = found[new] = outer[start]
            if origin(new) is not old:
                found[new] = assignment.new_slot()
                swaps.append((found[old], found[new]))
        return found

    ends = [*function.parameters, *function.results]
    given = {x: Allocation("given", number) for number, x in enumerate(ends)}
    visit(main, given | {x: assignment.new_slot() for x in function.results if sized_by_data(x)})
    return assignment
