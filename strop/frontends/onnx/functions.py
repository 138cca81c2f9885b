"""Find the function body that ONNX gives an operator, and fit any body to its caller."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto
from onnx.defs import OpSchema

from strop.errors import ModelError, UnsupportedError


def has_body(schema: OpSchema | None) -> bool:
    return schema is not None and bool(_versions(schema))


def _versions(schema: OpSchema) -> list[int]:
    return schema.all_function_opset_versions  # type: ignore[attr-defined]


def standard_function(
    schema: OpSchema, opset: int, call: NodeProto, types: Sequence[onnx.TypeProto]
) -> FunctionProto:
    """Return the operator's body, with the schema's defaults as its own."""
    # A body may need a later opset than its operator does. It imports that for itself.
    version = max((v for v in _versions(schema) if v <= opset), default=min(_versions(schema)))
    if version in schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        text = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, call.SerializeToString(), [each.SerializeToString() for each in types]
        )
    else:
        text = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    if not text:
        raise UnsupportedError("ONNX has no function body for these attributes and input types")
    function = FunctionProto.FromString(text)
    function.attribute_proto.extend(
        each.default_value for each in schema.attributes.values() if each.default_value.type
    )
    return function


def instantiate(function: FunctionProto, call: NodeProto) -> onnx.GraphProto:
    """Return the body as a graph from the inputs that the call gives to the outputs it names."""
    if any(call.input[len(function.input) :]) or any(call.output[len(function.output) :]):
        raise ModelError(
            f"the function has only {len(function.input)} inputs and {len(function.output)} outputs"
        )
    inputs = [formal for formal, name in zip(function.input, call.input, strict=False) if name]
    outputs = [formal for formal, name in zip(function.output, call.output, strict=False) if name]
    graph = onnx.GraphProto(
        node=function.node,
        input=[onnx.ValueInfoProto(name=name) for name in inputs],
        output=[onnx.ValueInfoProto(name=name) for name in outputs],
    )
    attributes = {each.name: each for each in [*function.attribute_proto, *call.attribute]}
    for node in list(all_nodes(graph.node)):
        node.input[:] = [
            "" if name in function.input and name not in inputs else name for name in node.input
        ]
        _resolve_references(node, attributes)
    return graph


def _resolve_references(node: NodeProto, given: Mapping[str, AttributeProto]) -> None:
    for attribute in [each for each in node.attribute if each.ref_attr_name]:
        name, value = attribute.name, given.get(attribute.ref_attr_name)
        if value is None:
            node.attribute.remove(attribute)
        else:
            attribute.CopyFrom(value)
            attribute.name = name


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Yield the nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)
