"""Decide where each buffer lives.

What the inputs' sizes decide is planned into the arena. All else, and all inside branches and
loops, goes into slots that grow as the program runs.
"""

from collections.abc import Mapping, Sequence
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
from .scopes import Control, Scope


class Home(NamedTuple):
    kind: Literal["given", "constant", "arena", "slot"]  # "given": an input's or an output's
    number: int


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
class Placement:
    homes: dict[Scope, dict[Tensor, Home]] = field(default_factory=dict)
    swaps: dict[Control, list[tuple[Home, Home]]] = field(default_factory=dict)  # per iteration
    arena: Sequence[Dim] = ()  # the bytes of each part
    slots: int = 0  # the outputs' come first, in their order

    @cached_property
    def task_memory(self) -> Home:
        """For the threads' own memory, where data sizes that."""
        return self.new_slot()

    def new_slot(self) -> Home:
        self.slots += 1
        return Home("slot", self.slots - 1)


def place(main: Scope, constants: Sequence[Tensor]) -> Placement:
    placement, function = Placement(), main.function
    shared = {x: Home("constant", number) for number, x in enumerate(constants)}

    origin = origins(function)

    def visit(scope: Scope, fixed: Mapping[Tensor, Home]) -> None:
        homes = {origin(x): home for x, home in fixed.items()}
        controls = [step for step in scope.steps if isinstance(step, Control)]
        for step in (step for step in controls if step.node.op == Op.LOOP):
            for position in range(len(step.node.attributes["types"])):
                homes[step.node.operands[position]] = home = placement.new_slot()
                homes |= {x: home for n, x in step.results.items() if n == position}
        steps = [[origin(x) for x in step.buffers] for step in scope.steps]
        rest = dict.fromkeys(
            x for step in steps for x in step if x not in homes and x not in shared
        )
        if scope is main:
            plan = plan_memory(steps, {x: nbytes(x) for x in rest if not sized_by_data(x)}, {})
            homes |= {x: Home("arena", number) for x, number in plan.slot_of.items()}
            placement.arena = plan.slots
        plan = plan_memory(steps, {x: nbytes(x) for x in rest if x not in homes}, {})
        slots = [placement.new_slot() for _ in plan.sizes]
        homes |= {x: slots[number] for x, number in plan.slot_of.items()}
        used = (*fixed, *(x for step in scope.steps for x in step.buffers))
        homes = placement.homes[scope] = {x: shared.get(x) or homes[origin(x)] for x in used}
        for step in (step for step in controls if step.scopes):
            for inner, captures in zip(step.scopes, captured(step.node), strict=True):
                given = {x: homes[outer] for x, outer in captures.items()}
                if step.node.op == Op.LOOP:
                    visit(inner, given | carried(step, homes))
                else:
                    results = inner.function.results
                    visit(inner, given | {results[n]: homes[x] for n, x in step.results.items()})

    def carried(loop: Control, outer: Mapping[Tensor, Home]) -> dict[Tensor, Home]:
        """An iteration writes beside what it reads, unless it updates that in place."""
        body, homes = loop.scopes[0].function, {}
        swaps = placement.swaps[loop] = []
        for start, old, new in zip(loop.node.operands, body.parameters, body.results, strict=False):
            homes[old] = homes[new] = outer[start]
            if origin(new) is not old:
                homes[new] = placement.new_slot()
                swaps.append((homes[old], homes[new]))
        return homes

    given = {x: Home("given", n) for n, x in enumerate([*function.parameters, *function.results])}
    visit(main, given | {x: placement.new_slot() for x in function.results if sized_by_data(x)})
    return placement
