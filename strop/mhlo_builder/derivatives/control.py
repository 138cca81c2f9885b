"""The derivatives of branches and loops. Their insides are computed again for that."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

from ..core import regions
from ..core.builder import Function, current
from ..core.errors import NoDerivative
from ..core.folding import known
from ..core.opcodes import Op
from ..core.sizes import Dim
from ..core.tensor import Tensor
from ..ops.control.branches import cond
from ..ops.control.loops import scan
from ..ops.creation import zeros_like
from ..ops.custom_gradients import variable
from ..ops.movement import reshape, select
from .activity import active
from .replay import replay

Gradients: TypeAlias = Mapping[Tensor, Tensor]
ByPosition: TypeAlias = Mapping[int, Tensor]
# From the results with their gradients, and the inputs with their totals so far, to the new totals.
Walk: TypeAlias = Callable[
    [Sequence[tuple[Tensor, Tensor]], Mapping[Tensor, Tensor | None]], Gradients
]


def _back(
    walk: Walk,
    function: Function,
    arguments: Sequence[Tensor],
    sizes: Mapping[str, Dim],
    given: ByPosition,
    totals: Mapping[int, Tensor | None],
) -> list[Tensor]:
    """Return the totals of a region's arguments, after adding what its results' gradients give."""
    arguments = [variable(x) if n in totals else x for n, x in enumerate(arguments)]
    results = replay(function, arguments, sizes)
    pairs = [(results[n], reshape(g, results[n].shape)) for n, g in given.items()]
    found = walk(pairs, {arguments[n]: total for n, total in totals.items()})
    return [found.get(x := arguments[n], zeros_like(x)) for n in totals]


def branch(walk: Walk, node: Tensor, given: ByPosition, wanted: Collection[int]) -> ByPosition:
    """Return the gradients of the wanted operands, from those of the results."""

    def side(function: Function, first: int) -> list[Tensor]:
        arguments = node.operands[first : first + len(function.parameters)]
        own = [n for n in wanted if 0 <= n - first < len(arguments)]
        moving = [function.parameters[n - first] for n in own]
        felt = {n: g for n, g in given.items() if active([function.results[n]], moving)}
        results = _back(walk, function, arguments, {}, felt, {n - first: None for n in own})
        found = dict(zip(own, results, strict=True))
        return [found.get(n, zeros_like(node.operands[n])) for n in wanted]

    then, otherwise = node.attributes["regions"]
    sides = partial(side, then, 1), partial(side, otherwise, 1 + len(then.parameters))
    return dict(zip(wanted, cond(node.operands[0], *sides), strict=True))


def loop(walk: Walk, node: Tensor, given: ByPosition, wanted: Collection[int]) -> ByPosition:
    """Run the loop again to keep each iteration's start, and then go back through those."""
    if not node.attributes["is_counted"]:
        raise NoDerivative("a loop that decides when to stop has no derivative")
    if node.attributes["varying"]:
        raise NoDerivative("a loop whose values change their sizes has no derivative")
    reverse = _Reverse(walk, node, given, wanted)
    count, start = node.attributes["count"], node.operands[: reverse.carried]
    kept = reverse.needed_starts()

    def forward(i: Dim, *state: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        return replay(reverse.body, *reverse.at(i, state)), [state[n] for n in kept]

    stacks = dict(zip(kept, scan(forward, start, count)[1] if kept else (), strict=True))

    def backward(i: Dim, *totals: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        number = count - 1 - i
        state = [select(stacks[n], 0, number) if n in stacks else x for n, x in enumerate(start)]
        return reverse.step(number, state, totals), []

    totals = scan(backward, reverse.last_totals, count)[0]
    return {n: total for n, total in zip(reverse.positions, totals, strict=True) if n in wanted}


@dataclass
class _Reverse:
    """One iteration, backward. A position counts the carried values, and then the captured."""

    walk: Walk
    node: Tensor
    given: ByPosition
    wanted: Collection[int]

    @property
    def body(self) -> Function:
        return self.node.attributes["regions"][0]

    @property
    def carried(self) -> int:
        return len(self.body.results)

    @cached_property
    def positions(self) -> list[int]:
        """Those of the arguments that a gradient passes, in any number of iterations."""
        parameters, results = self.body.parameters, self.body.results
        moved, felt = set(self.wanted), set(self.given)
        while True:
            inside = active(results, [parameters[n] for n in moved])
            if not (more := {n for n, y in enumerate(results) if y in inside} - moved):
                break
            moved |= more
        while True:
            ends = [results[n] for n in felt if n < self.carried]
            inside = active(ends, [parameters[n] for n in moved])
            if not (more := {n for n, x in enumerate(parameters) if x in inside} - felt):
                break
            felt |= more
        return sorted(moved & felt - self._stacks)

    @cached_property
    def _stacks(self) -> set[int]:
        """The carried values that only collect a row per iteration. Their gradient is fixed."""
        uses = Counter([*self.body.results, *(y for x in self.body.nodes() for y in x.operands)])
        row_number = [self.node.attributes["counter"]]

        def collects(argument: Tensor, result: Tensor) -> bool:
            if result.op != Op.SCATTER or result.operands[0] is not argument:
                return False
            place = known(result.operands[1])
            is_row = place is not None and place.ravel().tolist() == row_number
            return is_row and uses[argument] + uses[result] == 2

        pairs = enumerate(zip(self.body.parameters, self.body.results, strict=False))
        return {n for n, pair in pairs if n not in self.wanted and collects(*pair)}

    @property
    def last_totals(self) -> list[Tensor]:
        return [self.given.get(n, zeros_like(self.node.operands[n])) for n in self.positions]

    def at(self, i: Dim, state: Sequence[Tensor]) -> tuple[list[Tensor], dict[str, Dim]]:
        """Return the body's arguments and sizes in an iteration."""
        sizes = {str(self.node.attributes["counter"]): i}
        return [*state, *self.node.operands[self.carried :]], sizes

    def step(self, i: Dim, state: Sequence[Tensor], totals: Sequence[Tensor]) -> list[Tensor]:
        pairs = list(zip(self.positions, totals, strict=True))
        given = {n: g for n, g in self.given.items() if n in self._stacks}
        given |= {n: total for n, total in pairs if n < self.carried}
        so_far = {n: None if n < self.carried else total for n, total in pairs}
        return _back(self.walk, self.body, *self.at(i, state), given, so_far)

    def needed_starts(self) -> list[int]:
        """Return the positions of the carried values that a step back reads."""
        undo, counter = current().checkpoint(), self.node.attributes["counter"]
        types = [
            (x.shape, x.dtype) for x in (*self.node.operands[: self.carried], *self.last_totals)
        ]
        probe = regions.trace(
            lambda *xs: self.step(counter, xs[: self.carried], xs[self.carried :]), types
        )
        undo()
        read = set(probe.function.nodes())
        return [n for n, x in enumerate(probe.function.parameters[: self.carried]) if x in read]
