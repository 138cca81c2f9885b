"""Element-wise arithmetic."""

from collections.abc import Callable
from functools import reduce

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.subgradients import fair_maximum, fair_minimum
from strop.mhlo_builder.core.dtypes import compute_type
from strop.mhlo_builder.ops.checks import checked_divisor
from strop.mhlo_builder.ops.custom_gradients import straight_through
from strop.mhlo_builder.ops.elementwise import uniform_value
from strop.mhlo_builder.special import trigonometry

from .conventions import one_of, optional_scalar


@converter("onnx::Div", since=7)
def div(a: Tensor, b: Tensor) -> Tensor:
    return a / checked_divisor(b, a)


@converter("onnx::Mod", since=10)
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    one_of("fmod", fmod, 0, 1)
    if fmod:
        return hlo.fmod(a, checked_divisor(b, a))
    rest = a % checked_divisor(b, a)
    if hlo.is_integer(a.dtype):
        return rest
    # Even a zero has the divisor's sign.
    signed = hlo.where(b < 0, -abs(rest), abs(rest))
    return straight_through(hlo.where(rest == 0, signed, rest), rest)


@converter("onnx::Pow", since=7)
def pow(base: Tensor, exponent: Tensor) -> Tensor:
    if hlo.is_integer(base.dtype):
        common = hlo.float64 if hlo.is_float(exponent.dtype) else hlo.int64
    elif hlo.is_float(exponent.dtype) or uniform_value(exponent) in range(-64, 65):
        common = hlo.float64 if exponent.dtype == hlo.float64 else compute_type(base.dtype)
    else:
        common = hlo.float64  # float32 would round a large odd exponent to an even one
    return (base.astype(common) ** exponent.astype(common)).astype(base.dtype)


@for_each({"onnx::Max": fair_maximum, "onnx::Min": fair_minimum, "onnx::Sum": hlo.add}, since=6)
def variadic(combine: Callable[[Tensor, Tensor], Tensor], *tensors: Tensor) -> Tensor:
    return reduce(combine, tensors)


@converter("onnx::Mean", since=6)
def mean(*tensors: Tensor) -> Tensor:
    return (reduce(hlo.add, map(hlo.widen, tensors)) / len(tensors)).astype(tensors[0].dtype)


@converter("onnx::Clip", since=6)
def clip_6(x: Tensor, *, min: float = -3.402823466e38, max: float = 3.402823466e38) -> Tensor:
    return hlo.clamp(x, min, max)


@converter("onnx::Clip", since=11)
def clip(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    return hlo.clamp(x, optional_scalar(low), optional_scalar(high))


@converter("onnx::Erf", since=9)
def erf(x: Tensor) -> Tensor:
    return hlo.erf(x if hlo.is_float(x.dtype) else x.astype(hlo.float32)).astype(x.dtype)


for _name, _since, _function in (
    ("Abs", 6, hlo.abs),
    ("Acos", 7, trigonometry.acos),
    ("Acosh", 9, trigonometry.acosh),
    ("Add", 7, hlo.add),
    ("Asin", 7, trigonometry.asin),
    ("Asinh", 9, trigonometry.asinh),
    ("Atan", 7, trigonometry.atan),
    ("Atanh", 9, trigonometry.atanh),
    ("Ceil", 6, hlo.ceil),
    ("Cos", 7, hlo.cos),
    ("Cosh", 9, trigonometry.cosh),
    ("Exp", 6, hlo.exp),
    ("Expm1", 29, hlo.expm1),
    ("Floor", 6, hlo.floor),
    ("Log", 6, hlo.log),
    ("Log1p", 29, hlo.log1p),
    ("Mul", 7, hlo.multiply),
    ("Neg", 6, hlo.negate),
    ("Reciprocal", 6, lambda x: 1 / x),
    ("Round", 11, hlo.round_even),
    ("Sigmoid", 6, hlo.sigmoid),
    ("Sign", 9, hlo.sign),
    ("Sin", 7, hlo.sin),
    ("Sinh", 9, trigonometry.sinh),
    ("Sqrt", 6, hlo.sqrt),
    ("Sub", 7, hlo.subtract),
    ("Tan", 7, hlo.tan),
    ("Tanh", 6, hlo.tanh),
):
    converter(f"onnx::{_name}", since=_since)(_function)
