"""Notice what a model's Python code changes beside its results, and undo that."""

import inspect
import operator
import random
import types
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from . import trees
from .ir import Attribute

ABSENT = "<no such attribute>"
_TABLES = ("_parameters", "_buffers", "_modules")
_DERIVED = ("_flat_weights", "_flat_weight_refs")  # a recurrent layer's list of its parameters


@dataclass(frozen=True)
class Slot(Attribute):
    """A module's buffer, parameter or plain attribute, which need not exist yet."""

    def get(self) -> Any:
        return self._table().get(self.name, ABSENT)

    def set(self, value: Any) -> None:
        self._table()[self.name] = value
        if isinstance(value, str) and value == ABSENT:
            del self._table()[self.name]

    def _table(self) -> dict[str, Any]:
        own = vars(self.owner)
        return next((own[name] for name in _TABLES if self.name in own[name]), own)


class Watch:
    """The contents of every container that can be reached from a value."""

    def __init__(self, root: Any, name: str) -> None:
        self.tensors: list[tuple[torch.Tensor, Slot | None]] = []
        self._held: dict[int, tuple[Any, list[Any], str]] = {}
        self._owners: dict[int, torch.nn.Module] = {}  # of the tables that hold slots
        self._globals: list[tuple[dict[str, Any], str, Any]] = []
        self._seen: set[int] = set()
        self._draws = _draws()
        pending: deque[tuple[Any, str, Slot | None]] = deque([(root, name, None)])
        while pending:
            value, name, slot = pending.popleft()
            if isinstance(value, torch.Tensor):
                self.tensors.append((value, slot))
                self._hold(value, name)
            elif id(value) not in self._seen:
                self._seen.add(id(value))
                pending += self._inside(value, name, slot)

    def _hold(self, container: Any, name: str) -> None:
        self._held[id(container)] = container, _contents(container), name

    def _inside(self, value: Any, name: str, slot: Slot | None) -> Iterator[Any]:
        if isinstance(value, torch.nn.Module):
            own = vars(value)
            for table in (own, *(own[key] for key in _TABLES if isinstance(own[key], dict))):
                self._hold(table, name)
                self._owners[id(table)] = value
                for key in [key for key in table if key not in (*_TABLES, *_DERIVED)]:
                    yield table[key], f"{name}.{key}", Slot(value, key)
            yield inspect.getattr_static(type(value), "forward"), name, None
        elif isinstance(value, list | dict | set | deque | tuple | types.CellType):
            self._hold(value, name)
            yield from ((item, name, slot) for item in _contents(value))
        elif isinstance(value, types.MethodType):
            yield from [(value.__self__, name, None), (value.__func__, name, None)]
        elif isinstance(value, types.FunctionType):
            yield from self._variables(value)
        elif trees.is_record(value):
            yield vars(value), name, slot

    def _variables(self, function: types.FunctionType) -> Iterator[Any]:
        if (function.__module__ or "").startswith("torch."):
            return
        code, scope = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield cell, name, None
        for name in scope.keys() & code.co_names:
            self._globals.append((scope, name, scope[name]))
            yield scope[name], name, None

    def changes(self) -> tuple[list[Slot], list[str]]:
        """Return the slots that were assigned, and the names of whatever else has changed."""
        slots, others = [], [name for scope, name, old in self._globals if scope[name] is not old]
        others += ["the state of Python's or numpy's random numbers"] * (self._draws != _draws())
        for container, old, name in self._held.values():
            if _is_same(old, _contents(container)):
                continue
            if (owner := self._owners.get(id(container))) is None:
                others.append(name)
                continue
            before = dict(zip(old[::2], old[1::2], strict=True))
            for key in {**before, **container}:
                if key in _DERIVED or before.get(key, ABSENT) is container.get(key, ABSENT):
                    continue
                if container is vars(owner) or (container is owner._buffers and key in before):
                    slots.append(Slot(owner, key))
                else:
                    others.append(f"{name}.{key}")
        return slots, others

    def installation(self) -> Callable[[], None] | None:
        """If all that changed is what only a first call does, return how to do it again.

        That is to add hooks and set flags that say so, or to choose a setting that was None.
        """
        slots, others = self.changes()
        tables = [
            (table, _contents(table))
            for table, old, name in self._held.values()
            if (slots and name.endswith("_hooks") and len(_contents(table)) > len(old))
            or (id(table) not in self._owners and _chooses_settings(table, old))
        ]
        if not (0 < len(tables) == len(others) and all(s.get() is True for s in slots)):
            return None

        def install() -> None:
            for table, contents in tables:
                _refill(table, contents)
            for slot in slots:
                slot.set(True)

        return install

    def undo(self) -> None:
        for scope, name, value in self._globals:
            scope[name] = value
        for container, old, _ in self._held.values():
            if not isinstance(container, torch.Tensor) and not _is_same(old, _contents(container)):
                _refill(container, old)


def _draws() -> Any:
    state: Any = np.random.get_state(legacy=False)["state"]
    return random.getstate(), [np.asarray(part).tobytes() for part in state.values()]


def _contents(container: Any) -> list[Any]:
    if isinstance(container, torch.Tensor):  # assigning to `.data` leaves no mark in a graph
        return [container.untyped_storage()] if container.layout == torch.strided else []
    if isinstance(container, types.CellType):
        with suppress(ValueError):
            return [container.cell_contents]
        return []
    if isinstance(container, dict):
        return [x for pair in dict.items(container) for x in pair]
    return list(container)


def _is_same(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(map(operator.is_, old, new))


def _chooses_settings(table: Any, old: list[Any]) -> bool:
    if not isinstance(table, dict) or len(old) != len(new := _contents(table)):
        return False
    changed = [(a, b) for a, b in zip(old, new, strict=True) if a is not b]
    return bool(changed) and all(a is None and type(b) is str for a, b in changed)


def _refill(container: Any, contents: list[Any]) -> None:
    if isinstance(container, types.CellType):
        container.cell_contents = contents[0] if contents else None
        return
    container.clear()
    if isinstance(container, dict):
        container.update(dict(zip(contents[::2], contents[1::2], strict=True)))
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)
