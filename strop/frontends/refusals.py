"""Keep the refusals of a walk over a graph, and locate its errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from strop.converters.registry import Node
from strop.errors import InputError, Refusal, StropError, UnsupportedError
from strop.mhlo_builder import ShapeError
from strop.mhlo_builder.builder import current


class _Unknown:
    """The result of a node that was not converted."""


UNKNOWN: Any = _Unknown()
NO_CONVERTER = "no converter is registered"


def is_unknown(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return value is UNKNOWN or (isinstance(value, list | tuple) and any(map(is_unknown, value)))


class Conversion:
    """One walk over a graph. It goes on past a refusal, so that all are reported at once."""

    def __init__(self) -> None:
        self._refused: dict[tuple[str, str], list[str]] = {}

    @property
    def refusals(self) -> list[Refusal]:
        return [
            Refusal(schema, reason, tuple(places))
            for (schema, reason), places in self._refused.items()
        ]

    def refuse(self, node: Node, reason: str) -> Any:
        self._refused.setdefault((node.schema, reason), []).append(node.place)
        return UNKNOWN

    def attempt(self, node: Node, convert: Callable[[], Any]) -> Any:
        """Return the node's result, or UNKNOWN if it is refused."""
        try:
            with converting(node):
                return convert()
        except UnsupportedError as error:
            return self.refuse(node, str(error))

    @property
    def message(self) -> str:
        count = len({schema for schema, _ in self._refused})
        heading = f"{count} operator{'s' * (count > 1)} cannot be compiled:"
        return "\n".join([heading, *(f"  {refusal}" for refusal in self.refusals)])

    def finish(self) -> None:
        if self._refused:
            raise UnsupportedError(self.message, self.refusals)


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
