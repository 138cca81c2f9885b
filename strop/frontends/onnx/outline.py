"""A copy of an ONNX model that is small enough to keep."""

import math
from typing import Any

import onnx
from onnx.external_data_helper import uses_external_data

_SMALL = 64  # elements; shape inference reads such tensors


def outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model with only the name, type and shape of its graph's large initializers."""
    graph = onnx.GraphProto(**_fields(model.graph, "initializer"))
    graph.initializer.extend(
        tensor
        if math.prod(tensor.dims) <= _SMALL and not uses_external_data(tensor)
        else onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims)
        for tensor in model.graph.initializer
    )
    return onnx.ModelProto(graph=graph, **_fields(model, "graph"))


def _fields(message: Any, omitted: str) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields() if field.name != omitted}
