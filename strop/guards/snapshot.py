"""All that can be reached from some Python objects, as it was at one moment."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from operator import is_
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._C._dynamo.guards import dict_version

from . import objects
from .objects import ABSENT, Kind, is_atom

TABLES = ("_parameters", "_buffers", "_modules")  # where a module keeps those attributes
Keeps = Callable[[Any, str, Any], bool]  # whether an object's attribute with this value counts


class ObjectState(NamedTuple):
    """One object as it was. Its kind says what its detail and its parts are."""

    value: Any
    kind: Kind
    detail: Hashable
    parts: Sequence[Any]
    fields: dict[str, Any]  # its attributes
    versions: tuple[int, int]  # of the object if it is a dict, and of its `__dict__`

    def items(self) -> dict[str, Any]:
        """Return what a dict with names for keys held."""
        return dict(zip(self.parts[::2], self.parts[1::2], strict=True))


Change = tuple[ObjectState, ObjectState]  # then, and now


def _read(value: Any) -> ObjectState:
    """The versions come first, so that a change which the rest misses shows in them."""
    kind = objects.kind_of(value)
    own = objects.dict_of(value) if kind.has_fields else {}
    versions = dict_version(value) if isinstance(value, dict) else 0, dict_version(own)
    fields = own.copy()
    if kind.has_fields and (slots := objects.slots_of(value)):
        filled = zip(slots, objects.slot_values(value), strict=True)
        fields |= {name: x for name, x in filled if x is not ABSENT}
    return ObjectState(value, kind, kind.detail(value), kind.parts(value), fields, versions)


class Snapshot:
    def __init__(
        self,
        roots: Iterable[tuple[str, Any]],
        keeps: Keeps | None = None,
        of: Snapshot | None = None,
    ) -> None:
        """Each root has a name. With `of`, this is a part of that earlier snapshot."""
        self.nodes: dict[int, ObjectState] = {}  # by the objects' ids
        self.roots: list[Any] = []
        self._paths: dict[int, tuple[int | None, Any]] = {}  # each one's holder, and its key there
        self._keeps, self._of = keeps, of
        self._owners: dict[int, torch.nn.Module] = {}  # of the `TABLES`
        for name, root in roots:
            self.add(name, root)
        self._of = None

    def add(self, name: str, root: Any) -> None:
        self.roots.append(root)
        nodes, pending = self.nodes, deque[tuple[Any, int | None, Any]]([(root, None, name)])
        while pending:
            value, holder, key = pending.popleft()
            if (number := id(value)) in nodes or is_atom(type(value)):
                continue
            node = (self._of and self._of.nodes.get(number)) or _read(value)
            nodes[number] = node = self._kept(node) if self._keeps else node
            self._paths[number] = holder, key
            if node.parts:
                pending += _named_parts(node)
            if node.fields:
                pending += [(x, number, key) for key, x in node.fields.items()]
                if issubclass(type(value), torch.nn.Module):
                    self._owners |= {id(node.fields.get(table)): value for table in TABLES}

    def _kept(self, node: ObjectState) -> ObjectState:
        keeps: Any = self._keeps
        if node.fields:
            kept = {name: x for name, x in node.fields.items() if keeps(node.value, name, x)}
            return node if len(kept) == len(node.fields) else node._replace(fields=kept)
        if node.parts and (owner := self._owners.get(id(node.value))) is not None:
            pairs = node.items().items()
            return node._replace(parts=[x for pair in pairs if keeps(owner, *pair) for x in pair])
        return node

    def __contains__(self, value: Any) -> bool:
        return id(value) in self.nodes

    def instances(self, cls: Any) -> list[Any]:
        return [node.value for node in self.nodes.values() if issubclass(type(node.value), cls)]

    def path(self, value: Any) -> str:
        """Return the names and keys that lead to an object, such as "self.layers.0.weight"."""
        keys, number = [], id(value)
        while number is not None and number in self._paths:
            number, key = self._paths[number]  # type: ignore[assignment]
            keys += [str(key)] if isinstance(key, str | int) and key not in TABLES else []
        return ".".join(reversed(keys))

    def owner_of(self, table: Any) -> torch.nn.Module | None:
        """Return the module whose parameters, buffers or submodules the dict holds."""
        return self._owners.get(id(table))

    def signature(self) -> Hashable:
        """Return a value that is equal for objects that differ at most in their tensors' elements.

        It has the ids of what cannot be looked into, so it is of use only while those live.
        """
        numbers = {key: n for n, key in enumerate(self.nodes)}

        def described(values: Iterable[Any]) -> tuple[Hashable, ...]:
            return tuple([numbers[id(x)] if id(x) in numbers else atom(x) for x in values])

        return described(self.roots), *[
            (type(value), detail, described(parts), *fields, described(fields.values()))
            for value, _, detail, parts, fields, _ in self.nodes.values()
        ]

    def identified(self) -> list[Any]:
        """Return the objects that the signature knows by their ids."""
        return [node.value for node in self.nodes.values() if node.detail == id(node.value)]

    def copy(
        self, tensor_for: Callable[[torch.Tensor], Any], shared: Container[Any] = ()
    ) -> dict[int, Any]:
        """Return a copy of each object, by its id. None of the objects' own code runs."""
        made: dict[int, Any] = {}
        unfilled: list[ObjectState] = []

        def copy_of(value: Any) -> Any:
            if (node := self.nodes.get(id(value))) is None or value in shared:
                return value
            if id(value) not in made:
                if isinstance(value, torch.Tensor) and not node.parts:
                    new = tensor_for(value)
                elif node.kind.build:
                    new = node.kind.build(value, [*map(copy_of, node.parts)])
                else:
                    new = objects.empty_like(value, node.kind.base) if node.kind.base else value
                made[id(value)] = new
                unfilled.extend([node] if new is not value else [])
            return made[id(value)]

        for root in self.roots:
            copy_of(root)
        containers = []
        while unfilled:
            node = unfilled.pop()
            for name, x in node.fields.items():
                objects.set_field(made[id(node.value)], name, copy_of(x))
            if node.kind.base:
                containers.append((made[id(node.value)], [*map(copy_of, node.parts)]))
        for container, parts in containers:  # last, as a key's hash may need its attributes
            objects.fill(container, parts)
        return made

    def changes(self) -> Iterator[Change]:
        """Yield each object that is not as it was. Tensors do not count."""
        for then in self.nodes.values():
            may_change = (
                then.kind.is_mutable or then.kind.has_fields or isinstance(then.value, np.ndarray)
            )
            if may_change and not isinstance(then.value, torch.Tensor):
                now = _read(then.value)
                is_same = same(then.parts, now.parts) and then.fields.keys() == now.fields.keys()
                is_same = is_same and all(x is now.fields[name] for name, x in then.fields.items())
                if not (is_same and then.detail == now.detail):
                    yield then, now


def _named_parts(node: ObjectState) -> list[tuple[Any, int | None, Any]]:
    """Return each part with its holder and key. A closure's variable goes by its name alone."""
    value, parts = node.value, node.parts
    if isinstance(value, dict):
        return [(x, id(value), parts[n - 1] if n % 2 else None) for n, x in enumerate(parts)]
    names = value.__code__.co_freevars if type(value) is FunctionType else ()
    first = len(parts) - len(names)
    return [
        (x, id(value), None) if n < first else (x, None, names[n - first])
        for n, x in enumerate(parts)
    ]


def same(old: Sequence[Any], new: Sequence[Any]) -> bool:
    return len(old) == len(new) and all(map(is_, old, new))


def atom(x: Any) -> Any:
    """A float goes by its text, so that NaN equals itself and -0.0 differs from 0.0."""
    return type(x), repr(x) if isinstance(x, float | complex | np.generic) else x
