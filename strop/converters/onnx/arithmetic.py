"""Element-wise arithmetic."""

from collections.abc import Callable
from functools import reduce

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor


@converter("onnx::Add", since=7)
def add(a: Tensor, b: Tensor) -> Tensor:
    return a + b


@converter("onnx::Sub", since=7)
def sub(a: Tensor, b: Tensor) -> Tensor:
    return a - b


@converter("onnx::Mul", since=7)
def mul(a: Tensor, b: Tensor) -> Tensor:
    return a * b


def _divisor(b: Tensor) -> Tensor:
    if hlo.is_integer(b.dtype):
        hlo.check(b != 0, "integer division by zero")
    return b


@converter("onnx::Div", since=7)
def div(a: Tensor, b: Tensor) -> Tensor:
    return a / _divisor(b)


@converter("onnx::Mod", since=10)
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return hlo.fmod(a, _divisor(b)) if fmod else a % _divisor(b)


@converter("onnx::Pow", since=7)
def pow(base: Tensor, exponent: Tensor) -> Tensor:
    if hlo.is_integer(base.dtype):
        common = hlo.float64 if hlo.is_float(exponent.dtype) else hlo.int64
    else:
        common = hlo.float64 if exponent.dtype == hlo.float64 else hlo.compute_type(base.dtype)
    return (base.astype(common) ** exponent.astype(common)).astype(base.dtype)


@converter("onnx::Max", since=6)
def maximum(*tensors: Tensor) -> Tensor:
    return reduce(hlo.maximum, tensors)


@converter("onnx::Min", since=6)
def minimum(*tensors: Tensor) -> Tensor:
    return reduce(hlo.minimum, tensors)


@converter("onnx::Sum", since=6)
def total(*tensors: Tensor) -> Tensor:
    return reduce(hlo.add, tensors)


@converter("onnx::Clip", since=6)
def clip_6(x: Tensor, *, min: float = -3.402823466e38, max: float = 3.402823466e38) -> Tensor:
    return hlo.clamp(x, min, max)


@converter("onnx::Clip", since=11)
def clip(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    return hlo.clamp(
        x, *(None if bound is None else hlo.reshape(bound, []) for bound in (low, high))
    )


@converter("onnx::Erf", since=9)
def erf(x: Tensor) -> Tensor:
    return hlo.erf(x if hlo.is_float(x.dtype) else x.astype(hlo.float32)).astype(x.dtype)


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x)


for _name in (
    "Abs",
    "Ceil",
    "Cos",
    "Exp",
    "Floor",
    "Log",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sqrt",
    "Tan",
    "Tanh",
):
    converter(f"onnx::{_name}", since=6)(_unary(getattr(hlo, _name.lower())))
converter("onnx::Neg", since=6)(_unary(hlo.negate))
converter("onnx::Reciprocal", since=6)(_unary(lambda x: 1 / x))
converter("onnx::Round", since=11)(_unary(hlo.round_even))
