"""What every kind of PyTorch model offers, once it is opened."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn, Protocol

from strop.errors import Refusal, UnsupportedError
from strop.frontends.source import Parameter

from ..ir.graph import Block, Graph


class Capture(Protocol):
    """A model that gives a graph for each call."""

    framework: str
    original: Any  # what the user would call, and where attributes are forwarded to
    parameters: Sequence[Parameter]

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], refuted: Collection[Graph] = ()
    ) -> tuple[Graph, Sequence[Any]]:
        """Return a graph for the call and the model as it is now, and a value for each parameter.

        `refuted` has the graphs that speculate, and that have failed for this call.
        """

    def guard(self) -> Callable[[], bool]:
        """Return a quick check that the model is as it was last found. It may fail for nothing."""

    def present(self) -> list[Graph]:
        """Return the graphs that are for the model as it is now."""

    def kept(self) -> list[Graph]:
        """Return all the graphs that it may still give."""

    def like(self, model: Any, is_live: bool) -> "Capture":
        """Return a new capture of the original, or of a copy of that."""

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        """Count the operators, as far as they are known without a call, and name the missing."""


def refusal(reason: str) -> Graph:
    """Return a graph that cannot be compiled, for which the original stands in."""

    def accept(values: Sequence[Any]) -> NoReturn:
        raise UnsupportedError(reason)

    return Graph(Block((), (), ()), {}, [], accept, is_whole_model=True)
