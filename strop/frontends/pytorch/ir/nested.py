"""Look into, and copy, lists, tuples and dicts that hold one another."""

from collections.abc import Callable, Iterable
from typing import Any

from strop.errors import UnsupportedError
from strop.support import limits

CONTAINER = (list, tuple, dict)
TOO_DEEP = f"contains itself, or is nested deeper than strop's limit of {limits.NESTING}"
_DEEPEST = limits.NESTING + 4  # callers put a call's values in lists of their own


def items_of(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def mapped(value: Any, kind: Any, function: Callable[[Any], Any], depth: int = 0) -> Any:
    """Return a copy with the function applied to each `kind`."""
    if isinstance(value, kind):
        return function(value)
    if not isinstance(value, CONTAINER):
        return value
    if depth > _DEEPEST:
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
    if depth > _DEEPEST:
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
