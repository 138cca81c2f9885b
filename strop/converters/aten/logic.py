"""Comparisons, logic and selection."""

import math
import operator
from collections.abc import Callable

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Operand, Tensor

from .conventions import cast, promoted

Binary = Callable[[Tensor, Tensor], Tensor]


def _promoting(function: Binary) -> Binary:
    return lambda x, y: function(*promoted(x, y))


def _logical(function: Binary) -> Binary:
    return lambda x, y: function(x.astype(hlo.bool_), y.astype(hlo.bool_))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    converter(f"aten::{_name}.Tensor", f"aten::{_name}.Scalar")(
        _promoting(getattr(operator, _name))
    )

for _name, _function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
    _spellings = (f"__{_name}__", f"__i{_name}__", f"bitwise_{_name}")
    _keys = (f"aten::{name}.{overload}" for name in _spellings for overload in ("Tensor", "Scalar"))
    converter(*_keys)(_promoting(_function))
    converter(f"aten::logical_{_name}")(_logical(_function))


@converter("aten::bitwise_not")
def bitwise_not(x: Tensor) -> Tensor:
    return ~x


@converter("aten::logical_not")
def logical_not(x: Tensor) -> Tensor:
    return ~x.astype(hlo.bool_)


@converter("aten::isnan")
def isnan(x: Tensor) -> Tensor:
    return hlo.is_nan(x)


@converter("aten::isinf")
def isinf(x: Tensor) -> Tensor:
    return abs(x) == math.inf if hlo.is_float(x.dtype) else hlo.full(x.shape, False, hlo.bool_)


@converter("aten::isfinite")
def isfinite(x: Tensor) -> Tensor:
    return ~(isnan(x) | isinf(x))


@converter(
    "aten::where.self", "aten::where.Scalar", "aten::where.ScalarSelf", "aten::where.ScalarOther"
)
def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    return hlo.where(condition, *promoted(x, y))


@converter("aten::masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    if isinstance(value, Tensor):
        hlo.require_equal(value.ndim, 0, "the rank of the value to fill with and 0")
    elif x.dtype == hlo.float16 and isinstance(value, float) and 65504 < abs(value) < math.inf:
        raise hlo.ShapeError(f"{value} is not a value of {x.dtype}")
    return hlo.where(mask, cast(value, x.dtype), x)


def _above_diagonal(x: Tensor) -> Tensor:
    return hlo.iota(x.shape[-2:], 1) - hlo.iota(x.shape[-2:], 0)


@converter("aten::tril")
def tril(x: Tensor, diagonal: hlo.Dim) -> Tensor:
    return hlo.where(_above_diagonal(x) <= diagonal, x, 0)


@converter("aten::triu")
def triu(x: Tensor, diagonal: hlo.Dim) -> Tensor:
    return hlo.where(_above_diagonal(x) >= diagonal, x, 0)
