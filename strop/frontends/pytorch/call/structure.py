"""All of a call's values but the arrays, in a form that compares quickly."""

from collections.abc import Callable, Hashable
from enum import Enum
from typing import Any, NamedTuple, TypeAlias


class Leaf(Enum):
    """Stands for the next of the call's arrays."""

    TENSOR = "tensor"
    NUMBER = "number"


class Constant(NamedTuple):
    value: Any


class Items(NamedTuple):
    kind: Any  # list, tuple or a named tuple's class
    parts: tuple["Part", ...]


class Entries(NamedTuple):
    """A dict."""

    pairs: tuple[tuple[Hashable, "Part"], ...]


class Unusable(NamedTuple):
    """A value that no program can take."""

    kind: type
    reason: str


Part: TypeAlias = Leaf | Constant | Items | Entries | Unusable


def filled(part: Part, value_of: Callable[[Leaf | Unusable], Any]) -> Any:
    """Return the value that the part describes."""
    match part:
        case Constant(value):
            return value
        case Items(kind, parts):
            return getattr(kind, "_make", kind)([filled(each, value_of) for each in parts])
        case Entries(pairs):
            return {key: filled(each, value_of) for key, each in pairs}
    return value_of(part)
