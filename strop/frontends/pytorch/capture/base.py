"""What every kind of PyTorch model offers, once it is opened."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from strop.errors import UnsupportedError
from strop.frontends.source import Parameter

from ..ir.graph import Attribute, Block, Graph
from ..ir.shape_guards import ShapeGuards


@dataclass(frozen=True)
class FlatInput:
    """One of a graph's flat inputs."""

    position: int
    example: Any  # a tensor with its type and rank, or 0 for an integer, or the constant it must be
    strides: bool | tuple[int, ...] = False  # those that it must have; True for contiguous


@dataclass(frozen=True)
class GraphSignature:
    """The calls that a traced graph is valid for, as data that an exporter can write down."""

    graph: Graph
    arguments: Mapping[str, Any]  # nested flat inputs and constants
    guards: ShapeGuards
    state: Mapping[Attribute, Any] = field(default_factory=dict)  # as the arguments
    conditions: Sequence[str] = ()  # Python's expressions, with an argument as L['name']


class Capture(ABC):
    """A model that gives a graph for each call."""

    framework = "torch"
    traces_python = False  # so that it can give graphs for the model's other methods too
    original: Any  # what the user would call, and where attributes are forwarded to
    parameters: Sequence[Parameter]

    @abstractmethod
    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], refuted: Collection[Graph] = ()
    ) -> tuple[Graph, Sequence[Any]]:
        """Return a graph for the call and the model as it is now, and a value for each parameter.

        `refuted` has the graphs that speculate, and that have failed for this call.
        """

    @abstractmethod
    def guard(self) -> Callable[[], bool]:
        """Return a quick check that the model is as it was last found. It may fail for nothing."""

    @abstractmethod
    def present(self) -> list[Graph]:
        """Return the graphs that are for the model as it is now."""

    def kept(self) -> list[Graph]:
        """Return all the graphs that it may still give."""
        return self.present()

    def like(self, model: Any, trainable: bool) -> "Capture":
        """Return a new capture of the original, or of a copy of that."""
        raise UnsupportedError("a graph from torch.compile cannot be copied")

    def signatures(self) -> tuple[Sequence[inspect.Parameter], list[GraphSignature]]:
        """Return the parameters of a traced model, and a signature for each present graph."""
        raise UnsupportedError("a graph from torch.compile cannot be saved")


def refusal(reason: str) -> Graph:
    """Return a graph that cannot be compiled, so that the original makes its calls."""

    def accept(values: Sequence[Any]) -> NoReturn:
        raise UnsupportedError(reason)

    return Graph(Block((), (), ()), {}, [], accept, is_whole_model=True)
