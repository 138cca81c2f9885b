"""Convert a graph's nodes in turn, with the subgraphs and function bodies inside them."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from strop.converters import registry, runs
from strop.converters.onnx.conventions import NO_STRINGS, Incomplete, Value
from strop.converters.registry import Converter, Node
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder import Dim, Tensor, fixed, float16, widen
from strop.mhlo_builder.builder import current
from strop.mhlo_builder.dtypes import supported

from ..refusals import NO_CONVERTER, UNKNOWN, Conversion, is_unknown
from .graph import Graph, Operation, StandardBody
from .validity import check_types

Scope = Mapping[str, Any]
# What exporters spell normalizations and activations with.
_UNROUNDED = re.compile(
    r"onnx::(Add|Sub|Mul|Div|Pow|Neg|Sqrt|Reciprocal|Exp|Log|Tanh|Erf|Sigmoid|Reduce(Sum|Mean|Max))"
)
_TAKE_RUNS = re.compile(r"onnx::(Identity|Loop|SequenceInsert|SequenceLength|ConcatFromSequence)")


class Walk(Conversion):
    """Where a method takes `within`, that is the end of a place: the calls that led there."""

    def __init__(self) -> None:
        super().__init__()
        self._wide: dict[Tensor, Tensor] = {}
        self._constants: dict[int, tuple[np.ndarray, Tensor]] = {}

    def graph(self, graph: Graph, inputs: Sequence[Any], outer: Scope, within: str) -> list[Any]:
        """Return the outputs of a graph, which sees the values of those around it."""
        values = {**graph.weights, **dict(zip(graph.inputs, inputs, strict=True))}
        scope = ChainMap(values, outer)  # type: ignore[arg-type]
        for operation in graph.operations:
            results = self._operation(operation, scope, within)
            if results is UNKNOWN:
                results = [UNKNOWN] * len(operation.outputs)
            values.update(zip(operation.outputs, results, strict=False))
        return [self._value(scope, name) for name in graph.outputs]

    def _operation(self, operation: Operation, scope: Scope, within: str) -> Any:
        node = _located(operation, within)
        if _is_missing(operation):
            results = self.refuse(node, _why_missing(node))
        else:
            try:
                results = self.attempt(node, partial(self._apply, operation, scope, within))
            except Incomplete:
                results = UNKNOWN
        if results is UNKNOWN:  # the conversion may have stopped short of what is inside
            self.refuse_missing(nested(operation, within))
        return results

    def refuse_missing(self, operations: Iterator[tuple[Operation, Node]]) -> None:
        """Refuse the nodes that have neither a converter nor a body, unless that is done."""
        if missing := [node for operation, node in operations if _is_missing(operation)]:
            done = {place for refusal in self.refusals for place in refusal.places}
            for node in missing:
                if node.place not in done:
                    self.refuse(node, _why_missing(node))

    def _apply(self, operation: Operation, scope: Scope, within: str) -> Any:
        node = _located(operation, within)
        arguments = [self._value(scope, name) if name else None for name in operation.inputs]
        if is_unknown(arguments):
            return UNKNOWN
        if not _TAKE_RUNS.fullmatch(node.schema) or not getattr(
            _converter(operation), "built_in", False
        ):
            arguments = [one_by_one(x) for x in arguments]
        check_types(node, operation.inputs, arguments)
        if (converter := _converter(operation)) is None:
            return self._expand(operation, arguments, scope, f" in {node.place}")
        attributes = {
            name: partial(self._subgraph, item, node, scope, within)
            if isinstance(item, Graph)
            else item
            for name, item in operation.attributes.items()
        }
        is_half = any(isinstance(x, Tensor) and x.dtype == float16 for x in arguments[:1])
        if is_half and converter.built_in and _UNROUNDED.fullmatch(node.schema):
            return [self._unrounded(converter, node, arguments, attributes)]
        return _call(converter, node, arguments, attributes)

    def _unrounded(
        self,
        converter: Converter,
        node: Node,
        arguments: Sequence[Any],
        attributes: Mapping[str, Any],
    ) -> Tensor:
        """Keep float32 values between float16 operators, as ONNX Runtime does on a CPU."""
        wide = [x if x is None else self._wide.get(x, widen(x)) for x in arguments]
        (result,) = _call(converter, node, wide, attributes)
        self._wide[rounded := result.astype(float16)] = result
        return rounded

    def refuse(self, node: Node, reason: str) -> Any:
        """A loop's body is converted more than once."""
        is_new = node.place not in self._refused.get((node.schema, reason), ())
        return super().refuse(node, reason) if is_new else UNKNOWN

    def _expand(
        self, operation: Operation, arguments: Sequence[Value], scope: Scope, within: str
    ) -> list[Any]:
        body = operation.body
        assert body is not None
        graph = body if isinstance(body, Graph) else _written_for(arguments, body)
        given = [x for name, x in zip(operation.inputs, arguments, strict=True) if name]
        results = iter(self.graph(graph, given, scope, within))
        return [next(results) if name else None for name in operation.outputs]

    def _subgraph(
        self, graph: Graph, owner: Node, scope: Scope, within: str, *inputs: Value
    ) -> list[Value]:
        if len(inputs) != len(graph.inputs):
            raise ModelError(
                f"a subgraph takes {len(graph.inputs)} inputs, but must take {len(inputs)}, "
                f"at {owner.place}"
            )
        before = {key: list(places) for key, places in self._refused.items()}
        if is_unknown(results := self.graph(graph, inputs, scope, within)):
            raise Incomplete(lambda: setattr(self, "_refused", before))
        return results

    def _value(self, scope: Scope, name: str) -> Any:
        if not isinstance(value := scope[name], np.ndarray):
            return value
        if value.dtype.hasobject:
            raise UnsupportedError(NO_STRINGS)
        if id(value) not in self._constants:  # the array is kept, so that its id stays its own
            constant = current().constant(value, supported(value.dtype), name)
            self._constants[id(value)] = value, constant
        return self._constants[id(value)][1]


