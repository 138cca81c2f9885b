"""Change an ONNX model's structure, so that protobuf still reads it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from random import Random
from types import UnionType
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from .samples import INTEGERS, ONNX, Sample

_FLOATS = [0.0, -0.0, 0.5, 1.0, -1.0, 3.0, 1e-30, 1e9, 1e30, -1e30, math.inf, -math.inf, math.nan]
_TEXTS = ["", "unknown", "-1", "7", "9" * 20, "a\0b", "a::b", "{}", '"\\\n', "é" * 300, "."]
_TYPES = [code for code in TensorProto.DataType.values() if code]
_COMMON_TYPES = [TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL, TensorProto.UINT8]


def mutated(sample: Sample, random: Random) -> Sample:
    model = onnx.load_from_string(sample.files[ONNX])
    # Shapes and axes that are inputs in a test are weights in most models.
    if random.random() < 0.5:
        _freeze_inputs(model, sample.arguments)
    done, wanted = list[str](), random.choice([1, 1, 1, 2, 3])
    while len(done) < wanted:
        with suppress(_NoPlace):
            (mutation,) = random.choices(list(_MUTATIONS), list(_MUTATIONS.values()))
            mutation(model, random)
            done.append(mutation.__name__.strip("_"))
    return sample.changed(", ".join(done), ONNX, model.SerializeToString())


class _NoPlace(Exception):
    """The model has nothing that this mutation changes."""


def _one_of(items: Sequence[Any], random: Random) -> Any:
    if not items:
        raise _NoPlace
    return random.choice(items)


def parts(message: Any, kind: type | UnionType) -> Iterator[Any]:
    """Yield the message and those in it, if they are of the kind."""
    if isinstance(message, kind):
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from parts(inner, kind)


def _pick(model: ModelProto, kind: type, random: Random) -> Any:
    return _one_of(list(parts(model, kind)), random)


def _freeze_inputs(model: ModelProto, arguments: Sequence[Any]) -> None:
    for info, x in list(zip(model.graph.input, arguments, strict=False))[1:]:
        if isinstance(x, np.ndarray) and info.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(x, info.name))


def _scalar(field: Any, model: ModelProto, random: Random) -> Any:
    """Return a value that the field can hold."""
    if field.enum_type:
        return random.choice(field.enum_type.values).number
    match field.cpp_type:
        case field.CPPTYPE_STRING:
            text = random.choice(random.choice([_TEXTS, _names(model)]))
            return text.encode() if field.type == field.TYPE_BYTES else text
        case field.CPPTYPE_FLOAT | field.CPPTYPE_DOUBLE:
            return random.choice(_FLOATS)
        case field.CPPTYPE_INT64:
            return random.choice(INTEGERS)
    return random.choice([n for n in INTEGERS if 0 <= n < 2**31])


def _names(model: ModelProto) -> list[str]:
    return ["", *(n for node in parts(model, NodeProto) for n in [*node.input, *node.output])]


def _change(message: Any, field: Any, model: ModelProto, random: Random) -> None:
    value, how = getattr(message, field.name), random.random()
    if how < 0.1:
        message.ClearField(field.name)
    elif field.is_repeated and value and how < 0.3:
        del value[random.randrange(len(value))]
    elif field.is_repeated and value and (how < 0.45 or field.message_type):
        value.append(random.choice(value))
    elif field.message_type:
        value.add() if field.is_repeated else value.SetInParent()
    elif field.is_repeated:
        at = random.randrange(len(value) or 1)
        value[at : at + 1] = [_scalar(field, model, random)]
    else:
        setattr(message, field.name, _scalar(field, model, random))


def _any_field(model: ModelProto, random: Random) -> None:
    message = _pick(model, type(_pick(model, object, random)), random)
    present = [field for field, _ in message.ListFields()]
    field = _one_of(present if random.random() < 0.75 else message.DESCRIPTOR.fields, random)
    _change(message, field, model, random)


def _attribute(model: ModelProto, random: Random) -> None:
    """Change an attribute's value, or give one that the operator may have."""
    node = _pick(model, NodeProto, random)
    schema = _schemas().get(node.op_type) if not node.domain else None
    known: Mapping[str, Any] = schema.attributes if schema else {}
    given = {each.name: each for each in node.attribute}
    name = _one_of(sorted({*known, *given}), random)
    attribute = given.get(name) or node.attribute.add(name=name, type=int(known[name].type))
    holder = {
        AttributeProto.INT: "i",
        AttributeProto.INTS: "ints",
        AttributeProto.FLOAT: "f",
        AttributeProto.FLOATS: "floats",
        AttributeProto.STRING: "s",
        AttributeProto.STRINGS: "strings",
    }.get(attribute.type, "type")
    _change(attribute, attribute.DESCRIPTOR.fields_by_name[holder], model, random)


