"""Activations."""

import math
from collections.abc import Callable

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Operand, Scalar, Tensor
from strop.mhlo_builder.composites import activations
from strop.mhlo_builder.ops.custom_gradients import differentiated_as

from .conventions import (
    axes_of,
    cast,
    element_type,
    fitting,
    float_type,
    for_arithmetic,
    require_float,
    require_numeric,
)


def _wide(x: Tensor, *parameters: Operand) -> list[Tensor]:
    return for_arithmetic(require_float(x.dtype), x, *parameters)


@converter("aten::relu")
def relu(x: Tensor) -> Tensor:
    require_numeric(x.dtype)
    return hlo.maximum(x, 0)


@converter("aten::relu6")
def relu6(x: Tensor) -> Tensor:
    return activations.hardtanh(x, low=0, high=6)


@converter("aten::hardtanh")
def hardtanh(x: Tensor, low: Scalar, high: Scalar) -> Tensor:
    if x.dtype.kind == "u" and low < 0:
        raise hlo.ShapeError(f"the bound {low} is not a value of {x.dtype}")
    least, greatest = (cast(fitting(bound, x.dtype), x.dtype) for bound in (low, high))
    return activations.hardtanh(x, low=least, high=greatest)


@converter("aten::leaky_relu")
def leaky_relu(x: Tensor, slope: Scalar) -> Tensor:
    wide, factor = _wide(x, slope)
    return hlo.where(x > 0, x, (wide * factor).astype(x.dtype))


@converter("aten::prelu")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    slope = hlo.reshape(weight, [-1, *[1] * (x.ndim - 2)] if x.ndim > 1 else [])
    return hlo.where(x > 0, x, x * hlo.broadcast_to(slope, x.shape))


@converter("aten::elu")
def elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    wide, depth, outer, inner = _wide(x, alpha, scale, input_scale)
    return (hlo.where(wide <= 0, hlo.expm1(wide * inner) * depth, wide) * outer).astype(x.dtype)


@converter("aten::selu")
def selu(x: Tensor) -> Tensor:
    return elu(x, 1.6732632423543772, 1.0507009873554805, 1)


@converter("aten::celu")
def celu(x: Tensor, alpha: float) -> Tensor:
    if alpha == 0:
        raise hlo.ShapeError("celu's alpha must not be 0")
    return elu(x, alpha, 1, 1 / alpha)


@converter("aten::gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise hlo.ShapeError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return hlo.gelu(x, approximate=approximate == "tanh")


@converter("aten::silu")
def silu(x: Tensor) -> Tensor:
    return (hlo.widen(x) * hlo.sigmoid(hlo.widen(x))).astype(x.dtype)


@converter("aten::mish")
@differentiated_as(lambda x: x * hlo.tanh(activations.softplus(x)))
def mish(x: Tensor) -> Tensor:
    return (hlo.widen(x) * hlo.tanh(hlo.log1p(hlo.exp(hlo.widen(x))))).astype(x.dtype)


@converter("aten::glu")
def glu(x: Tensor, dim: int) -> Tensor:
    half = x.shape[hlo.normalize_axis(dim, x.ndim)] // 2
    values, gates = hlo.split(hlo.widen(x), [half, half], dim)
    return (values * hlo.sigmoid(gates)).astype(x.dtype)


@converter("aten::log_sigmoid")
@hlo.custom_vjp(lambda g, x: g * hlo.sigmoid(-x))
def log_sigmoid(x: Tensor) -> Tensor:
    wide = hlo.widen(x)
    return (hlo.minimum(wide, 0) - hlo.log1p(hlo.exp(-abs(wide)))).astype(x.dtype)


@converter("aten::hardsigmoid")
@hlo.custom_vjp(lambda g, x: hlo.where(abs(x) < 3, g / 6, 0))
def hardsigmoid(x: Tensor) -> Tensor:
    require_float(x.dtype)
    return (relu6(hlo.widen(x) + 3) / 6).astype(x.dtype)


@converter("aten::hardswish")
def hardswish(x: Tensor) -> Tensor:
    return (hlo.widen(x) * hardsigmoid(hlo.widen(x))).astype(x.dtype)


@converter("aten::softplus")
def softplus(x: Tensor, beta: Scalar, threshold: Scalar) -> Tensor:
    wide, factor, limit = _wide(x, beta, threshold)
    scaled = wide * factor
    return hlo.where(scaled > limit, x, (hlo.log1p(hlo.exp(scaled)) / factor).astype(x.dtype))


@for_each({"aten::softmax.int": hlo.softmax, "aten::log_softmax.int": hlo.log_softmax})
def softmax(function: Callable[..., Tensor], x: Tensor, dim: int, dtype: int | None) -> Tensor:
    return function(x.astype(element_type(dtype, x.dtype)), axes_of(x, dim))


@for_each({"aten::_softmax": hlo.softmax, "aten::_log_softmax": hlo.log_softmax})
def native_softmax(function: Callable[..., Tensor], x: Tensor, dim: int, widens: bool) -> Tensor:
    return softmax(function, hlo.widen(x) if widens else x, dim, None)


def _safe_softmax_backward(g: Tensor, x: Tensor, dim: int, dtype: int | None) -> Tensor:
    y = safe_softmax(x, dim, dtype)
    return y * (g - hlo.sum(g * y, axes_of(x, dim), True))


@converter("aten::_safe_softmax")
@hlo.custom_vjp(_safe_softmax_backward)
def safe_softmax(x: Tensor, dim: int, dtype: int | None) -> Tensor:
    is_masked = hlo.amin(cast(x, float_type(x)) == -math.inf, axes_of(x, dim), True)
    return hlo.where(is_masked, 0, softmax(hlo.softmax, x, dim, dtype))


@converter("aten::threshold")
def threshold(x: Tensor, limit: Scalar, value: Scalar) -> Tensor:
    wide, limit, value = hlo.widen(x), fitting(limit, x.dtype), fitting(value, x.dtype)
    return hlo.where(wide <= cast(limit, wide.dtype), cast(value, x.dtype), x)


@converter("aten::hardshrink")
def hardshrink(x: Tensor, limit: Scalar) -> Tensor:
    return hlo.where(abs(x) <= cast(limit, require_float(x.dtype)), 0, x)


@converter("aten::softshrink")
def softshrink(x: Tensor, limit: Scalar) -> Tensor:
    if limit < 0:
        raise hlo.ShapeError(f"softshrink's lambda must not be negative, but is {limit}")
    wide, gap = _wide(x, limit)
    return hlo.where(abs(wide) <= gap, 0, wide - hlo.sign(wide) * gap).astype(x.dtype)
