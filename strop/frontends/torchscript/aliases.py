"""TorchScript's tensors can change and share memory. Converters see only pure values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor


@dataclass
class Storage:
    owner: str | None = None  # who else would see a write: "an input", "a weight"
    writes: int = 0


class Reference:
    """A TorchScript tensor. It is out of date once its storage was written through another."""

    def __init__(self, value: Tensor, storage: Storage) -> None:
        self._value, self.storage, self._writes = value, storage, storage.writes

    def read(self) -> Tensor:
        if self._writes != self.storage.writes:
            raise UnsupportedError("it reads a tensor that was changed through another view of it")
        return self._value

    def write(self, value: Tensor) -> None:
        if value is self.read():
            return
        if self.storage.owner:
            raise UnsupportedError(f"it changes {self.storage.owner} in place")
        self.storage.writes += 1
        self._value, self._writes = value, self.storage.writes


def mapped(value: Any, kind: Any, function: Callable[[Any], Any]) -> Any:
    """Return a copy of nested lists, tuples and dicts, with the function applied to each `kind`."""
    if isinstance(value, kind):
        return function(value)
    if isinstance(value, dict):
        return {key: mapped(item, kind, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [mapped(item, kind, function) for item in value]
        return getattr(value, "_make", list if isinstance(value, list) else tuple)(items)
    return value


def references(value: Any) -> Iterator[Reference]:
    found: list[Reference] = []
    mapped(value, Reference, found.append)
    return iter(found)


def containers(value: Any) -> Iterator[Any]:
    """Yield the lists, tuples and dicts in a value, itself included."""
    if isinstance(value, dict | list | tuple):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def is_view(value: Tensor, of: Tensor) -> bool:
    """Return whether the value only rearranges the elements of another."""
    return _origin(value) is _origin(of)


def _origin(x: Tensor) -> Tensor:
    while x.op in ("reshape", "transpose", "slice", "broadcast"):
        x = x.operands[0]
    return x
