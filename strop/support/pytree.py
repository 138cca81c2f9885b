"""Nested values: lists, tuples, dicts and objects that hold one another, with arrays at the leaves.

`flatten` takes such a value apart into its leaves and a spec, which says all the rest. A spec
compares and hashes, so it tells whether two calls can share a program.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from strop.errors import UnsupportedError

from . import limits

CONTAINER = (list, tuple, dict)
TOO_DEEP = f"contains itself, or is nested deeper than strop's limit of {limits.NESTING}"
DEEPEST = limits.NESTING + 4  # callers put a call's values in lists of their own


class Leaf(NamedTuple):
    """One of the leaves, by its position. If it is no tensor, it is a Python number."""

    position: Any
    is_tensor: bool = True


class Constant(NamedTuple):
    """A value that the spec holds itself. A float is text: NaN equals itself, and -0.0 not 0.0."""

    kind: type
    content: Any

    @staticmethod
    def of(value: Any) -> "Constant":
        return Constant(type(value), value.hex() if type(value) is float else value)

    @property
    def value(self) -> Any:
        return float.fromhex(self.content) if self.kind is float else self.content


class Branch(NamedTuple):
    """A container. `kind` makes one of its items, which are pairs if it has keys."""

    kind: Any
    keys: tuple[Any, ...] | None
    children: Any

    def make(self, items: list[Any]) -> Any:
        if self.keys is None:
            return getattr(self.kind, "_make", self.kind)(items)
        return self.kind(zip(self.keys, items, strict=True))


Spec: TypeAlias = Leaf | Constant | Branch
# Says what one value is: `TENSOR`, `NUMBER`, a constant, or a branch with its items as children.
Rule: TypeAlias = Callable[[Any], Spec]
Filler: TypeAlias = Callable[[Sequence[Any]], Any]
TENSOR, NUMBER = Leaf(None), Leaf(None, False)


def builtin(value: Any) -> Spec:
    """The rule for Python's own containers and plain values. All else is taken for a tensor."""
    if isinstance(value, list | tuple):
        return Branch(type(value), None, value)
    if value is None or type(value) in (bool, int, float, str):
        return Constant.of(value)
    return Branch(dict, tuple(value), value.values()) if isinstance(value, Mapping) else TENSOR


def flatten(
    value: Any,
    leaves: list[Any],
    rule: Rule = builtin,
    room: int = limits.NESTING,
    within: tuple[int, ...] = (),
) -> Spec:
    """Add the value's leaves to the list, and return its spec.

    A container that holds itself, or is in `room` others, is a leaf for the caller to refuse.
    """
    if type(part := rule(value)) is Branch:
        if len(within) < room and id(value) not in within:
            within = (*within, id(value))
            children = [flatten(item, leaves, rule, room, within) for item in part.children]
            return Branch(part.kind, part.keys, tuple(children))
    elif part is not TENSOR and part is not NUMBER:
        return part
    leaves.append(value)
    return Leaf(len(leaves) - 1, part is not NUMBER)


def leaves(value: Any) -> list[Any]:
    """Return all that is in Python's own containers, plain values included."""
    found = list[Any]()
    flatten(value, found, lambda x: part if type(part := builtin(x)) is Branch else TENSOR)
    return found


def substitute(spec: Spec, value_of: Callable[[Leaf], Any]) -> Any:
    """Return the value that the spec describes."""
    if isinstance(spec, Branch):
        return spec.make([substitute(child, value_of) for child in spec.children])
    return value_of(spec) if isinstance(spec, Leaf) else spec.value


def unflatten(spec: Spec, leaves: Sequence[Any]) -> Any:
    """Undo `flatten`."""
    return substitute(spec, lambda leaf: leaves[leaf.position])


def template(spec: Spec) -> Any:
    """Return the value with each `Leaf` standing for itself."""
    return substitute(spec, lambda leaf: leaf)


