"""Read a session's signature from the outline of its model."""

from contextlib import suppress
from typing import Any

import onnx

from strop.frontends.onnx.protos import initializers, type_name
from strop.ort.options import SessionOptions
from strop.ort.signature import ModelMetadata, NodeArg, SessionSignature

_NO_VERSION = 2**63 - 1


def _metadata(model: onnx.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        model.producer_name,
        model.graph.name,
        model.graph.doc_string,
        model.domain,
        model.doc_string,
        model.model_version if model.HasField("model_version") else _NO_VERSION,
        {entry.key: entry.value for entry in model.metadata_props},
    )


def overridden(model: onnx.ModelProto, options: SessionOptions) -> dict[str, dict[int, int]]:
    """Return the sizes that the options give to each input's axes."""
    sizes: dict[str, dict[int, int]] = {}
    for info in model.graph.input:
        for axis, dim in enumerate(_dims(info.type)):
            by_denotation = options._sizes_by_denotation.get(dim.denotation.lower())
            if (size := options._sizes_by_name.get(dim.dim_param, by_denotation)) is not None:
                sizes.setdefault(info.name, {})[axis] = size
    return sizes


def described(model: onnx.ModelProto, sizes: dict[str, dict[int, int]]) -> SessionSignature:
    sized = onnx.ModelProto()
    sized.CopyFrom(model)
    graph = sized.graph
    for info in graph.input:
        for axis, size in sizes.get(info.name, {}).items():
            _dims(info.type)[axis].dim_value = size
    weights = initializers(graph)
    names = {dim.dim_param for info in [*graph.input, *graph.output] for dim in _dims(info.type)}
    outputs = graph.output
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        outputs = onnx.shape_inference.infer_shapes(sized).graph.output

    def argument(info: onnx.ValueInfoProto) -> NodeArg:
        shape = [_size(dim, names) for dim in _dims(info.type)]
        return NodeArg(info.name, type_name(info.type), shape)

    return SessionSignature(
        [argument(info) for info in graph.input if info.name not in weights],
        [argument(info) for info in graph.input if info.name in weights and model.ir_version > 3],
        [argument(info) for info in outputs],
        _metadata(model),
    )


def _dims(declared: onnx.TypeProto) -> Any:
    if declared.HasField("optional_type"):
        return _dims(declared.optional_type.elem_type)
    return declared.tensor_type.shape.dim


def _size(dim: onnx.TensorShapeProto.Dimension, names: set[str]) -> int | str | None:
    """Shape inference makes up names, so only the model's own `names` count."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param if dim.dim_param and dim.dim_param in names else None
