"""Read an ONNX model into plain Python values, so that protobuf's copy of the weights can go."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, numpy_helper

from strop.converters.onnx.conventions import element_type
from strop.converters.registry import Node
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder.dtypes import supported

from ..source import Parameter
from .validity import check_node


@dataclass(frozen=True)
class Operation:
    node: Node
    inputs: tuple[str, ...]  # "" for an omitted one
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Graph:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    weights: dict[str, np.ndarray]
    operations: tuple[Operation, ...]


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def operator_key(node: onnx.NodeProto) -> str:
    return f"{_domain(node.domain) or 'onnx'}::{node.op_type}"


def load(source: onnx.ModelProto | Path) -> tuple[Graph, list[Parameter]]:
    model, path = source, None
    if isinstance(source, Path):
        try:
            model, path = onnx.load(source, "protobuf", load_external_data=False), source
        except (DecodeError, OSError) as error:
            raise ModelError(f"cannot read {str(source)!r} as an ONNX model: {error}") from error
    assert isinstance(model, onnx.ModelProto)
    if not model.graph.output:
        raise ModelError("the ONNX model has no outputs")
    graph = _Reader(model, path).graph(model.graph)
    return graph, [_parameter(info) for info in model.graph.input if info.name in graph.inputs]


def _parameter(info: onnx.ValueInfoProto) -> Parameter:
    tensor = info.type.tensor_type
    if not tensor.elem_type:
        raise UnsupportedError(f"the input {info.name!r} is not a tensor of a stated type")
    shape = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None
        for d in tensor.shape.dim
    )
    dtype = supported(element_type(tensor.elem_type))
    return Parameter(info.name, dtype, shape if tensor.HasField("shape") else None)


class _Reader:
    def __init__(self, model: onnx.ModelProto, path: Path | None) -> None:
        self.path = path
        self.opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
        if (version := self.opsets.get("", 1)) > (newest := onnx.defs.onnx_opset_version()):
            raise UnsupportedError(
                f"the model has opset {version}, and the newest known is {newest}"
            )

    def graph(self, graph: onnx.GraphProto) -> Graph:
        weights = {tensor.name: self._array(tensor) for tensor in graph.initializer}
        weights |= {tensor.values.name: self._dense(tensor) for tensor in graph.sparse_initializer}
        inputs = tuple(info.name for info in graph.input if info.name not in weights)
        results = (name for node in graph.node for name in node.output if name)
        for name, count in Counter([*inputs, *weights, *results]).items():
            if count > 1:
                raise ModelError(f"the model defines the tensor {name!r} {count} times")
        return Graph(
            inputs,
            tuple(info.name for info in graph.output),
            weights,
            tuple(map(self._operation, graph.node)),
        )

    def _operation(self, node: onnx.NodeProto) -> Operation:
        domain = _domain(node.domain)
        place = f"{node.op_type} {node.name or next(iter(node.output), '')!r}"
        if domain not in self.opsets:
            raise ModelError(
                f"the model imports no opset for the domain {node.domain!r}, at {place}"
            )
        described = Node(operator_key(node), place, len(_stated(node.output)), self.opsets[domain])
        check_node(node, described)
        attributes = {attribute.name: self._attribute(attribute) for attribute in node.attribute}
        return Operation(described, _stated(node.input), _stated(node.output), attributes)

    def _attribute(self, attribute: AttributeProto) -> Any:
        readers: dict[type, Any] = {
            bytes: lambda text: text.decode(errors="replace"),
            list: lambda items: [read(item) for item in items],
            onnx.TensorProto: self._array,
            onnx.SparseTensorProto: self._dense,
            onnx.GraphProto: self.graph,
        }

        def read(value: Any) -> Any:
            return readers[type(value)](value) if type(value) in readers else value

        if attribute.ref_attr_name or not attribute.type:
            raise ModelError(f"the attribute {attribute.name!r} has no value of a stated type")
        return read(onnx.helper.get_attribute_value(attribute))

    def _array(self, tensor: onnx.TensorProto) -> np.ndarray:
        element_type(tensor.data_type)
        try:
            return numpy_helper.to_array(tensor, self._folder(tensor))
        except (
            onnx.checker.ValidationError,
            OSError,
            ValueError,
            TypeError,
            RuntimeError,
        ) as error:
            raise ModelError(f"cannot read the tensor {tensor.name!r}: {error}") from error

    def _folder(self, tensor: onnx.TensorProto) -> str:
        """Return the folder that the tensor's file must be in, if it has one."""
        if not onnx.external_data_helper.uses_external_data(tensor):
            return ""
        if self.path is None:
            raise ModelError(
                f"the tensor {tensor.name!r} is in a file of its own; compile the model's path"
            )
        # Download caches link the model and its weights into one store, and onnx follows no links.
        store = self.path.resolve().parent
        for entry in tensor.external_data:
            link = self.path.parent / entry.value
            if entry.key == "location" and link.is_symlink() and link.resolve().parent == store:
                entry.value = link.resolve().name
                return str(store)
        return str(self.path.parent)

    def _dense(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
        values, positions = self._array(tensor.values), self._array(tensor.indices)
        try:
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            is_flat = positions.ndim == 1
            dense.put(
                positions if is_flat else np.ravel_multi_index(positions.T, dense.shape), values
            )
        except (IndexError, ValueError, TypeError) as error:
            raise ModelError(f"cannot read the tensor {tensor.values.name!r}: {error}") from error
        return dense


def _stated(names: Any) -> tuple[str, ...]:
    """Return the names without the omitted ones at the end."""
    names = list(names)
    while names and not names[-1]:
        names.pop()
    return tuple(names)