def _from_arrays(leaf: Leaf) -> Filler:
    if leaf.is_tensor:
        return itemgetter(leaf.position)
    return lambda arrays: np.asarray(arrays[leaf.position]).item()


def filler(spec: Spec, picker: Callable[[Leaf], Filler] = _from_arrays) -> Filler:
    """Return a quick function from a program's arrays to the value."""
    if isinstance(spec, Leaf):
        return picker(spec)
    if isinstance(spec, Constant):
        value = spec.value
        return lambda _: value
    make, fillers = spec.make, [filler(child, picker) for child in spec.children]
    return lambda arrays: make([fill(arrays) for fill in fillers])


def children(spec: Spec) -> list[tuple[Any, Spec]]:
    """Return the key or the index of each child, with its spec."""
    if not isinstance(spec, Branch):
        return []
    return list(zip(spec.keys or range(len(spec.children)), spec.children, strict=True))


def walk(spec: Spec, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Spec]]:
    """Yield the spec and all that is in it, each with the keys that lead there."""
    yield path, spec
    for key, child in children(spec):
        yield from walk(child, (*path, key))


def paths(spec: Spec) -> dict[Leaf, tuple[Any, ...]]:
    return {part: path for path, part in walk(spec) if isinstance(part, Leaf)}


def names(specs: Mapping[str, Spec]) -> dict[int, str]:
    """Name the leaves of several values by their paths, as in "past.0.key"."""
    return {
        leaf.position: ".".join(map(str, (name, *path)))
        for name, spec in specs.items()
        for leaf, path in paths(spec).items()
    }


def unnumbered(spec: Spec) -> Spec:
    """Return a spec that is the same wherever the value stands among others."""
    if isinstance(spec, Branch):
        return spec._replace(children=tuple(map(unnumbered, spec.children)))
    return spec._replace(position=None) if isinstance(spec, Leaf) else spec


def spelled(spec: Spec, leaf: Callable[[Leaf], str]) -> str:
    if not isinstance(spec, Branch):
        return leaf(spec) if isinstance(spec, Leaf) else repr(spec.value)
    items = {key: spelled(child, leaf) for key, child in children(spec)}
    if isinstance(spec.kind, type) and issubclass(spec.kind, dict):
        return "{" + ", ".join(f"{key!r}: {item}" for key, item in items.items()) + "}"
    return ("[{}]" if spec.kind is list else "({})").format(", ".join(items.values()))


def items_of(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def mapped(value: Any, kind: Any, function: Callable[[Any], Any], depth: int = 0) -> Any:
    """Return a copy with the function applied to each `kind`."""
    if isinstance(value, kind):
        return function(value)
    if not isinstance(value, CONTAINER):
        return value
    if depth > DEEPEST:
        raise _too_deep(value)
    if isinstance(value, dict):
        return {key: mapped(item, kind, function, depth + 1) for key, item in value.items()}
    return like(value, [mapped(item, kind, function, depth + 1) for item in value])


def found(value: Any, kind: Any, depth: int = 0) -> list[Any]:
    """Return each `kind` in the value."""
    if isinstance(value, kind):
        return [value]
    if not isinstance(value, CONTAINER):
        return []
    if depth > DEEPEST:
        raise _too_deep(value)
    every = []
    for item in items_of(value):
        if isinstance(item, kind):
            every.append(item)
        elif isinstance(item, CONTAINER):
            every += found(item, kind, depth + 1)
    return every


def like(sequence: list[Any] | tuple[Any, ...], items: list[Any]) -> Any:
    """Return the items in a list, a tuple or a named tuple."""
    return maker(sequence)(items)


def maker(sequence: list[Any] | tuple[Any, ...]) -> Callable[[list[Any]], Any]:
    return getattr(sequence, "_make", list if isinstance(sequence, list) else tuple)


def _too_deep(container: Any) -> UnsupportedError:
    return UnsupportedError(f"a {type(container).__name__} {TOO_DEEP}")
