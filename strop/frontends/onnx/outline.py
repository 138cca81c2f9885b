"""A copy of an ONNX model that is small enough to keep, and its nodes made whole again."""

import math
from typing import Any

import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto
from onnx.external_data_helper import uses_external_data
from onnx.numpy_helper import from_array

from .graph import OnnxGraph

_SMALL = 64  # elements; shape inference reads such tensors


def outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model with only the name, type and shape of its graphs' large tensors."""
    return _with(model, graph=_graph(model.graph))


def _graph(graph: GraphProto) -> GraphProto:
    return _with(graph, node=map(_node, graph.node), initializer=map(_tensor, graph.initializer))


def _node(node: NodeProto) -> NodeProto:
    if all(_is_small(each.t) and not each.HasField("g") for each in node.attribute):
        return node
    return _with(node, attribute=map(_attribute, node.attribute))


def _attribute(attribute: AttributeProto) -> AttributeProto:
    if attribute.HasField("t"):
        return _with(attribute, t=_tensor(attribute.t))
    return _with(attribute, g=_graph(attribute.g)) if attribute.HasField("g") else attribute


def _tensor(tensor: TensorProto) -> TensorProto:
    if _is_small(tensor):
        return tensor
    return TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)


def _is_small(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) <= _SMALL and not uses_external_data(tensor)


def whole_nodes(outlined: GraphProto, graph: OnnxGraph) -> list[NodeProto]:
    """Return the nodes of the graph's operations, in order, with all the tensors inside them."""
    makers = {name: node for node in outlined.node for name in node.output}
    nodes = [(makers[each.outputs[-1]], each.attributes) for each in graph.operations]
    return [
        _with(node, attribute=[_whole(each, values[each.name]) for each in node.attribute])
        for node, values in nodes
    ]


def _whole(attribute: AttributeProto, value: Any) -> AttributeProto:
    if attribute.type == attribute.TENSOR:
        return _with(attribute, t=from_array(value, attribute.t.name))
    if attribute.type != attribute.GRAPH:
        return attribute
    graph = _with(
        attribute.g,
        node=whole_nodes(attribute.g, value),
        input=[info for info in attribute.g.input if info.name in {*value.inputs, *value.weights}],
        initializer=[from_array(x, name) for name, x in value.weights.items()],
        sparse_initializer=[],
    )
    return _with(attribute, g=graph)


def _with(message: Any, **changed: Any) -> Any:
    """Return a copy with other values in these fields. Their old ones are never copied."""
    return type(message)(**{field.name: value for field, value in message.ListFields()} | changed)
