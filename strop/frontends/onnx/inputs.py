"""A model's inputs as it declares them, and a caller's values as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from strop.converters.onnx.conventions import element_type
from strop.errors import InputError, StropError, UnsupportedError
from strop.mhlo_builder.core.dtypes import int64, supported
from strop.support.arrays import as_input, viewed

from ..source import Borrow, Parameter
from .strings import holds_strings
from .validity import check_size


@dataclass(frozen=True)
class OnnxParameter(Parameter):
    """For a sequence, the element type is its tensors', and they may have any shapes."""

    is_sequence: bool = False
    is_optional: bool = False


def declared_input(info: onnx.ValueInfoProto) -> OnnxParameter:
    """A program takes strings as their numbers."""
    declared = info.type
    if is_optional := declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if is_sequence := declared.HasField("sequence_type"):
        declared = declared.sequence_type.elem_type
    tensor = declared.tensor_type
    if not tensor.elem_type:
        raise UnsupportedError(
            f"the input {info.name!r} is not a tensor of a stated type, or a sequence of such"
        )
    shape = tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None
        for d in tensor.shape.dim
    )
    try:
        dtype = (
            int64
            if tensor.elem_type == onnx.TensorProto.STRING
            else supported(element_type(tensor.elem_type))
        )
    except UnsupportedError as error:
        raise UnsupportedError(f"{error}, at the input {info.name!r}") from None
    has_shape = tensor.HasField("shape") and not is_sequence
    check_size(f"the input {info.name!r}", shape, dtype)
    kinds = {"is_sequence": is_sequence, "is_optional": is_optional}
    return OnnxParameter(info.name, dtype, shape if has_shape else None, **kinds)


def declared_output(info: onnx.ValueInfoProto) -> OnnxParameter:
    try:
        return OnnxParameter(info.name) if holds_strings(info.type) else declared_input(info)
    except StropError:  # no type, or one that strop lacks
        return OnnxParameter(info.name)


def to_arrays(declared: OnnxParameter, value: Any, borrow: Borrow) -> Any:
    """Return an array, a list of them for a sequence, or None for an empty optional."""
    if value is None and declared.is_optional:
        return None
    if not declared.is_sequence:
        return _array(declared, value, borrow)
    if not isinstance(value, list | tuple):
        raise InputError(
            f"the input {declared.name!r} must be a list of arrays, not {type(value).__name__}"
        )
    return [_array(declared, item, borrow) for item in value]


def _array(parameter: Parameter, value: Any, borrow: Borrow) -> Any:
    value = viewed(value)
    dtype = np.asarray(value).dtype if parameter.dtype is None else parameter.dtype
    return as_input(parameter.name, dtype, value, borrow(value))
