"""Comparisons, logic and selection."""

import math
import operator
from collections.abc import Callable
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Operand, Tensor
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.ops.creation import above_diagonal
from strop.mhlo_builder.ops.custom_gradients import no_derivative

from .arithmetic import add, mul
from .conventions import Binary, cast, fitting, float_type, promoted, result_type
from .numbers import number


def _promoting(function: Binary) -> Binary:
    return lambda x, y: function(*promoted(x, y))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _function = _promoting(getattr(operator, _name))
    converter(f"aten::{_name}.Tensor", f"aten::{_name}.Scalar")(_function)

_LOGIC: dict[str, Binary] = {"and": hlo.bitwise_and, "or": hlo.bitwise_or, "xor": hlo.bitwise_xor}
for _name, _function in _LOGIC.items():
    _spellings = (f"__{_name}__", f"__i{_name}__", f"bitwise_{_name}")
    _keys = (f"aten::{name}.{overload}" for name in _spellings for overload in ("Tensor", "Scalar"))
    converter(*_keys, f"aten::bitwise_{_name}.Scalar_Tensor")(_promoting(_function))

converter("aten::bitwise_left_shift", "aten::__lshift__")(_promoting(hlo.shift_left))
converter("aten::bitwise_right_shift", "aten::__rshift__")(_promoting(hlo.shift_right))
converter("aten::bitwise_not")(hlo.invert)
converter("aten::isnan")(hlo.is_nan)


@for_each({f"aten::logical_{name}": function for name, function in _LOGIC.items()})
def logical(function: Binary, x: Tensor, y: Tensor) -> Tensor:
    return function(x.astype(hlo.bool_), y.astype(hlo.bool_))


@converter("aten::logical_not")
def logical_not(x: Tensor) -> Tensor:
    return ~x.astype(hlo.bool_)


@converter("aten::isinf")
def isinf(x: Tensor) -> Tensor:
    return abs(x) == math.inf if hlo.is_float(x.dtype) else hlo.full(x.shape, False, hlo.bool_)


@for_each({"aten::isposinf": hlo.greater, "aten::isneginf": hlo.less})
def is_signed_infinity(side: Callable[..., Tensor], x: Tensor) -> Tensor:
    return isinf(x) & side(x, 0)


@converter("aten::isfinite")
def isfinite(x: Tensor) -> Tensor:
    return ~(hlo.is_nan(x) | isinf(x))


@converter("aten::isclose")
def isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    if x.dtype != y.dtype:
        raise hlo.ShapeError(f"isclose needs one element type, not {x.dtype} and {y.dtype}")
    if rtol < 0 or atol < 0:
        raise hlo.ShapeError(f"tolerances must not be negative, but are {rtol} and {atol}")
    a, b = (cast(each, float_type(x)) for each in (x, y))
    allowed, error = add(abs(mul(b, rtol)), atol), abs(a - b)
    is_close = (x == y) | (isfinite(error) & (error <= allowed))
    return is_close | (hlo.is_nan(x) & hlo.is_nan(y)) if equal_nan else is_close


@converter("aten::allclose")
def allclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> Any:
    return number(hlo.amin(isclose(x, y, rtol, atol, equal_nan)))


@converter("aten::equal")
def equal(x: Tensor, y: Tensor) -> Any:
    if x.ndim != y.ndim or not all(map(hlo.same_size, x.shape, y.shape)):
        return False
    return number(hlo.amin(hlo.equal(*promoted(x, y))))


@converter("aten::heaviside")
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return no_derivative(hlo.where(x == 0, at_zero, (x > 0).astype(x.dtype)), x, at_zero)


@converter(
    "aten::where.self", "aten::where.Scalar", "aten::where.ScalarSelf", "aten::where.ScalarOther"
)
def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    dtype = result_type(x, y)
    return hlo.where(condition, *promoted(fitting(x, dtype), fitting(y, dtype)))


@converter("aten::masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    if isinstance(value, Tensor):
        require_rank(value, 0, "the value to fill with")
    elif x.dtype == hlo.float16 and isinstance(value, float) and 65504 < abs(value) < math.inf:
        raise hlo.ShapeError(f"{value} is not a value of {x.dtype}")
    return hlo.where(mask, cast(fitting(value, x.dtype), x.dtype), x)


@for_each({"aten::tril": hlo.less_equal, "aten::triu": hlo.greater_equal})
def triangle(side: Callable[..., Tensor], x: Tensor, diagonal: hlo.Dim) -> Tensor:
    return hlo.where(side(above_diagonal(x.shape), diagonal), x, 0)
