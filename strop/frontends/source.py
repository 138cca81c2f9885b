"""What every frontend offers, and the bookkeeping that they share."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from strop.converters.registry import Node
from strop.errors import InputError, Refusal, StropError, UnsupportedError
from strop.mhlo_builder import DType, ShapeError, Tensor
from strop.mhlo_builder.builder import current


@dataclass(frozen=True)
class Parameter:
    """One of a model's arguments, as far as the model declares it."""

    name: str
    dtype: DType | None = None
    shape: tuple[int | None, ...] | None = None  # None for a free axis, or an unknown rank


class Call(NamedTuple):
    arrays: Sequence[Any]  # the tensors in the arguments: C-contiguous numpy arrays, or borrowed
    owners: Sequence[int]  # for each, the position of the parameter that holds it
    structure: Hashable  # everything else about the arguments
    originals: Sequence[Any] = ()  # what the arrays were made from, where a model may change that


class Changes(Protocol):
    """What a call changes, beside giving its result."""

    def begin(self, call: Call, updates: Mapping[int, int]) -> Mapping[int, int]:
        """Given the outputs that could overwrite an input, return those that are to."""

    def commit(self, call: Call, arrays: Sequence[Any]) -> None: ...


class Built(NamedTuple):
    results: Sequence[Tensor]
    pack: Callable[[Sequence[Any]], Any]  # from the results' arrays to what a call returns
    changes: Changes | None = None


# Returns a tensor that is on a GPU as something with a `shape` and a `dtype`, and else None.
Borrow: TypeAlias = Callable[[Any], Any]


class Source(Protocol):
    framework: str
    parameters: Sequence[Parameter]

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        """Take a call's arguments apart, or raise `InputError`."""

    def build(self, inputs: Sequence[Tensor], structure: Hashable) -> Built:
        """Convert the model in the active builder."""

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        """Count the operators, and name those that have no converter."""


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
