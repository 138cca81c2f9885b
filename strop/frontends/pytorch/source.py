"""A graph as a source of programs: from a call's values to arrays, and back."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from strop import mhlo_builder as hlo
from strop.converters.registry import Node
from strop.errors import InputError, Refusal, UnsupportedError

from ..source import Borrow, Built, Call, Parameter
from .arrays import to_array
from .boundary import Given, Results, picked
from .interpreter import Interpreter, Refused, census
from .ir import Graph, Operation, found
from .memory import Cell

RETURN = Operation(Node("prim::Return", "the model's result", 0), "prim::Return", "", None, (), ())
_TENSOR, _NUMBER = ("tensor",), ("number",)


class GraphSource:
    """Its programs take the arguments' and the state's tensors, and their integers and floats."""

    framework = "torch"
    parameters: Sequence[Parameter]

    def __init__(self, graph: Graph, kept: Collection[str] = ()) -> None:
        self.graph, self._kept = graph, kept
        state = [Parameter(attribute.name) for attribute in graph.state]
        self.parameters = [*graph.parameters, *state, Parameter("a number")]

    @staticmethod
    def entropy() -> int:
        """So that `torch.manual_seed` makes a model repeat itself."""
        return int(torch.randint(2**62, ()))

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        call = Call([], [], None, [])
        values = [*arguments, *[attribute.get() for attribute in self.graph.state]]
        structure = tuple([self._take_apart(x, n, call, borrow) for n, x in enumerate(values)])
        return Call(call.arrays, call.owners, structure, call.originals)

    def _take_apart(self, value: Any, owner: int, call: Any, borrow: Borrow) -> Hashable:
        """Add the tensors and numbers to the call, and return the rest in a form that compares."""
        kind, array = _TENSOR, borrow(value)
        if array is None and isinstance(value, torch.Tensor):
            if not value.is_cpu:
                name = self.parameters[owner].name
                raise InputError(
                    f"the input {name!r} is on {value.device}, which is not the target"
                )
            try:
                array = to_array(value)
            except (TypeError, RuntimeError) as error:
                return (
                    "opaque",
                    torch.Tensor,
                    f"cannot take the input {self.parameters[owner].name!r}: {error}",
                )
        elif isinstance(value, float) or (type(value) is int and abs(value) < 2**63):
            kind, array, owner = _NUMBER, np.array(value), len(self.parameters) - 1
        elif array is None:
            return self._container(value, owner, call, borrow)
        call.arrays.append(array)
        call.owners.append(owner)
        call.originals.append(value)
        return kind

    def _container(self, value: Any, owner: int, call: Any, borrow: Borrow) -> Any:
        if isinstance(value, Mapping):
            return "dict", tuple(
                (key, self._take_apart(x, owner, call, borrow)) for key, x in value.items()
            )
        if isinstance(value, list | tuple):
            kind = (
                type(value)
                if hasattr(value, "_make")
                else list
                if isinstance(value, list)
                else tuple
            )
            return "sequence", kind, tuple(self._take_apart(x, owner, call, borrow) for x in value)
        if value is None or isinstance(value, bool | str | torch.device):
            return "constant", str(value) if isinstance(value, torch.device) else value
        name = self.parameters[owner].name
        return "opaque", type(value), f"the input {name!r} holds a {type(value).__name__}"

    def build(self, inputs: Sequence[hlo.Tensor], structure: Any) -> Built:
        graph, interpreter = self.graph, Interpreter(self.graph.known, self._kept)
        given = Given(inputs, interpreter.memory)
        values = [given.put_together(part) for part in structure]
        arguments, state = values[: len(graph.parameters)], values[len(graph.parameters) :]
        arguments = list(graph.accept(arguments))
        interpreter.cells = {a: Cell(value) for a, value in zip(graph.state, state, strict=True)}
        given.watch(arguments, state)
        returned = interpreter.run(graph.body, arguments)
        interpreter.finish()
        results = Results()
        try:
            template, writes = results.of(returned), given.writes(results)
            assignments = {
                attribute: results.of(cell.content)
                for (attribute, cell), old in zip(interpreter.cells.items(), state, strict=True)
                if cell.content is not old or given.has_changed(old)
            }
        except UnsupportedError as error:
            raise Refused({RETURN: str(error)}, is_inseparable=True) from None
        needs_contiguous = interpreter.memory.assumes_contiguous_inputs

        def commit(call: Call, arrays: Sequence[Any]) -> None:
            _require_as_assumed(call.originals, writes, needs_contiguous)
            for position, output in writes.items():
                call.originals[position].detach().copy_(output.pick(arrays))
            for attribute, value in assignments.items():
                attribute.set(picked(value, arrays))

        is_pure = not (writes or assignments or needs_contiguous)
        return Built(
            results.tensors,
            lambda arrays: graph.pack(picked(template, arrays)),
            None if is_pure else commit,
        )

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        return census(self.graph.body)


def overlap(a: Any, b: Any) -> bool:
    """Return whether two values are tensors that may share elements."""
    if not all(
        isinstance(x, torch.Tensor) and x.layout == torch.strided and x.numel() for x in (a, b)
    ):
        return False
    (start, end), (first, last) = _span(a), _span(b)
    return a.device == b.device and start <= last and first <= end


def _span(x: torch.Tensor) -> tuple[int, int]:
    reach = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.data_ptr(), x.data_ptr() + reach * x.element_size()


def _require_as_assumed(values: Sequence[Any], written: Collection[int], contiguous: bool) -> None:
    if any(overlap(values[n], x) for n in written for m, x in enumerate(values) if m != n):
        raise Refused({RETURN: "the model changes an input that shares memory with another"}, True)
    if contiguous and not all(x.is_contiguous() for x in found(values, torch.Tensor)):
        raise Refused(
            {RETURN: "what the model changes in place depends on an input's strides"}, True
        )
