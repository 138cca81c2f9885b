"""Keep the refusals of a walk over a graph, and locate its errors."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from strop.converters.registry import Node
from strop.errors import InputError, Refusal, StropError, UnsupportedError
from strop.mhlo_builder import ShapeError
from strop.mhlo_builder.core.builder import current


class _Unconverted:
    """The result of a node that was not converted."""


UNKNOWN: Any = _Unconverted()
NO_CONVERTER = "no converter is registered"


def is_unknown(values: Iterable[Any]) -> bool:
    """No container holds an unknown value, as what would put it there is skipped."""
    return any(value is UNKNOWN for value in values)


class Refusals:
    """A walk goes on past a refusal, so that all are reported at once."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Node, str]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, key: Hashable, node: Node, reason: str) -> None:
        """A loop's body is converted more than once, and only the first for a key counts."""
        self._entries.setdefault(key, (node, reason))

    def retract(self, count: int) -> Callable[[], None]:
        """Forget all but the first ones. Return a function that brings them back."""
        later = [self._entries.popitem() for _ in range(len(self) - count)]
        return lambda: self._entries.update(reversed(later))

    def reasons(self) -> dict[Any, str]:
        return {key: reason for key, (_, reason) in self._entries.items()}

    def listed(self) -> list[Refusal]:
        places = defaultdict(list)
        for node, reason in self._entries.values():
            places[node.schema, reason].append(node.place)
        return [Refusal(*kind, tuple(each)) for kind, each in places.items()]

    def raise_any(self) -> None:
        if self._entries:
            raise UnsupportedError(str(self), self.listed())

    def __str__(self) -> str:
        count = len({node.schema for node, _ in self._entries.values()})
        heading = f"{count} operator{'s' * (count > 1)} cannot be compiled:"
        return "\n".join([heading, *(f"  {refusal}" for refusal in self.listed())])


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def converting(node: Node) -> Iterator[None]:
    """Locate what the block builds and raises at the node, and roll it back on an error."""
    try:
        with current().attempt(node.place):
            yield
    except (ShapeError, ZeroDivisionError) as error:
        raise InputError(f"{error}, at {node.place}") from None
    except StropError:
        raise
    except Exception as error:
        error.add_note(f"while converting {node.schema}, at {node.place}")
        raise
