"""Convert a graph's nodes in turn, with the subgraphs and function bodies inside them."""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from strop.converters import registry, tensor_lists
from strop.converters.onnx.conventions import NO_STRINGS, TAKE_RUNS, Value
from strop.converters.registry import Converter, Incomplete, Node
from strop.errors import ModelError, Refusal, UnsupportedError
from strop.mhlo_builder import Dim, Tensor, fixed
from strop.mhlo_builder.ops.control.branches import Mismatch
from strop.support import limits

from ..refusals import NO_CONVERTER, UNKNOWN, Refusals, converting, is_unknown
from .constants import stored_tensor
from .graph import OnnxGraph, OnnxOperation, StandardBody, constant_of, with_rest
from .protos import tensor_type
from .unrounded import Unrounded
from .validity import check_types

Scope = Mapping[str, Any]
_DIVERGES = object()  # the result of an `If` whose branches give values of different ranks


class OnnxWalk:
    """Where a method takes `within`, that is the end of a place: the calls that led there."""

    def __init__(self) -> None:
        self.refusals, self._unrounded = Refusals(), Unrounded()
        self._constants: dict[int, tuple[np.ndarray, Tensor]] = {}
        self._without_runs: dict[int, list[Any]] = {}  # sequences, by their ids
        self._count = 0

    def model(self, graph: OnnxGraph, inputs: Sequence[Any]) -> list[Value]:
        """Return the model's outputs, or raise all the refusals."""
        values = self.graph(graph, inputs, {}, "")
        end = Node("onnx::Graph", "the graph's outputs", len(values))
        values = self._attempt(end, lambda: [*map(self._one_by_one, values)])
        self.refusals.raise_any()
        return values

    def graph(
        self, graph: OnnxGraph, inputs: Sequence[Any], outer: Scope, within: str
    ) -> list[Any]:
        """Return the outputs of a graph, which sees the values of those around it."""
        values = {**graph.weights, **dict(zip(graph.inputs, inputs, strict=True))}
        scope = ChainMap(values, outer)  # type: ignore[arg-type]
        for position, operation in enumerate(graph.operations):
            results = self._operation(operation, scope, within)
            if results is _DIVERGES:
                results = self._operation(with_rest(graph, position), scope, within)
                return [UNKNOWN] * len(graph.outputs) if results is UNKNOWN else results
            if results is UNKNOWN:
                results = [UNKNOWN] * len(operation.outputs)
            values.update(zip(operation.outputs, results, strict=False))
        return [self._value(scope, name) for name in graph.outputs]

    def _operation(self, operation: OnnxOperation, scope: Scope, within: str) -> Any:
        self._count += 1
        self._require_room()
        node = _located(operation, within)
        if _is_missing(operation):
            results = self._refuse(node, _why_missing(node))
        else:
            results = self._attempt(node, partial(self._apply, operation, scope, within))
        if results is UNKNOWN:  # the conversion may have stopped short of what is inside
            self._require_room()  # a converter may have given another reason for that
            self.refuse_missing(nested(operation, within))
        return results

    def _require_room(self) -> None:
        limits.require(self._count, limits.NODES, "a graph that unrolls to {} nodes or more")

    def _attempt(self, node: Node, convert: Callable[[], Any]) -> Any:
        """Return the node's results, or UNKNOWN if it is refused."""
        try:
            with converting(node):
                return convert()
        except Incomplete:
            return UNKNOWN
        except UnsupportedError as error:
            return self._refuse(node, str(error))

    def _refuse(self, node: Node, reason: str) -> Any:
        self.refusals.add((node, reason), node, reason)
        return UNKNOWN

    def refuse_missing(self, operations: Iterator[tuple[OnnxOperation, Node]]) -> None:
        """Refuse the nodes that have neither a converter nor a body."""
        for operation, node in operations:
            if _is_missing(operation):
                self._refuse(node, _why_missing(node))

    def _apply(self, operation: OnnxOperation, scope: Scope, within: str) -> Any:
        node, converter = _located(operation, within), _converter(operation)
        if converter and converter.built_in and (stored := constant_of(operation)) is not None:
            return [stored]
        arguments = [self._value(scope, n, node.schema) if n else None for n in operation.inputs]
        if is_unknown(arguments):
            return UNKNOWN
        if converter is None or converter.function not in TAKE_RUNS:
            arguments = [*map(self._one_by_one, arguments)]
        check_types(node, operation.inputs, arguments)
        if converter is None:
            return self._expand(operation, arguments, scope, f" in {node.place}")
        attributes = {
            name: partial(self._subgraph, item, operation.rest, node, scope, within)
            if isinstance(item, OnnxGraph)
            else item
            for name, item in operation.attributes.items()
        }
        convert = partial(_call, converter, node, attributes)
        try:
            return self._unrounded.call(converter, convert, arguments)
        except Mismatch:
            if operation.rest or node.schema != "onnx::If":
                raise
            return _DIVERGES

    def _one_by_one(self, value: Any) -> Any:
        """Return a sequence with only tensors in it, and any other value as it is."""
        if not isinstance(value, list):
            return value
        if id(value) not in self._without_runs:
            if tensor_lists.Run in set(map(type, value)):
                return tensor_lists.expanded(value)
            self._without_runs[id(value)] = value
        return value.copy()

    def _expand(
        self, operation: OnnxOperation, arguments: Sequence[Value], scope: Scope, within: str
    ) -> list[Any]:
        body = operation.body
        assert body is not None
        graph = body if isinstance(body, OnnxGraph) else _written_for(arguments, body)
        given = [x for name, x in zip(operation.inputs, arguments, strict=True) if name]
        results = iter(self.graph(graph, given, scope, within))
        return [next(results) if name else None for name in operation.outputs]

    def _subgraph(
        self,
        graph: OnnxGraph,
        rest: OnnxGraph | None,
        owner: Node,
        scope: Scope,
        within: str,
        *inputs: Value,
    ) -> list[Value]:
        if len(inputs) != len(graph.inputs):
            raise ModelError(
                f"a subgraph takes {len(graph.inputs)} inputs, but must take {len(inputs)}, "
                f"at {owner.place}"
            )
        before = len(self.refusals)
        results = self.graph(graph, inputs, scope, within)
        if rest:
            if len(results) < len(rest.inputs):
                raise ModelError(f"a branch gives too few outputs, at {owner.place}")
            results = self.graph(rest, results[: len(rest.inputs)], scope, within)
        if is_unknown(results):
            raise Incomplete(partial(self.refusals.retract, before))
        return results

    def _value(self, scope: Scope, name: str, reader: str = "") -> Any:
        if not isinstance(value := scope[name], np.ndarray):
            return value
        if value.dtype.hasobject:
            raise UnsupportedError(NO_STRINGS)
        if id(value) not in self._constants:  # the array is kept, so that its id stays its own
            self._constants[id(value)] = value, stored_tensor(name, value, reader)
        return self._constants[id(value)][1]


