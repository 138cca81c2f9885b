"""A loop in generated code. Tracing its body again and again finds all that it has to carry."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number, as_tensor, number
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.branches import Mismatch
from strop.mhlo_builder.builder import current

from .branching import is_same
from .ir import like
from .memory import Cell, Memory, Reference, Stale, Storage
from .plain import UNINITIALIZED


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

    def run(self, count: Dim | None, going: Any) -> list[Any]:
        while True:
            for cell, content in self._stale.items():
                self._memory.set(cell, content)
            state = self._state(self._carried)
            start = [self._start(list(_leaves(state))[n], n) for n in self._moving]
            try:
                with current().attempt(current().place):
                    last, _ = hlo.loop(self._iteration, start, count, as_tensor(going))
            except _Again:
                continue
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
            going, *carried = self._body(i, *before[0])
            if stale := {
                c: c.content
                for c in changed
                if isinstance(c.content, Stale) and c not in self._stale
            }:
                self._stale |= stale
                self._cells, self._moving, self._sources = [], {}, {}
                raise _Again
            if cells := [cell for cell in changed if cell not in (*self._cells, *self._stale)]:
                self._cells += cells
                raise _Again
            pairs = list(_paired(before, self._state(carried)))
            learned = [self._learn(n, *pair) for n, pair in enumerate(pairs)]
            if self._learn_sharing(pairs) or any(learned):
                raise _Again
            ends = (
                pairs[n][0] if pairs[n][1] is UNINITIALIZED else pairs[n][1] for n in self._moving
            )
            return as_tensor(going), [*map(_tensor, ends)], []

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
