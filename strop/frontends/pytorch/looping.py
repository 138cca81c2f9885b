"""A loop in generated code. Tracing its body again and again finds all that it has to carry."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters import runs
from strop.converters.aten.numbers import Number, as_tensor, number
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.branches import Mismatch
from strop.mhlo_builder.builder import current

from . import lists
from .branching import is_same
from .containers import UNINITIALIZED
from .memory import Box, Cell, Memory, Reference, Stale, Storage
from .nested import like


class _Again(Exception):
    """The body has shown that more has to be carried."""


class Loop:
    """Its state is the carried values and the contents of the cells that the body changes."""

    def __init__(
        self, body: Callable[..., Sequence[Any]], carried: Sequence[Any], memory: Memory
    ) -> None:
        """`body(i, *carried)` gives whether to go on, and then the next carried values."""
        self._body, self._carried, self._memory = body, tuple(carried), memory
        self._cells: list[Cell] = []
        self._moving: dict[int, Any] = {}  # the leaves that change, each with a value of its kind
        self._sources: dict[int, list[Storage]] = {}  # what each of those may share memory with
        self._stale: dict[Cell, Stale] = {}
        self._growing: dict[Cell, Storage] = {}  # the lists that it appends to, and their new items
        self._outer = current().facts.run_time_symbols()

    def run(self, count: Dim | None, going: Any) -> list[Any]:
        while True:
            for cell, content in self._stale.items():
                self._memory.set(cell, content)
            state = self._state(self._carried)
            start = [self._start(list(_leaves(state))[n], n) for n in self._moving]
            try:
                with current().attempt(current().place):
                    last, stacks = hlo.loop(self._iteration, start, count, as_tensor(going))
            except _Again:
                continue
            for (box, storage), stack in zip(self._growing.items(), stacks, strict=True):
                storage.content = runs.flattened(stack)
                self._memory.set(box, (*box.content, runs.Run(Reference(storage))))
            return list(self._enter(last)[0])

    def _state(self, carried: Sequence[Any]) -> tuple[Any, ...]:
        return (tuple(carried), *(cell.content for cell in self._cells))

    def _start(self, leaf: Any, n: int) -> Tensor:
        if leaf is not UNINITIALIZED:
            return _tensor(leaf)
        _, rank, dtype = self._moving[n]
        return hlo.full([0] * rank, 0, dtype)

    def _enter(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        """Make the state that these tensors stand for the current one."""
        state = self._state(self._carried)
        leaves = list(_leaves(state))
        for (n, (kind, _, _)), x in zip(self._moving.items(), tensors, strict=True):
            leaves[n] = (
                Reference(Storage(x)) if kind is Reference else x if kind is Tensor else number(x)
            )
            for source in self._sources.get(n, ()):
                leaves[n].storage.may_be(source)
        state = _filled(state, iter(leaves))
        for cell, content in zip(self._cells, state[1:], strict=True):
            self._memory.set(cell, content)
        return state

    def _iteration(self, i: Dim, *tensors: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        with self._memory.tentative() as changed:
            before = self._enter(tensors)
            for box in self._growing:
                self._memory.set(box, (runs.EARLIER,))
            going, *carried = self._body(i, *before[0])
            if stale := {
                c: c.content
                for c in changed
                if isinstance(c.content, Stale) and c not in self._stale
            }:
                if not stale.keys().isdisjoint(self._growing.values()):
                    raise Mismatch("a loop on data changes a tensor that it has put in a list")
                self._stale |= stale
                self._cells, self._moving, self._sources = [], {}, {}
                raise _Again
            if cells := [
                cell for cell in changed if cell not in (*self._cells, *self._stale, *self._growing)
            ]:
                for cell in cells:
                    if isinstance(cell, Box) and len(cell.content) > len(changed[cell]):
                        self._growing[cell] = Storage(as_tensor(0), current().depth - 1)
                    else:
                        self._cells.append(cell)
                raise _Again
            own, is_news = self._appended()
            pairs = list(_paired(before, self._state(carried)))
            learned = [self._learn(n, *pair) for n, pair in enumerate(pairs)]
            if self._learn_sharing(pairs) or any(learned) or is_news:
                raise _Again
            ends = (
                pairs[n][0] if pairs[n][1] is UNINITIALIZED else pairs[n][1] for n in self._moving
            )
            return as_tensor(going), [*map(_tensor, ends)], own

    def _appended(self) -> tuple[list[Tensor], bool]:
        """Return what each list got, and whether that turns out to include an outer tensor."""
        stacks, is_news = [], False
        for box, storage in self._growing.items():
            for item in box.content[1:]:
                if not isinstance(
                    item := item.rows if isinstance(item, runs.Run) else item, Reference
                ):
                    raise Mismatch("a loop on data appends something other than tensors")
                others = (s for s in item.storage.group if s.depth < current().depth)
                is_news |= any(other.group is not storage.group for other in others)
                storage.may_be(item.storage)  # a later write to the item would change the list
            stacks.append(runs.appended(lists.read(box.content), self._outer))
        return stacks, is_news

    def _learn(self, n: int, old: Any, new: Any) -> bool:
        """Return whether the leaf turns out to change."""
        if n in self._moving or new is UNINITIALIZED or is_same(old, new):
            return False
        x = _tensor(new)
        self._moving[n] = (
            type(new) if isinstance(new, Reference | Tensor) else Number,
            x.ndim,
            x.dtype,
        )
        self._sources[n] = [old.storage] if isinstance(old, Reference) else []
        return True

    def _learn_sharing(self, pairs: Sequence[tuple[Any, Any]]) -> bool:
        """Return whether a carried tensor may be an outer one, or another carried one."""
        ends = {n: x for n in self._moving if isinstance(x := pairs[n][1], Reference)}
        learned = False
        for n, x in ends.items():
            sources = self._sources[n]
            outer = [s for s in x.storage.group if s.depth < current().depth]
            for other, y in ends.items():
                if other != n and y.storage.group is x.storage.group:
                    self._sources[other] = self._sources[other] or [
                        Storage(as_tensor(0), current().depth - 1)
                    ]
                    outer.append(self._sources[other][0])
            if new := [s for s in outer if all(s.group is not known.group for known in sources)]:
                sources += new
                learned = True
        return learned


def _tensor(leaf: Any) -> Tensor:
    if isinstance(leaf, Reference):
        return leaf.read()
    if isinstance(leaf, hlo.Operand):
        return as_tensor(leaf)
    raise Mismatch(f"a loop on data replaces a {type(leaf).__name__} in each iteration")


def _leaves(value: Any) -> Iterator[Any]:
    return (leaf for leaf, _ in _paired(value, value))


def _paired(old: Any, new: Any) -> Iterator[tuple[Any, Any]]:
    if not isinstance(old, tuple):
        yield old, new
    elif new is UNINITIALIZED:
        yield from ((leaf, new) for leaf in _leaves(old))
    elif isinstance(new, tuple) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _paired(*pair)
    else:
        raise Mismatch("a loop on data changes the length of a list")


def _filled(form: Any, leaves: Iterator[Any]) -> Any:
    return (
        like(form, [_filled(x, leaves) for x in form]) if isinstance(form, tuple) else next(leaves)
    )