def one_by_one(value: Any) -> Any:
    """Return a sequence with only tensors in it, and any other value as it is."""
    return runs.expanded(value) if isinstance(value, list) else value


def every_node(graph: Graph, within: str = "") -> Iterator[tuple[Operation, Node]]:
    """Yield the graph's operations at any depth, each with its node as errors name it."""
    for operation in graph.operations:
        yield operation, _located(operation, within)
        yield from nested(operation, within)


def nested(operation: Operation, within: str) -> Iterator[tuple[Operation, Node]]:
    if isinstance(operation.body, Graph) and _converter(operation) is None:
        yield from every_node(operation.body, f" in {operation.node.place}{within}")
    else:
        for graph in operation.subgraphs:
            yield from every_node(graph, within)


def _located(operation: Operation, within: str) -> Node:
    node = operation.node
    return replace(node, place=node.place + within) if within else node


def _converter(operation: Operation) -> Converter | None:
    return registry.find(operation.node.schema, opset=operation.node.opset)


def _is_missing(operation: Operation) -> bool:
    return operation.body is None and _converter(operation) is None


def _why_missing(node: Node) -> str:
    return f"{NO_CONVERTER} for opset {node.opset}" if registry.find(node.schema) else NO_CONVERTER


def _call(
    converter: Converter, node: Node, arguments: Sequence[Value], attributes: Mapping[str, Any]
) -> list[Any]:
    needed = sum(
        p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty and p.name not in attributes
        for p in converter.signature.parameters.values()
    )
    arguments = [*arguments, *[None] * (needed - len(arguments))]
    for parameter, x in zip(converter.signature.parameters.values(), arguments, strict=False):
        if (
            x is None
            and parameter.annotation is Tensor
            and parameter.kind < parameter.VAR_POSITIONAL
        ):
            raise ModelError(f"the input {parameter.name!r} is missing, at {node.place}")
    result = converter(node, arguments, attributes)
    results = list(result) if isinstance(result, list | tuple) else [result]
    if len(results) < node.outputs:
        raise UnsupportedError(f"its converter gives {len(results)} of {node.outputs} outputs")
    if result is None or not all(map(_is_value, results)):
        raise TypeError(f"a converter must return tensors, but returned {result!r}")
    return results


def _is_value(x: Any) -> bool:
    return x is None or all(
        isinstance(y, Tensor | runs.Run) for y in (x if isinstance(x, list) else [x])
    )


def _written_for(arguments: Sequence[Value], body: StandardBody) -> Graph:
    try:
        return body([_type(x, lambda n: n if isinstance(n, int) else None) for x in arguments])
    except UnsupportedError:  # ONNX writes some bodies only for known sizes
        return body([_type(x, fixed) for x in arguments])


def _type(x: Value, stated: Callable[[Dim], int | None]) -> onnx.TypeProto:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    shape = list(map(stated, x.shape))
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)
