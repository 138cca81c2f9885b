"""What the models share that come with a graph: TorchScript, and exported programs."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from strop.errors import Refusal
from strop.guards.attribute_guard import AttributeGuard, has_hooks
from strop.support.locks import fork_waits, new_lock

from ..interpret.interpreter import count_operators
from ..ir.graph import Graph
from ..ir.state import Constants
from .base import Capture, refusal

_MOST_KEPT = 8


class StaticCapture(Capture):
    """The graph is read again when an attribute that it has taken for a constant changes."""

    def __init__(self, original: Any, own_hooks: tuple[int, int] = (0, 0)) -> None:
        """`own_hooks` has how many hooks before and after `forward` are not the user's."""
        self.original, self._own_hooks, self._lock = original, own_hooks, new_lock()
        self._readings: list[tuple[AttributeGuard, Graph]] = []  # the latest first
        self._autocast = refusal("It runs under autocast")
        self._hooked = refusal("It has hooks, which are no part of its graph")

    @abstractmethod
    def read(self, constants: Constants) -> Graph: ...

    @abstractmethod
    def values(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Any]:
        """Return a value for each of the graph's parameters."""

    @property
    def graph(self) -> Graph:
        for guard, graph in self._readings[:1]:
            if guard.holds():
                return graph
        with fork_waits(), self._lock:
            kept = [reading for reading in self._readings if reading[0].has_same_submodules()]
            if (found := next((reading for reading in kept if reading[0].holds()), None)) is None:
                guard = AttributeGuard(self.original)
                found = guard, self.read(Constants(guard))
            others = [reading for reading in kept if reading is not found]
            others = [each for each in others if not any(w.has_moved for w in each[0].weights)]
            self._readings = [found, *others][:_MOST_KEPT]
            return found[1]

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], refuted: Collection[Graph] = ()
    ) -> tuple[Graph, Sequence[Any]]:
        if torch._C._is_any_autocast_enabled():
            return self._autocast, []
        if has_hooks(self.original, self._own_hooks):
            return self._hooked, []
        return self.graph, self.values(arguments, keywords)

    def guard(self) -> Callable[[], bool]:
        is_same, original, own = self._readings[0][0].is_same, self.original, self._own_hooks
        return lambda: is_same() and not has_hooks(original, own)

    def present(self) -> list[Graph]:
        return [self._hooked if has_hooks(self.original, self._own_hooks) else self.graph]

    def kept(self) -> list[Graph]:
        return [self._autocast, self._hooked, *(graph for _, graph in self._readings)]

    def count_operators(self) -> tuple[Counter[str], list[Refusal]]:
        return count_operators(self.graph.body)


def loaded(module: Any, trainable: bool) -> Any:
    """Return a module from a file, with its parameters frozen unless it is to be trained."""
    for parameter in () if trainable else module.parameters():
        parameter.requires_grad_(False)
    return module
