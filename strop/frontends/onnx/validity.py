"""Hold nodes to their schemas, so that converters need not, and tensors to strop's limits."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

import onnx
from onnx import AttributeProto, TensorProto
from onnx.defs import OpSchema

from strop.converters import registry
from strop.converters.onnx.conventions import Value
from strop.converters.registry import Converter, Node
from strop.errors import ModelError
from strop.mhlo_builder import DType, Tensor
from strop.support import limits

from .protos import tensor_type, type_name

_PLACEHOLDERS = {
    AttributeProto.TENSOR: onnx.helper.make_tensor("", TensorProto.FLOAT, [], [0]),
    AttributeProto.GRAPH: onnx.helper.make_graph([], "empty", [], []),
}


def find_schema(node: Node) -> OpSchema | None:
    return schema_at(node.schema, node.opset)


_STILL_RUN = {("onnx::GroupNormalization", 18)}  # the checker rejects it, and onnxruntime does not


@cache
def schema_at(key: str, opset: int) -> OpSchema | None:
    domain, _, name = key.partition("::")
    domain = "" if domain == "onnx" else domain
    exists = onnx.defs.has(name, opset, domain)
    return onnx.defs.get_schema(name, opset, domain) if exists else None


def _checked_schema(node: Node) -> OpSchema | None:
    schema = find_schema(node)
    return None if schema and (node.schema, schema.since_version) in _STILL_RUN else schema


def check_node(proto: onnx.NodeProto, node: Node) -> None:
    """Check the attributes, and which inputs and outputs there are."""
    if (schema := _checked_schema(node)) is None:
        return
    # The checker would look for outer names in a subgraph, and for files beside the process.
    bare = onnx.helper.make_node(
        proto.op_type, proto.input, proto.output, proto.name, domain=schema.domain
    )
    bare.attribute.extend(
        onnx.helper.make_attribute(a.name, _PLACEHOLDERS[a.type]) if a.type in _PLACEHOLDERS else a
        for a in proto.attribute
    )
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {schema.domain: node.opset or 1}
    try:
        onnx.checker.check_node(bare, context)
    except onnx.checker.ValidationError as error:
        raise ModelError(f"{str(error).splitlines()[0]}, at {node.place}") from None
    formals = _formals(node.schema, node.opset)
    is_variadic = any(p.option == p.option.Variadic for p in formals)
    if is_variadic and "" in proto.input[len(formals) - 1 :]:
        raise ModelError(f"an input has no name, at {node.place}")


def check_attributes(node: Node, attributes: Mapping[str, Any]) -> None:
    """Where ONNX has no schema, the signature of our own converter is one."""
    if _checked_schema(node) or (converter := _own_converter(node)) is None:
        return
    for name, parameter in converter.signature.parameters.items():
        if name in attributes and not _is_of(attributes[name], parameter.annotation):
            raise ModelError(f"the attribute {name} has the wrong type, at {node.place}")


def _own_converter(node: Node) -> Converter | None:
    converter = registry.find(node.schema, opset=node.opset)
    return converter if converter and converter.built_in else None


def _is_of(value: Any, annotation: Any) -> bool:
    if isinstance(annotation, UnionType):
        return any(_is_of(value, choice) for choice in get_args(annotation))
    if get_origin(annotation) in (list, Sequence):
        return isinstance(value, list) and all(_is_of(x, *get_args(annotation)) for x in value)
    return type(value) is annotation or (type(value), annotation) == (int, float)


def check_size(what: str, shape: Sequence[int | None], dtype: DType) -> None:
    """An empty axis does not excuse the others, as strides still grow with them."""
    what = what.replace("{", "{{").replace("}", "}}")
    limits.require(len(shape), limits.RANK, f"{what}, of rank {{}},")
    nbytes = math.prod(filter(None, shape)) * dtype.itemsize
    limits.require(nbytes, limits.TENSOR_BYTES, f"{what}, of {{}} bytes,")


def check_types(node: Node, names: Sequence[str], arguments: Sequence[Value]) -> None:
    """Check the types of the inputs, of which those without a name are omitted."""
    if find_schema(node) is None:
        if any(isinstance(x, list) for x in arguments) and _own_converter(node):
            raise ModelError(f"an input cannot be a sequence, at {node.place}")
        return
    formals, bound = _formals(node.schema, node.opset), dict[str, DType]()
    for number, (name, x) in enumerate(zip(names, arguments, strict=True)):
        if not name:
            continue
        formal = formals[min(number, len(formals) - 1)]
        spelled, shown = _spell(x)
        if not _admits(formal, spelled):
            raise ModelError(
                f"{formal.name} cannot be {shown} in opset {node.opset}, at {node.place}"
            )
        if (
            isinstance(x, Tensor)
            and formal.is_homogeneous
            and (other := bound.setdefault(formal.type_str, x.dtype)) != x.dtype
        ):
            raise ModelError(f"the element types {other} and {x.dtype} differ, at {node.place}")


@cache
def _formals(key: str, opset: int) -> Sequence[OpSchema.FormalParameter]:
    return schema.inputs if (schema := schema_at(key, opset)) else ()


@cache
def _admits(formal: OpSchema.FormalParameter, spelled: str) -> bool:
    return any(each.startswith((spelled, f"optional({spelled}")) for each in formal.types)


def _spell(x: Value) -> tuple[str, str]:
    """Return what is known of the value's type, as a schema begins it and as errors say it."""
    if x is None:
        return "optional(", "an empty optional"
    if isinstance(x, list):
        spelled, shown = _spell(x[0]) if x and isinstance(x[0], Tensor) else ("", "no tensors")
        return f"seq({spelled}", f"a sequence of {shown}"
    return _spell_tensor(x.dtype)


@cache
def _spell_tensor(dtype: DType) -> tuple[str, str]:
    return type_name(tensor_type(dtype, None)), str(dtype)
