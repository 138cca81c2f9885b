"""Read StableHLO's types and attributes as Python's values."""

import re
from typing import Any, NamedTuple

import numpy as np

from strop.errors import UnsupportedError

from ..core import dtypes
from ..core.dtypes import DType
from ..core.folding import SMALL
from ..core.memo import remembered
from .dialect import dense_values
from .mlir import ir, stablehlo

_DTYPES = {name: dtype for dtype, name in dtypes.MLIR_NAMES.items()} | {"index": dtypes.int64}
_ENUMS = stablehlo.ComparisonDirectionAttr, stablehlo.ComparisonTypeAttr, stablehlo.PrecisionAttr
_FIELDS = {
    kind: [name for name, member in vars(kind).items() if isinstance(member, property)]
    for kind in (
        stablehlo.DotDimensionNumbers,
        stablehlo.ConvDimensionNumbers,
        stablehlo.GatherDimensionNumbers,
        stablehlo.ScatterDimensionNumbers,
    )
}


class Type(NamedTuple):
    shape: tuple[int | None, ...]  # None for `?`
    dtype: DType

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"


@remembered
def element_type(given: Any) -> DType:
    is_tensor = isinstance(given, ir.RankedTensorType)
    if not is_tensor or (dtype := _DTYPES.get(str(given.element_type))) is None:
        raise UnsupportedError(f"the type {given} is not supported")
    return dtype


def tensor_type(given: Any) -> Type:
    dtype = element_type(given)
    return Type(tuple([None if size < 0 else size for size in given.shape]), dtype)


def attributes(op: Any) -> dict[str, Any]:
    """Return an operation's attributes as Python's values, with dimension numbers spread out."""
    found: dict[str, Any] = {}
    for name, attribute in op.attributes.items():
        kinds = _FIELDS if name.endswith("dimension_numbers") else {}
        if kind := next((kind for kind in kinds if kind.isinstance(attribute)), None):
            numbers = kind(attribute)
            found |= {field: getattr(numbers, field) for field in _FIELDS[kind]}
        else:
            found[name] = python_value(attribute)
    return found


def python_value(attribute: Any) -> Any:
    """An attribute of a kind that Python has no match for comes back as its text."""
    match attribute:
        case ir.DenseElementsAttr():
            return _elements(attribute)
        case ir.DenseI64ArrayAttr() | ir.DenseI32ArrayAttr() | ir.DenseBoolArrayAttr():
            return list(attribute)
        case ir.IntegerAttr() | ir.BoolAttr() | ir.FloatAttr() | ir.FlatSymbolRefAttr():
            return attribute.value
        case ir.StringAttr():
            return attribute.value_bytes.decode(errors="replace")
        case ir.ArrayAttr():
            return [*map(python_value, attribute)]
        case ir.DictAttr():
            return {entry.name: python_value(entry.attr) for entry in attribute}
    kind = next((kind for kind in _ENUMS if kind.isinstance(attribute)), None)
    return kind(attribute).value if kind else str(attribute)


def _elements(attribute: Any) -> np.ndarray:
    """One value for many elements is kept once, in an array whose strides are 0."""
    dtype, shape = element_type(attribute.type), attribute.type.shape
    is_repeated = attribute.is_splat and len(attribute) > SMALL
    if dtype.isbuiltin == 1 and not is_repeated:
        return dense_values(attribute, dtype)
    # MLIR's bindings give no access to these, but its printer loses nothing.
    text = str(attribute).rpartition("> :")[0].removeprefix("dense<")
    if text.startswith('"'):
        return from_bytes(bytes.fromhex(text[3:-1]), dtype).reshape(shape)
    values = np.array([_literal(item, dtype) for item in re.findall(r"[^][, ]+", text)], dtype)
    return np.broadcast_to(values[0], shape) if attribute.is_splat else values.reshape(shape)


def _literal(text: str, dtype: DType) -> Any:
    if text.startswith("0x"):
        return np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype)[()]
    if dtype == dtypes.bool_:
        return text == "true"
    return float(text) if dtypes.is_float(dtype) else int(text)


def from_bytes(data: bytes, dtype: DType) -> np.ndarray:
    """Return elements as MLIR stores them: one of under 8 bits has a byte to itself."""
    if dtype.itemsize > 1:
        return np.frombuffer(data, dtype).copy()
    stored = np.frombuffer(data, np.uint8)
    if dtype == dtypes.bool_:
        return stored != 0
    return (stored & 2 ** dtypes.bit_width(dtype) - 1).view(dtype)