def count_operators(graph: OnnxGraph) -> tuple[Counter[str], list[Refusal]]:
    (walk := OnnxWalk()).refuse_missing(every_node(graph))
    return Counter(node.schema for _, node in every_node(graph)), walk.refusals.listed()


def every_node(graph: OnnxGraph, within: str = "") -> Iterator[tuple[OnnxOperation, Node]]:
    """Yield the graph's operations at any depth, each with its node as errors name it."""
    for operation in graph.operations:
        yield operation, _located(operation, within)
        yield from nested(operation, within)


def nested(operation: OnnxOperation, within: str) -> Iterator[tuple[OnnxOperation, Node]]:
    if isinstance(operation.body, OnnxGraph) and _converter(operation) is None:
        yield from every_node(operation.body, f" in {operation.node.place}{within}")
    else:
        for graph in operation.subgraphs:
            yield from every_node(graph, within)


def _located(operation: OnnxOperation, within: str) -> Node:
    node = operation.node
    return replace(node, place=node.place + within) if within else node


def _converter(operation: OnnxOperation) -> Converter | None:
    return registry.find(operation.node.schema, opset=operation.node.opset)


def _is_missing(operation: OnnxOperation) -> bool:
    return operation.body is None and _converter(operation) is None


def _why_missing(node: Node) -> str:
    return f"{NO_CONVERTER} for opset {node.opset}" if registry.find(node.schema) else NO_CONVERTER


def _call(
    converter: Converter, node: Node, attributes: Mapping[str, Any], arguments: Sequence[Value]
) -> list[Any]:
    parameters = converter.signature.parameters.values()
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    needed = sum(p.default is p.empty and p.name not in attributes for p in positional)
    arguments = [*arguments, *[None] * (needed - len(arguments))]
    for parameter, x in zip(positional, arguments, strict=False):
        if x is None and parameter.annotation is Tensor:
            raise ModelError(f"the input {parameter.name!r} is missing, at {node.place}")
    result = converter(node, arguments, attributes)
    results = list(result) if isinstance(result, list | tuple) else [result]
    if len(results) < node.outputs:
        raise UnsupportedError(f"its converter gives {len(results)} of {node.outputs} outputs")
    if result is None or not all(map(_is_value, results)):
        raise TypeError(f"a converter must return tensors, but returned {result!r}")
    return results


def _is_value(x: Any) -> bool:
    kinds = set(map(type, x if isinstance(x, list) else [x]))
    return x is None or all(issubclass(kind, Tensor | tensor_lists.Run) for kind in kinds)


def _written_for(arguments: Sequence[Value], body: StandardBody) -> OnnxGraph:
    try:
        return body([_type(x, lambda n: n if isinstance(n, int) else None) for x in arguments])
    except UnsupportedError:  # ONNX writes some bodies only for known sizes
        return body([_type(x, fixed) for x in arguments])


def _type(x: Value, stated: Callable[[Dim], int | None]) -> onnx.TypeProto:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    return tensor_type(x.dtype, list(map(stated, x.shape)))
