"""Hold the nodes of ONNX's own domain to their schemas, so that converters need not."""

from collections.abc import Sequence
from functools import cache

import onnx
from onnx import AttributeProto, TensorProto
from onnx.defs import OpSchema

from strop.converters.registry import Node
from strop.errors import ModelError
from strop.mhlo_builder import DType, Tensor

_PLACEHOLDERS = {
    AttributeProto.TENSOR: onnx.helper.make_tensor("", TensorProto.FLOAT, [], [0]),
    AttributeProto.GRAPH: onnx.helper.make_graph([], "empty", [], []),
}


@cache
def _schema(key: str, opset: int) -> OpSchema | None:
    domain, _, name = key.partition("::")
    exists = domain == "onnx" and onnx.defs.has(name, opset)
    return onnx.defs.get_schema(name, opset) if exists else None


def check_node(proto: onnx.NodeProto, node: Node) -> None:
    """Check the attributes, and which inputs and outputs there are."""
    if (schema := _schema(node.schema, node.opset)) is None:
        return
    # The checker would look for outer names in a subgraph, and for files beside the process.
    bare = onnx.helper.make_node(proto.op_type, proto.input, proto.output, proto.name)
    bare.attribute.extend(
        onnx.helper.make_attribute(a.name, _PLACEHOLDERS[a.type]) if a.type in _PLACEHOLDERS else a
        for a in proto.attribute
    )
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": node.opset or 1}
    try:
        onnx.checker.check_node(bare, context)
    except onnx.checker.ValidationError as error:
        raise ModelError(f"{str(error).splitlines()[0]}, at {node.place}") from None
    is_variadic = any(p.option == p.option.Variadic and p.is_homogeneous for p in schema.inputs)
    if is_variadic and "" in proto.input:
        raise ModelError(f"an input has no name, at {node.place}")


def check_types(node: Node, arguments: Sequence[Tensor | None]) -> None:
    """Check the inputs' element types."""
    if (schema := _schema(node.schema, node.opset)) is None:
        return
    formals, bound = schema.inputs, dict[str, DType]()
    for number, x in enumerate(arguments):
        if x is None:
            continue
        formal = formals[min(number, len(formals) - 1)]
        name = TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype))
        if f"tensor({name.lower()})" not in formal.types:
            raise ModelError(
                f"{formal.name} cannot be {x.dtype} in opset {node.opset}, at {node.place}"
            )
        if (
            formal.is_homogeneous
            and (other := bound.setdefault(formal.type_str, x.dtype)) != x.dtype
        ):
            raise ModelError(f"the element types {other} and {x.dtype} differ, at {node.place}")