def _attribute_type(model: ModelProto, random: Random) -> None:
    attribute = _pick(model, AttributeProto, random)
    value = random.choice([1, 0.5, "text", [1, 2], [0.5], ["text"], TensorProto(data_type=1)])
    attribute.CopyFrom(helper.make_attribute(attribute.name, value))


def _wiring(model: ModelProto, random: Random) -> None:
    node, side = _pick(model, NodeProto, random), random.choice(["input", "input", "output"])
    _change(node, node.DESCRIPTOR.fields_by_name[side], model, random)


@cache
def _schemas() -> dict[str, onnx.defs.OpSchema]:
    return {schema.name: schema for schema in onnx.defs.get_all_schemas() if not schema.domain}


def _operator(model: ModelProto, random: Random) -> None:
    node = _pick(model, NodeProto, random)
    schemas, count = _schemas(), len(node.input)
    fitting = [name for name in sorted(schemas) if schemas[name].min_input <= count]
    node.op_type = _one_of([name for name in fitting if count <= schemas[name].max_input], random)
    known = [each for each in node.attribute if each.name in schemas[node.op_type].attributes]
    node.ClearField("attribute")
    node.attribute.extend(known)


def _opset(model: ModelProto, random: Random) -> None:
    versions = random.choice([INTEGERS, *[range(1, onnx.defs.onnx_opset_version() + 1)] * 4])
    _pick(model, onnx.OperatorSetIdProto, random).version = random.choice(versions)


def _other_shape(shape: Sequence[int], random: Random) -> list[int]:
    at, sizes = random.randrange(len(shape) + 1), list(shape)
    sizes[at : at + random.choice([0, 1, 1, 9])] = random.choice([[], [], [0], [1], [2], [3]])
    return sizes


def _input(model: ModelProto, random: Random) -> None:
    """Declare another shape or type. The call will have it too."""
    tensor = _pick(_one_of(model.graph.input, random), onnx.TypeProto.Tensor, random)
    if (how := random.random()) < 0.2:
        tensor.elem_type = random.choice(random.choice([_TYPES, _COMMON_TYPES]))
        return
    shape: list[Any] = _other_shape([dim.dim_value for dim in tensor.shape.dim], random)
    if shape and how < 0.5:
        shape[random.randrange(len(shape))] = random.choice([None, random.choice(INTEGERS)])
    tensor.shape.CopyFrom(helper.make_tensor_type_proto(1, shape).tensor_type.shape)


def _every_type(model: ModelProto, random: Random) -> None:
    """Give all inputs of one type another, as an operator's operands must often agree."""
    tensors = [x for info in model.graph.input for x in parts(info, onnx.TypeProto.Tensor)]
    old, new = _one_of(tensors, random).elem_type, random.choice(_TYPES)
    for tensor in tensors:
        tensor.elem_type = new if tensor.elem_type == old else tensor.elem_type


def _weight(model: ModelProto, random: Random) -> None:
    """Put another whole tensor in a weight's place."""
    tensor = _pick(model, TensorProto, random)
    try:
        x = numpy_helper.to_array(tensor).astype(np.float64)
    except Exception:  # it is in another file, or an earlier mutation has broken it
        raise _NoPlace from None
    code, how = tensor.data_type, random.random()
    if how < 0.1:
        code = random.choice(_COMMON_TYPES)
    elif how < 0.5:
        x = np.resize(x, _other_shape(x.shape, random))
    with np.errstate(all="ignore"):
        x = x.astype(helper.tensor_dtype_to_np_dtype(code))
        if how >= 0.5 and x.size:
            edge = np.array(random.choice(_FLOATS if "float" in x.dtype.name else INTEGERS))
            x.flat[random.randrange(x.size)] = edge.astype(x.dtype)
    tensor.CopyFrom(numpy_helper.from_array(x, tensor.name))


def _storage(model: ModelProto, random: Random) -> None:
    """Make a weight's bytes disagree with what it says of them."""
    tensor = _pick(model, TensorProto, random)
    if tensor.external_data:
        random.choice(tensor.external_data).value = str(random.choice([*INTEGERS, *_TEXTS]))
    elif random.random() < 0.5:
        tensor.raw_data = (tensor.raw_data * 2)[: random.randint(0, 2 * len(tensor.raw_data))]
    else:
        _change(tensor, tensor.DESCRIPTOR.fields_by_name["dims"], model, random)


_MUTATIONS: dict[Callable[[ModelProto, Random], None], int] = {
    _any_field: 5,
    _attribute: 5,
    _attribute_type: 1,
    _wiring: 2,
    _operator: 1,
    _opset: 1,
    _input: 4,
    _every_type: 1,
    _weight: 5,
    _storage: 1,
}
