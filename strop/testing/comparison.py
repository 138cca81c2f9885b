"""Find the first node whose result differs from its framework's.

Each node is compiled alone and gets the framework's values of its inputs, so that no node is blamed
for the rounding or the faults of earlier ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from strop.converters.registry import Node
from strop.errors import InputError, UnsupportedError
from strop.frontends import is_onnx, is_stablehlo
from strop.jit.examples import split_examples

from .differences import Difference, difference


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. `schema` and `place` are None if no node differs."""

    schema: str | None
    place: str | None
    difference: float | None  # the largest in a wrong element, of that node or else of the model
    description: str
    checked: int  # nodes that agree
    skipped: Sequence[tuple[str, str]]  # the place of each node that was not checked, and why

    @property
    def agrees(self) -> bool:
        return self.difference is None

    def __repr__(self) -> str:
        if self.schema is None:
            lines = [f"No node differs: {self.checked} agree.", self.description]
        else:
            lines = [f"{self.place} differs, after {self.checked} nodes that agree."]
            lines += [f"  {self.schema}", f"  {self.description}"]
        if self.skipped:
            place, reason = self.skipped[0]
            lines.append(f"Not checked: {len(self.skipped)}, first {place}, as {reason}")
        return "\n".join(lines)


# From a node, its inputs, the framework's results and a function that computes ours.
Check: TypeAlias = Callable[[Node, Any, Any, Callable[[], Any]], None]
RANDOM = "its result is random or undefined"


class Stepper(Protocol):
    def step(self, check: Check) -> None:
        """Run the model in its framework, and check each node in turn."""

    def whole(self) -> tuple[Any, Any]:
        """Return the compiled model's outputs and the framework's."""


class _Found(Exception):
    """Ends the run at a node, with its difference."""


def compare(source: Any, inputs: Any) -> Comparison:
    """Name the first node whose result differs from PyTorch's or ONNX's reference evaluator's.

    If none does, compare the whole model's outputs. The inputs and the model's state stay as they
    are.
    """
    if is_stablehlo(source):
        raise UnsupportedError("a StableHLO module has no framework to compare with")
    stepper: Stepper
    if is_onnx(source):
        from .onnx_steps import OnnxStepper

        stepper = OnnxStepper(source, *split_examples(inputs))
    else:
        from .torch_steps import TorchStepper

        stepper = TorchStepper(source, *split_examples(inputs))
    agreeing, skipped = list[Node](), list[tuple[str, str]]()

    def check(node: Node, given: Any, desired: Any, compute: Callable[[], Any]) -> None:
        try:
            found = difference(compute(), desired, given)
        except UnsupportedError as error:
            skipped.append((node.place, error.refusals[0].reason if error.refusals else str(error)))
            return
        except InputError as error:
            found = Difference(0, float("inf"), f"it raises, and the framework does not: {error}")
        if found:
            raise _Found(node, found)
        agreeing.append(node)

    try:
        stepper.step(check)
    except _Found as stop:
        node, found = stop.args
        return Comparison(
            node.schema, node.place, found.largest, found.description, len(agreeing), skipped
        )
    return Comparison(None, None, *_outputs(stepper, skipped), len(agreeing), skipped)


def _outputs(stepper: Stepper, skipped: Sequence[tuple[str, str]]) -> tuple[float | None, str]:
    if any(reason == RANDOM for _, reason in skipped):
        return None, "The model's outputs may be random, and were not compared."
    try:
        found = difference(*stepper.whole(), ())
    except UnsupportedError:
        return None, "The model does not compile, so its outputs were not compared."
    if found is None:
        return None, "The model's outputs agree too."
    return found.largest, (
        f"The model's outputs differ, by rounding that adds up or by a fault in how strop joins "
        f"nodes: {found.description}"
    )
