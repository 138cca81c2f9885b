"""Find the first node whose result differs from its framework's.

Each node is compiled alone and gets the framework's values of its inputs, so that no node is blamed
for the rounding or the faults of earlier ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from strop.errors import UnsupportedError
from strop.frontends import is_onnx, is_stablehlo
from strop.jit.options import split_examples

from .differences import difference
from .stepper import RANDOM, NodeDiffers, Stepper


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
        """Whether no difference was found, in a node or in the model's outputs."""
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


def compare(source: Any, inputs: Any) -> Comparison:
    """Name the first node whose result differs from PyTorch's or ONNX's reference evaluator's.

    If none does, compare the whole model's outputs. The inputs and the model's state stay as they
    are.

    Args:
        source: An ONNX or PyTorch model, as `strop.compile` takes it.
        inputs: One call's arguments: a sequence, a mapping by name, or a single tensor.

    Returns:
        What was found. It prints as a short report, and `agrees` tells whether all is well.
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
    try:
        stepper.step()
    except NodeDiffers as stop:
        node, (largest, text) = stop.args
        return Comparison(node.schema, node.place, largest, text, stepper.agreeing, stepper.skipped)
    return Comparison(None, None, *_outputs(stepper), stepper.agreeing, stepper.skipped)


def _outputs(stepper: Stepper) -> tuple[float | None, str]:
    if any(reason == RANDOM for _, reason in stepper.skipped):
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
