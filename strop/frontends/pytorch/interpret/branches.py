"""A branch on data: trace both sides, and join what they give and what they change."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number, as_tensor, number
from strop.converters.tensor_lists import Run
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.ops.control.branches import Arm, Choice, Mismatch, arm, join
from strop.support.pytree import CONTAINER, found, items_of, like

from .containers import UNINITIALIZED
from .functionalize.memory import Cell, Memory, Reference, Stale, Storage

Later: TypeAlias = Callable[[], Any]  # gives a value, once the branch has its results


@dataclass(frozen=True)
class _Left:
    """A value as one side left it."""

    value: Any
    tensor: Choice = None
    items: Sequence["_Left"] = ()


def branch(
    condition: Tensor, sides: Sequence[Callable[[], Sequence[Any]]], memory: Memory
) -> list[Any]:
    undo, traced = current().checkpoint(), [_trace(side, memory, ()) for side in sides]
    cells = list(dict.fromkeys(cell for _, left in traced for cell in left if cell is not None))
    if any(_holds_changed(cell, left) for _, left in traced for cell in cells if cell not in left):
        undo()
        traced = [_trace(side, memory, cells) for side in sides]
    joiner = _Joiner(memory)

    def joined(cell: Cell | None) -> Later:
        before = _Left(UNINITIALIZED) if cell is None else _freeze(cell.content, lambda x: x)
        return joiner.both(
            *(left.get(cell, before) if left else _Left(UNINITIALIZED) for _, left in traced)
        )

    outputs, contents = joined(None), [joined(cell) for cell in cells]
    joiner.results = join(as_tensor(condition), [side for side, _ in traced], joiner.choices)
    for cell, content in zip(cells, contents, strict=True):
        memory.set(cell, content())
    return list(outputs())


def _holds_changed(cell: Cell, changed: Collection[Cell | None]) -> bool:
    return any(reference.storage in changed for reference in found(cell.content, Reference))


def _trace(
    side: Callable[[], Sequence[Any]], memory: Memory, also: Sequence[Cell]
) -> tuple[Arm, dict[Cell | None, _Left]]:
    """Return the side, with its outputs under None and what it changes. If it raises, nothing."""
    left: dict[Cell | None, _Left] = {}

    def body() -> list[Tensor]:
        results: list[Tensor] = []

        def add(x: Tensor) -> int:
            results.append(x)
            return len(results) - 1

        with memory.tentative() as changed:
            outputs = _freeze(tuple(side()), add)
            left.update({cell: _freeze(cell.content, add) for cell in (*changed, *also)})
            left[None] = outputs
        return results

    return arm(body), left


def _freeze(value: Any, choose: Callable[[Tensor], Choice]) -> _Left:
    if isinstance(value, CONTAINER):
        return _Left(value, items=[_freeze(item, choose) for item in items_of(value)])
    if isinstance(value, Reference):
        return _Left(value, choose(value.read()))
    if isinstance(value, Tensor | hlo.Size):
        return _Left(value, choose(as_tensor(value)))
    return _Left(value, as_tensor(value) if isinstance(value, int | float) else None)


class _Joiner:
    def __init__(self, memory: Memory) -> None:
        self.choices: list[tuple[Choice, Choice]] = []
        self.results: Sequence[Tensor] = ()
        self._memory = memory
        self._made: dict[tuple[int, int], Later] = {}

    def both(self, a: _Left, b: _Left) -> Later:
        """What is one tensor or list on each side stays one."""
        if not isinstance(a.value, Reference | list | dict) and not isinstance(
            b.value, Reference | list | dict
        ):
            return self._both(a, b)
        if (key := (id(a.value), id(b.value))) not in self._made:
            self._made[key] = cache(self._both(a, b))
        return self._made[key]

    def _both(self, a: _Left, b: _Left) -> Later:
        values = [x.value for x in (a, b) if x.value is not UNINITIALIZED] or [UNINITIALIZED]
        first, last = values[0], values[-1]
        if isinstance(first, Stale) or isinstance(last, Stale):
            return lambda: first if isinstance(first, Stale) else last
        if is_same(first, last) and self._is_outer(first):
            return lambda: first
        if all(isinstance(x, list | tuple | dict) for x in values) and _form(first) == _form(last):
            unused = [_Left(UNINITIALIZED)] * len(first)
            items = [
                self.both(*pair) for pair in zip(a.items or unused, b.items or unused, strict=True)
            ]
            return lambda: self._container(values, [item() for item in items])
        kinds = {_kind(x) for x in values}
        if kinds not in ({Reference}, {Tensor}, {Number}):
            raise Mismatch("data decides between values of different kinds or lengths")
        self.choices.append((a.tensor, b.tensor))
        n = len(self.choices) - 1
        if kinds == {Reference}:
            return lambda: _either(self.results[n], values)
        return lambda: number(self.results[n]) if kinds == {Number} else self.results[n]

    def _is_outer(self, value: Any) -> bool:
        if isinstance(value, tuple):
            return all(map(self._is_outer, value))
        if isinstance(value, hlo.Size):
            return not current().facts.needs_data(value)
        value = value.stack if isinstance(value, Run) else value
        holder = self._memory.box(value) if isinstance(value, list | dict) else value
        return not isinstance(holder, Cell | Reference | Tensor) or holder.depth <= current().depth

    def _container(self, values: Sequence[Any], items: list[Any]) -> Any:
        first = values[0]
        made = (
            dict(zip(first, items, strict=True)) if isinstance(first, dict) else like(first, items)
        )
        if outer := [x for x in values if not isinstance(x, tuple) and self._is_outer(x)]:
            for container in (made, *outer):
                self._memory.box(container).is_shared = True
        return made


def is_same(a: Any, b: Any) -> bool:
    """Floats are compared by their text, because -0.0 equals 0.0 and NaN equals nothing."""
    is_constant = isinstance(a, int | float | str | hlo.Size)
    return a is b or (is_constant and type(a) is type(b) and repr(a) == repr(b))


def _form(container: Any) -> Any:
    return list(container) if isinstance(container, dict) else len(container)


def _kind(value: Any) -> type:
    return Number if isinstance(value, int | float | hlo.Size) else type(value)


def _either(x: Tensor, references: Sequence[Reference]) -> Reference:
    storage = Storage(x)
    for reference in references:
        storage.may_be(reference.storage)
    return Reference(storage, min(reference.contiguous for reference in references))
