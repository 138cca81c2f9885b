"""Element-wise arithmetic."""

from collections.abc import Callable

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Operand, Scalar, Tensor

from .conventions import cast, float_type, for_arithmetic, promoted, result_type


def _combining(
    function: Callable[[Tensor, Tensor], Tensor], x: Operand, y: Operand, alpha: Scalar
) -> Tensor:
    dtype = result_type(x, y)
    if isinstance(alpha, float) and not hlo.is_float(dtype):
        raise hlo.ShapeError(f"alpha must be an integer for {dtype}, but is {alpha}")
    a, b, factor = for_arithmetic(dtype, x, y, alpha)
    return function(a, b * factor).astype(dtype)


@converter("aten::add.Tensor", "aten::add.Scalar")
def add(x: Operand, y: Operand, alpha: Scalar = 1) -> Tensor:
    return _combining(hlo.add, x, y, alpha)


@converter("aten::sub.Tensor", "aten::sub.Scalar")
def sub(x: Operand, y: Operand, alpha: Scalar = 1) -> Tensor:
    return _combining(hlo.subtract, x, y, alpha)


@converter("aten::rsub.Tensor", "aten::rsub.Scalar")
def rsub(x: Operand, y: Operand, alpha: Scalar = 1) -> Tensor:
    return sub(y, x, alpha)


@converter("aten::mul.Tensor", "aten::mul.Scalar")
def mul(x: Operand, y: Operand) -> Tensor:
    dtype = result_type(x, y)
    return hlo.multiply(*for_arithmetic(dtype, x, y)).astype(dtype)


def _dividing(function: Callable[[Tensor, Tensor], Tensor], x: Operand, y: Operand) -> Tensor:
    dtype = result_type(x, y)
    a, b = for_arithmetic(dtype, x, y)
    if not hlo.is_float(dtype):
        hlo.check(b != 0, "integer division by zero")
    return function(a, b).astype(dtype)


@converter("aten::div.Tensor", "aten::div.Scalar", "aten::div.Tensor_mode", "aten::div.Scalar_mode")
def div(x: Operand, y: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode == "floor":
        return floor_divide(x, y)
    if rounding_mode == "trunc":
        if not hlo.is_float(result_type(x, y)):
            return _dividing(hlo.divide, x, y)
        # PyTorch rounds a narrow quotient first, unless the divisor is a single number.
        if isinstance(y, Tensor) and y.size != 1:
            return hlo.trunc(div(x, y))
        return _dividing(lambda a, b: hlo.trunc(a / b), x, y)
    if rounding_mode is not None:
        raise hlo.ShapeError(f"there is no rounding mode {rounding_mode!r}")
    dtype = float_type(x, y)
    return hlo.divide(*for_arithmetic(dtype, x, y)).astype(dtype)


@converter("aten::floor_divide.default", "aten::floor_divide.Scalar")
def floor_divide(x: Operand, y: Operand) -> Tensor:
    return _dividing(hlo.floor_divide, x, y)


@converter("aten::remainder.Tensor", "aten::remainder.Scalar", "aten::remainder.Scalar_Tensor")
def remainder(x: Operand, y: Operand) -> Tensor:
    return _dividing(hlo.mod, *promoted(x, y))


@converter("aten::fmod.Tensor", "aten::fmod.Scalar")
def fmod(x: Operand, y: Operand) -> Tensor:
    return _dividing(hlo.fmod, *promoted(x, y))


@converter("aten::pow.Tensor_Scalar", "aten::pow.Tensor_Tensor", "aten::pow.Scalar")
def pow(x: Operand, exponent: Operand) -> Tensor:
    dtype = result_type(x, exponent)
    base, power = for_arithmetic(dtype, x, exponent)
    if isinstance(exponent, float) and abs(exponent) == 0.5:  # PyTorch takes the root, NaN at -inf
        return (hlo.sqrt(base) if exponent > 0 else hlo.rsqrt(base)).astype(dtype)
    if not isinstance(exponent, Tensor) and not hlo.is_float(dtype):
        hlo.require_at_least(
            int(exponent) if isinstance(exponent, float) else exponent, 0, "an integer's exponent"
        )
    return (base**power).astype(dtype)


@converter("aten::square")
def square(x: Tensor) -> Tensor:
    return pow(x, 2)


@converter("aten::maximum", "aten::max.other")
def maximum(x: Tensor, y: Tensor) -> Tensor:
    return hlo.maximum(*promoted(x, y))


@converter("aten::minimum", "aten::min.other")
def minimum(x: Tensor, y: Tensor) -> Tensor:
    return hlo.minimum(*promoted(x, y))


@converter("aten::clamp", "aten::clip")
def clamp(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    if low is None and high is None:
        raise hlo.ShapeError("clamp needs a lower or an upper bound")
    dtype = result_type(x, *(bound for bound in (low, high) if bound is not None))
    return hlo.clamp(
        x.astype(dtype), *(None if bound is None else cast(bound, dtype) for bound in (low, high))
    )


@converter("aten::clamp_min")
def clamp_min(x: Tensor, low: Operand) -> Tensor:
    return clamp(x, low, None)


@converter("aten::clamp_max")
def clamp_max(x: Tensor, high: Operand) -> Tensor:
    return clamp(x, None, high)


@converter("aten::neg")
def neg(x: Tensor) -> Tensor:
    return -x


@converter("aten::abs")
def absolute(x: Tensor) -> Tensor:
    return abs(x)


@converter("aten::sign")
def sign(x: Tensor) -> Tensor:
    return x if x.dtype == hlo.bool_ else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


@converter("aten::atan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    dtype = float_type(y, x)
    return hlo.atan2(cast(y, dtype), cast(x, dtype))


def _on_floats(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(cast(x, float_type(x)))


def _rounding(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x) if hlo.is_float(x.dtype) else x


for _name in (
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "rsqrt",
    "sin",
    "cos",
    "tan",
    "tanh",
    "erf",
    "sigmoid",
):
    converter(f"aten::{_name}")(_on_floats(getattr(hlo, _name)))
converter("aten::reciprocal")(_on_floats(lambda x: 1 / x))
converter("aten::floor")(_rounding(hlo.floor))
converter("aten::ceil")(_rounding(hlo.ceil))
converter("aten::trunc")(_rounding(hlo.trunc))
converter("aten::round.default")(_rounding(hlo.round_even))
