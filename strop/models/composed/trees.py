"""Take nested arguments and results apart into their tensors and the rest."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def take_apart(value: Any, name: str, leaves: list[tuple[str, Any]]) -> Any:
    """Move what is not a container or a plain value to `leaves`, named by its path from `name`."""
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        kind = dict if isinstance(value, Mapping) else type(value)
        return kind, tuple((k, take_apart(item, f"{name}.{k}", leaves)) for k, item in items)
    if value is None or type(value) in (bool, int, float, str):
        return type(value), value.hex() if type(value) is float else value  # -0.0 is not 0.0
    leaves.append((name, value))
    return None


def put_together(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, content = structure
    if not isinstance(content, tuple):
        return float.fromhex(content) if kind is float else content
    items = {key: put_together(item, leaves) for key, item in content}
    make: Callable[..., Any] = getattr(kind, "_make", kind)  # a named tuple's takes an iterable
    return items if kind is dict else make(items.values())
