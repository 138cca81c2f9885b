"""Arithmetic, comparisons and conversions. What the specification leaves open is as in XLA."""

import math
from collections.abc import Callable

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import DType, Tensor
from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.builder import is_differentiating
from strop.mhlo_builder.ops.elementwise import uniform_value
from strop.mhlo_builder.special.floats import signbit

from .idioms import as_log_add_exp, as_logistic

_AS_THE_BUILDERS: dict[str, Callable[..., Tensor]] = {
    "abs": hlo.abs,
    "and": hlo.bitwise_and,
    "atan2": hlo.atan2,
    "ceil": hlo.ceil,
    "cosine": hlo.cos,
    "exponential": hlo.exp,
    "exponential_minus_one": hlo.expm1,
    "floor": hlo.floor,
    "log": hlo.log,
    "log_plus_one": hlo.log1p,
    "logistic": hlo.sigmoid,
    "multiply": hlo.multiply,
    "negate": hlo.negate,
    "not": hlo.invert,
    "or": hlo.bitwise_or,
    "power": hlo.power,
    "round_nearest_even": hlo.round_even,
    "rsqrt": hlo.rsqrt,
    "shift_left": hlo.shift_left,
    "sign": hlo.sign,
    "sine": hlo.sin,
    "sqrt": hlo.sqrt,
    "subtract": hlo.subtract,
    "tan": hlo.tan,
    "tanh": hlo.tanh,
    "xor": hlo.bitwise_xor,
}
for _name, _function in _AS_THE_BUILDERS.items():
    converter(f"stablehlo::{_name}")(_function)


@converter("stablehlo::add")
def add(x: Tensor, y: Tensor) -> Tensor:
    if is_differentiating() and (whole := as_log_add_exp(x, y)) is not None:
        return whole
    return x + y


def _may_be_zero(divisor: Tensor) -> bool:
    return hlo.is_integer(divisor.dtype) and not uniform_value(divisor)


@converter("stablehlo::divide")
def divide(x: Tensor, y: Tensor) -> Tensor:
    if is_differentiating() and (whole := as_logistic(x, y)) is not None:
        return whole
    return hlo.where(y == 0, ~hlo.constant(0, x.dtype), x / y) if _may_be_zero(y) else x / y


@converter("stablehlo::remainder")
def remainder(x: Tensor, y: Tensor) -> Tensor:
    return hlo.where(y == 0, x, hlo.fmod(x, y)) if _may_be_zero(y) else hlo.fmod(x, y)


def _extreme(pick: Callable[..., Tensor], x: Tensor, y: Tensor, *, negative_wins: bool) -> Tensor:
    """Count -0 as less than 0. Of two equal operands, the builder picks the first."""
    if not hlo.is_float(x.dtype):
        return pick(x, y)
    for fixed, other in ((y, x), (x, y)):
        if (value := uniform_value(fixed)) is not None:
            wins = value == 0 and np.signbit(value) == negative_wins
            return pick(fixed, other) if wins else pick(other, fixed)
    return hlo.where(signbit(x) == negative_wins, pick(x, y), pick(y, x))


@converter("stablehlo::maximum")
def maximum(x: Tensor, y: Tensor) -> Tensor:
    return _extreme(hlo.maximum, x, y, negative_wins=False)


@converter("stablehlo::minimum")
def minimum(x: Tensor, y: Tensor) -> Tensor:
    """It takes the gradient at a tie with a number, which `maximum` does not.

    So a function that is put together from both sides of that number keeps its slope there.
    """
    least = _extreme(hlo.minimum, x, y, negative_wins=True)
    if is_differentiating() and hlo.is_float(x.dtype) and uniform_value(y) is not None:
        return hlo.where(x == y, x, least)
    return least


@converter("stablehlo::clamp")
def clamp(low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return minimum(maximum(x, low), high)


def total_order(x: Tensor) -> Tensor:
    """Return integers in IEEE's total order: -NaN is first, -0 before 0, and NaN last."""
    if not hlo.is_float(x.dtype):
        return x
    x = hlo.widen(x)
    bits = hlo.bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))
    return hlo.where(bits < 0, bits ^ dtypes.extremes(bits.dtype)[1], bits)


_COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "EQ": lambda x, y: x == y,
    "NE": lambda x, y: x != y,
    "LT": lambda x, y: x < y,
    "LE": lambda x, y: x <= y,
    "GT": lambda x, y: x > y,
    "GE": lambda x, y: x >= y,
}


@converter("stablehlo::compare")
def compare(
    x: Tensor, y: Tensor, *, comparison_direction: str, compare_type: str = "NOTYPE"
) -> Tensor:
    if compare_type == "TOTALORDER":
        x, y = total_order(x), total_order(y)
    elif hlo.is_integer(x.dtype) and compare_type == (
        "SIGNED" if dtypes.is_unsigned(x.dtype) else "UNSIGNED"
    ):
        raise UnsupportedError(f"it compares {x.dtype} as {compare_type}")
    return _COMPARISONS[comparison_direction](x, y)


@converter("stablehlo::convert")
def convert(x: Tensor, *, dtype: DType) -> Tensor:
    """A float beyond an integer's range gives the nearest integer, and NaN gives 0."""
    if not (hlo.is_float(x.dtype) and hlo.is_integer(dtype)):
        return x.astype(dtype)
    x, (least, greatest) = hlo.widen(x), dtypes.extremes(dtype)
    inside = hlo.where(x <= float(least), least, x.astype(dtype))
    return hlo.where(hlo.is_nan(x), 0, hlo.where(x >= float(greatest + 1), greatest, inside))


@converter("stablehlo::is_finite")
def is_finite(x: Tensor) -> Tensor:
    return abs(hlo.widen(x)) < math.inf


@converter("stablehlo::round_nearest_afz")
def round_away(x: Tensor) -> Tensor:
    whole = hlo.trunc(x)
    return hlo.where(abs(x - whole) >= 0.5, whole + hlo.sign(x), whole)


def _cube_root_backward(g: Tensor, x: Tensor) -> Tensor:
    return g / (3 * cube_root(x) ** 2)


@converter("stablehlo::cbrt")
@hlo.custom_vjp(_cube_root_backward)
def cube_root(x: Tensor) -> Tensor:
    size = abs(hlo.widen(x))
    root = size ** (1 / 3)
    root -= (root - size / (root * root)) / 3  # Newton's step, as 1/3 was rounded
    root = root.astype(x.dtype)
    return hlo.where(is_finite(x) & (x != 0), hlo.where(x < 0, -root, root), x)
