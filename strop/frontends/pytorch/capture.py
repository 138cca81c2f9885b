"""What every kind of PyTorch model offers, once it is opened."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from strop.errors import Refusal

from ..source import Parameter
from .ir import Graph


class Capture(Protocol):
    """A model that gives a graph for each call."""

    framework: str
    original: Any  # what the user would call, and where attributes are forwarded to
    parameters: Sequence[Parameter]

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Graph, Sequence[Any]]:
        """Return a graph that is valid for the call, and a value for each of its parameters."""

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        """Count the operators, as far as they are known without a call, and name the missing."""
