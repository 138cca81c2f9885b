"""Turn run-time numbers into sizes where an operator's schema asks for integers."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import mul
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number, as_tensor, demanded
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.dynamic_integers import signed_size
from strop.mhlo_builder.core.sizes import LARGEST_AXIS
from strop.support.pytree import found, mapped

from ..ir.graph import Operation

_RESHAPES = ("aten::view", "aten::reshape", "aten::_unsafe_view")
_EXPANDS = ("aten::expand", "aten::broadcast_to")


def with_sizes(operation: Operation, values: list[Any]) -> list[Any]:
    declared = zip(operation.traits.names, operation.traits.types, strict=True)
    for n, (name, kind) in enumerate(declared):
        if not found(values[n], Number):
            continue
        match kind.removeprefix("Optional[").rstrip("]"):
            case "int" if operation.kind == "aten::slice":  # its ends may lie anywhere
                values[n] = signed_size(hlo.clamp(values[n], -LARGEST_AXIS, LARGEST_AXIS))
            case "List[int" if operation.kind in _RESHAPES and -1 not in found(values[n], int):
                values[n] = _inferred(values[n], values[0].size)
            case "List[int" if operation.kind in _EXPANDS:
                values[n] = _kept(values[n], values[0].shape)
            case "List[int" if re.search("size|shape|repeats", name):
                values[n] = mapped(values[n], Number, hlo.size_from)
            case "int" | "List[int":
                values[n] = mapped(values[n], Number, signed_size)
            case "bool":
                values[n] = demanded(values[n])
    return values


def _inferred(shape: Sequence[Any], total: Dim) -> list[Dim]:
    """A -1 takes what the others leave. Where that is not defined it stays, and the call raises."""
    sizes = list(shape)
    for axis, x in enumerate(shape):
        if isinstance(x, Number):
            others = (as_tensor(y) for n, y in enumerate(shape) if n != axis)
            rest = reduce(mul, (hlo.maximum(y, 0) for y in others), as_tensor(1))
            left = hlo.floor_divide(as_tensor(total), hlo.maximum(rest, 1))
            sizes[axis] = _size(as_tensor(x), hlo.where(rest > 0, left, -1))
    return sizes


def _kept(shape: Sequence[Any], old: Sequence[Dim]) -> list[Dim]:
    """A -1 keeps the size of an axis that is there already."""
    before = [*[-1] * len(shape), *old][-len(shape) :]
    return [
        _size(as_tensor(x), as_tensor(size)) if isinstance(x, Number) else x
        for x, size in zip(shape, before, strict=True)
    ]


def _size(x: Tensor, otherwise: Tensor) -> Dim:
    return hlo.size_from(hlo.where(x == -1, otherwise, x))
