"""Create StableHLO's types, attributes and operations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.dtypes import DType
from ..core.sizes import Dim
from .mlir import ir, stablehlo


def tensor_type(shape: Sequence[Dim], dtype: DType) -> Any:
    axes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    return ir.Type.parse(f"tensor<{axes}{dtypes.MLIR_NAMES[dtype]}>")


def array(values: Sequence[Any]) -> Any:
    return ir.DenseI64ArrayAttr.get(list(values))


def integer(value: int) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def op(name: str, result: Any, *operands: Any, **attributes: Any) -> Any:
    return ir.Operation.create(f"stablehlo.{name}", [result], operands, attributes).result


def dense_attribute(values: np.ndarray) -> Any:
    bits = np.ascontiguousarray(values).reshape(-1).view(f"u{values.itemsize}")
    return ir.DenseElementsAttr.get(bits, type=tensor_type(values.shape, values.dtype))


def dense_values(attribute: Any, dtype: DType) -> np.ndarray:
    """Return the elements of a dense attribute of any of numpy's own types."""
    return np.array(attribute, dtype).reshape(attribute.type.shape)


def constant(value: Any, dtype: DType) -> Any:
    if dtype == dtypes.bfloat16 or dtype in dtypes.NARROW:  # MLIR's bindings cannot read it back
        wide = constant(value, dtypes.compute_type(dtype))
        return op("convert", tensor_type(np.shape(value), dtype), wide)
    elements = dense_attribute(np.array(value, dtype))
    return op("constant", elements.type, value=elements)


def effect(target: str, operands: Sequence[Any], message: str = "") -> None:
    attributes = {
        "call_target_name": ir.StringAttr.get(target),
        "backend_config": ir.StringAttr.get(message),
        "has_side_effect": ir.BoolAttr.get(True),
    }
    ir.Operation.create("stablehlo.custom_call", [], operands, attributes)


@contextmanager
def block(region: Any, types: Sequence[Any]) -> Iterator[Sequence[Any]]:
    body = region.blocks.append(*types)
    with ir.InsertionPoint(body):
        yield list(body.arguments)


def give(values: Sequence[Any]) -> None:
    ir.Operation.create("stablehlo.return", operands=values)


def compare(direction: str, a: Any, b: Any) -> Any:
    which = stablehlo.ComparisonDirectionAttr.get(direction)
    return op("compare", tensor_type((), dtypes.bool_), a, b, comparison_direction=which)


def as_types(values: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """Forget or state sizes, so that all ways through a branch or a loop give one type."""
    return [x if x.type == t else op("convert", t, x) for x, t in zip(values, types, strict=True)]


def custom(target: str, result: Any, operand: Any, **texts: str) -> Any:
    attributes = {key: ir.StringAttr.get(text) for key, text in texts.items()}
    if target.startswith("mhlo."):  # without these, XLA looks for a function of that name
        attributes |= {"mhlo.attributes": ir.DictAttr.get({}), "mhlo.version": integer(1)}
    return op(
        "custom_call", result, operand, call_target_name=ir.StringAttr.get(target), **attributes
    )
