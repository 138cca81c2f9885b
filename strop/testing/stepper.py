"""Check a model's nodes one by one against its framework's results."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from strop.converters.registry import Node
from strop.errors import InputError, UnsupportedError

from .differences import Difference, difference

RANDOM = "its result is random or undefined"


class NodeDiffers(Exception):
    """Ends the run. Its arguments are the node and its `Difference`."""


class Stepper(ABC):
    def __init__(self) -> None:
        self.agreeing = 0
        self.skipped: list[tuple[str, str]] = []  # each node's place, and why

    @abstractmethod
    def step(self) -> None:
        """Run the model in its framework, and `check` each node in turn."""

    @abstractmethod
    def whole(self) -> tuple[Any, Any]:
        """Return the compiled model's outputs and the framework's."""

    def check(self, node: Node, given: Any, desired: Any, compute: Callable[[], Any]) -> None:
        """Take a node's inputs, the framework's results, and a function that computes ours."""
        try:
            found = difference(compute(), desired, given)
        except UnsupportedError as error:
            reason = error.refusals[0].reason if error.refusals else str(error)
            self.skipped.append((node.place, reason))
            return
        except InputError as error:
            found = Difference(float("inf"), f"it raises, and the framework does not: {error}")
        if found:
            raise NodeDiffers(node, found)
        self.agreeing += 1
