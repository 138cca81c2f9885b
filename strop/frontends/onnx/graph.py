"""An ONNX graph as plain Python values, and the order in which its nodes are converted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

import numpy as np
import onnx

from strop.converters.registry import Node
from strop.errors import ModelError

# ONNX writes some operators' function bodies for the types of their inputs.
StandardBody: TypeAlias = Callable[[Sequence[onnx.TypeProto]], "OnnxGraph"]
# The first output that is an update, and the input that it is made of. Later ones follow in step.
_UPDATED = {
    "com.microsoft::GroupQueryAttention": (1, 3),
    "onnx::ScatterElements": (0, 0),
    "onnx::ScatterND": (0, 0),
    "onnx::TensorScatter": (0, 0),
}


@dataclass(frozen=True, eq=False)
class OnnxOperation:
    node: Node
    inputs: tuple[str, ...]  # "" for an omitted one
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    body: "OnnxGraph | StandardBody | None" = (
        None  # a OnnxGraph if the model itself defines the operator
    )
    rest: "OnnxGraph | None" = None  # what each of its subgraphs' results then goes through

    @property
    def subgraphs(self) -> list["OnnxGraph"]:
        return [value for value in self.attributes.values() if isinstance(value, OnnxGraph)]

    @property
    def inner(self) -> list["OnnxGraph"]:
        """Its subgraphs, and its body if the model has one for it."""
        return [*self.subgraphs, self.body] if isinstance(self.body, OnnxGraph) else self.subgraphs

    @property
    def captured(self) -> frozenset[str]:
        return frozenset().union(*(graph.captured for graph in self.subgraphs))

    @property
    def reads(self) -> Iterator[str]:
        yield from filter(None, self.inputs)
        if self.subgraphs:
            yield from sorted(self.captured)


@dataclass(frozen=True, eq=False)
class OnnxGraph:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    weights: dict[str, np.ndarray]
    operations: tuple[OnnxOperation, ...]
    captured: frozenset[str] = frozenset()  # what it reads from the graphs around it
    size: int = 0  # in nodes, with those of subgraphs and functions, and before it was pruned
    depth: int = 0  # of subgraphs and functions in one another


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def operator_key(node: onnx.NodeProto) -> str:
    return f"{domain_of(node.domain) or 'onnx'}::{node.op_type}"


def in_order(operations: Sequence[OnnxOperation]) -> tuple[OnnxOperation, ...]:
    """Put each operation after those that it reads from. A file's own order stays if it will do."""
    maker = {name: n for n, each in enumerate(operations) for name in each.outputs if name}
    needs = [[maker[name] for name in each.reads if name in maker] for each in operations]
    if all(other < number for number, others in enumerate(needs) for other in others):
        return tuple(operations)
    try:
        order = list(TopologicalSorter(dict(enumerate(needs))).static_order())
    except CycleError as error:
        cycle = " -> ".join(operations[number].node.place for number in error.args[1])
        raise ModelError(f"the graph has a cycle: {cycle}") from None
    return tuple(operations[number] for number in order)


def constant_of(operation: OnnxOperation) -> np.ndarray | None:
    """Return the tensor of numbers that a `Constant` holds."""
    if operation.node.schema != "onnx::Constant" or len(operation.attributes) != 1:
        return None
    value = operation.attributes.get("value")
    return value if isinstance(value, np.ndarray) and not value.dtype.hasobject else None


def with_rest(graph: OnnxGraph, position: int) -> OnnxOperation:
    """Return a branch that has all the graph's later operations in each of its arms."""
    branch = graph.operations[position]
    rest = OnnxGraph(branch.outputs, graph.outputs, {}, graph.operations[position + 1 :])
    node = replace(branch.node, outputs=len(graph.outputs))
    return replace(branch, node=node, outputs=graph.outputs, rest=rest)


def updates(graph: OnnxGraph) -> list[tuple[str, str]]:
    """Return each output that changes only a part of an input, with that input."""
    pairs = (
        pair
        for each in graph.operations
        if (first := _UPDATED.get(each.node.schema))
        for pair in zip(each.outputs[first[0] :], each.inputs[first[1] :], strict=False)
    )
    return [(y, x) for y, x in pairs if y in graph.outputs and x in graph.inputs]


def pruned(graph: OnnxGraph) -> OnnxGraph:
    """Drop the operations and weights that no output needs."""
    needed, kept = set(graph.outputs), []
    for operation in reversed(graph.operations):
        if not needed.isdisjoint(operation.outputs):
            kept.append(operation)
            needed.update(operation.reads)
    return replace(
        graph,
        weights={name: array for name, array in graph.weights.items() if name in needed},
        operations=tuple(reversed(kept)),
        captured=frozenset(
            needed.difference(graph.inputs, graph.weights, *(each.outputs for each in kept))
        ),
    )
