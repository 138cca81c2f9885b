"""A graph as a source of programs: from a call's values to arrays, and back."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.autograd.graph import increment_version

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import PLAIN
from strop.converters.registry import Node
from strop.errors import InputError, Refusal, UnsupportedError
from strop.locks import cached_property
from strop.tensors import sharing, to_array, torch_entropy

from ..source import Borrow, Built, Call, Parameter
from .aliases import Aliases
from .boundary import Given, Output, Results, picker
from .interpreter import Interpreter, Refused, census
from .ir import Attribute, Graph, Operation, found
from .memory import Cell, Reference

RETURN = Operation(Node("prim::Return", "the model's result", 0), "prim::Return", "", None, (), ())
_TENSOR, _NUMBER = ("tensor",), ("number",)


class Misplaced(UnsupportedError):
    """A program would be wrong for the way that a call's tensors lie in memory."""


class GraphSource:
    """Its programs take the arguments' and the state's tensors, and their integers and floats."""

    framework = "torch"
    parameters: Sequence[Parameter]
    entropy = staticmethod(torch_entropy)

    def __init__(self, graph: Graph, kept: Collection[str] = ()) -> None:
        self.graph, self._kept = graph, kept
        state = [Parameter(attribute.name) for attribute in graph.state]
        self.parameters = [*graph.parameters, *state, Parameter(PLAIN)]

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
            self._require_apart(
                {a: cell.content for a, cell in interpreter.cells.items()}, arguments
            )
            template, writes = results.of(returned), given.writes(results)
            assignments = {
                attribute: results.of(cell.content)
                for (attribute, cell), old in zip(interpreter.cells.items(), state, strict=True)
                if cell.content is not old or given.has_changed(old)
            }
        except UnsupportedError as error:
            raise Refused({RETURN: str(error)}, is_inseparable=True) from None
        needs_contiguous = interpreter.memory.assumes_contiguous_inputs
        is_pure = not (writes or assignments or needs_contiguous)
        return Built(
            results.tensors,
            Packing(graph, template),
            None if is_pure else Effects(writes, assignments, needs_contiguous),
        )

    def _require_apart(self, state: Mapping[Attribute, Any], arguments: Sequence[Any]) -> None:
        """An attribute is assigned a copy, which a later call's write would show."""
        if not state:
            return
        aliases, known = Aliases(self.graph.body), self.graph.known
        written = {
            known[n]
            for n in self.graph.body.reads
            if isinstance(known[n], Attribute) and aliases.group(n) in aliases.writers
        }
        holders = Counter(
            id(x.storage.group) for x in found([*state.values(), *arguments], Reference)
        )
        for attribute in written:
            if any(holders[id(x.storage.group)] > 1 for x in found(state[attribute], Reference)):
                raise UnsupportedError(
                    f"the model changes {attribute.name!r} in place, and lets it share memory"
                )

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        return census(self.graph.body)


@dataclass(frozen=True)
class Packing:
    """Makes what a call returns of the program's results."""

    graph: Graph
    template: Sequence[Any]  # for each of the body's outputs

    def __call__(self, arrays: Sequence[Any]) -> Any:
        return self.graph.pack(self._pick(arrays))

    @cached_property
    def _pick(self) -> Callable[[Sequence[Any]], Any]:
        return picker(self.template)


@dataclass(frozen=True)
class Effects:
    """What a call changes: tensors, by their position among the inputs, and attributes."""

    writes: Mapping[int, Output]
    assignments: Mapping[Attribute, Any]
    needs_contiguous: bool

    def begin(self, call: Call, updates: Mapping[int, int]) -> dict[int, int]:
        values = call.originals
        if self.writes and not sharing(values).isdisjoint(self.writes):
            raise Misplaced("the model changes an input that shares memory with another")
        if self.needs_contiguous and not all(
            x.is_contiguous() for x in found(values, torch.Tensor)
        ):
            raise Misplaced("what the model changes in place depends on an input's strides")
        in_place = {
            output.position: n
            for n, output in self.writes.items()
            if updates.get(output.position) == n
            and values[n].data_ptr() == call.arrays[n].ctypes.data
        }
        increment_version([values[n] for n in in_place.values()])
        return in_place

    def commit(self, call: Call, arrays: Sequence[Any]) -> None:
        for position, output in self.writes.items():
            if arrays[output.position] is not call.arrays[position]:
                target, new = call.originals[position], output.pick(arrays)
                is_followed = new.requires_grad and not (target.is_leaf and target.requires_grad)
                target.copy_(new) if is_followed else target.detach().copy_(new.detach())
        for attribute, value in self.assignments.items():
            attribute.set(picker(value)(arrays))
