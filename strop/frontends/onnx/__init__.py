"""The ONNX frontend."""

from collections import ChainMap, Counter
from collections.abc import Hashable, Iterator, Mapping, MutableMapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import strop.converters.onnx  # noqa: F401
from strop.converters import registry
from strop.errors import InputError, ModelError, Refusal, UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.builder import current
from strop.mhlo_builder.dtypes import is_float, is_integer, supported

from ..source import NO_CONVERTER, UNKNOWN, Borrow, Built, Call, Conversion, Parameter, is_unknown
from .graph import Graph, Operation, load
from .validity import check_types


class OnnxSource:
    framework = "onnx"
    parameters: Sequence[Parameter]

    def __init__(self, source: onnx.ModelProto | Path) -> None:
        self.graph, self.parameters = load(source)

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        names = self.graph.inputs
        if keywords or len(arguments) != len(names):
            given = [*names[: len(arguments)], *keywords]
            if len(arguments) > len(names) or sorted(given) != sorted(names):
                got = f"{len(arguments)} by position and {list(keywords)} by name"
                raise InputError(f"the model takes the inputs {list(names)}, but got {got}")
            arguments = [*arguments, *(keywords[name] for name in names[len(arguments) :])]
        arrays = [
            _array(p, value, borrow) for p, value in zip(self.parameters, arguments, strict=True)
        ]
        return Call(arrays, range(len(names)), ())

    def build(self, inputs: Sequence[Tensor], structure: Hashable) -> Built:
        conversion = Conversion()
        results = _convert(self.graph, conversion, {}, *inputs)
        conversion.finish()
        return Built(results, lambda arrays: arrays)

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        conversion, nodes = Conversion(), [operation.node for operation in _operations(self.graph)]
        for node in nodes:
            if registry.find(node.schema, opset=node.opset) is None:
                conversion.refuse(node, _why_missing(node))
        return Counter(node.schema for node in nodes), conversion.refusals


def _array(parameter: Parameter, value: Any, borrow: Borrow) -> Any:
    name, dtype = parameter.name, parameter.dtype
    assert dtype is not None
    if (borrowed := borrow(value)) is not None:
        if borrowed.dtype != dtype:
            raise InputError(f"the input {name!r} must be {dtype}, but is {borrowed.dtype}")
        return borrowed
    try:
        array = np.asarray(value, order="C")
        if array.dtype != dtype:
            # Python's numbers have no width, so they take the input's.
            kinds = "biuf" if is_float(dtype) else "biu" if is_integer(dtype) else "b"
            if hasattr(value, "dtype") or (array.size and array.dtype.kind not in kinds):
                raise InputError(f"the input {name!r} must be {dtype}, but is {array.dtype}")
            array = np.asarray(array.tolist(), dtype).reshape(array.shape)  # refuses to wrap
    except (OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the input {name!r} is not an array of {dtype}: {error}") from None
    return array if array.flags.aligned else array.copy()


def _operations(graph: Graph) -> Iterator[Operation]:
    for operation in graph.operations:
        yield operation
        yield from _nested(operation)


def _nested(operation: Operation) -> Iterator[Operation]:
    for value in operation.attributes.values():
        if isinstance(value, Graph):
            yield from _operations(value)


def _why_missing(node: registry.Node) -> str:
    return f"{NO_CONVERTER} for opset {node.opset}" if registry.find(node.schema) else NO_CONVERTER


def _convert(
    graph: Graph, conversion: Conversion, outer: MutableMapping[str, Any], *inputs: Tensor
) -> list[Any]:
    """Convert a graph, which sees the values of those around it, and return its outputs."""
    values = ChainMap({**graph.weights, **dict(zip(graph.inputs, inputs, strict=True))}, outer)

    def value(name: str, place: str) -> Any:
        if name not in values:
            raise ModelError(f"the tensor {name!r} is used before anything computes it, at {place}")
        if isinstance(array := values[name], np.ndarray):
            values[name] = current().constant(array, supported(array.dtype), name)
        return values[name]

    def apply(converter: registry.Converter, operation: Operation) -> Any:
        node = operation.node
        arguments = [value(name, node.place) if name else None for name in operation.inputs]
        if is_unknown(arguments):
            return UNKNOWN
        check_types(node, arguments)
        parameters = converter.signature.parameters.values()
        needed = sum(
            p.kind <= p.POSITIONAL_OR_KEYWORD
            and p.default is p.empty
            and p.name not in operation.attributes
            for p in parameters
        )
        attributes = {
            name: partial(_convert, item, conversion, values) if isinstance(item, Graph) else item
            for name, item in operation.attributes.items()
        }
        result = converter(node, [*arguments, *[None] * (needed - len(arguments))], attributes)
        results = list(result) if isinstance(result, list | tuple) else [result]
        if len(results) < node.outputs:
            raise UnsupportedError(f"its converter gives {len(results)} of {node.outputs} outputs")
        if not all(isinstance(x, Tensor) or x is UNKNOWN for x in results):
            raise TypeError(f"a converter must return tensors, but returned {result!r}")
        return results

    for operation in graph.operations:
        node = operation.node
        if converter := registry.find(node.schema, opset=node.opset):
            results = conversion.attempt(node, partial(apply, converter, operation))
        else:
            results = conversion.refuse(node, _why_missing(node))
            for inner in (nested.node for nested in _nested(operation)):
                if registry.find(inner.schema, opset=inner.opset) is None:
                    conversion.refuse(inner, _why_missing(inner))
        for number, name in enumerate(operation.outputs):
            values[name] = UNKNOWN if results is UNKNOWN else results[number]
    return [value(name, "the graph's outputs") for name in graph.outputs]
