"""What every frontend offers."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from strop.errors import Refusal
from strop.mhlo_builder import DType, Tensor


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
