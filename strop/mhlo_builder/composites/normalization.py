"""Softmax and the normalization layers. Narrow floats are computed in float32."""

import math

from ..elementwise import exp, log, rsqrt, where, widen
from ..hooks import stop_gradient
from ..movement import broadcast_in_dim, reshape
from ..reduction import Axes, amax, mean, sum, variance
from ..shapes import normalize_axes, require_at_least, require_equal
from ..sizes import Dim
from ..tensor import Tensor


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    return widen(x) - stop_gradient(amax(widen(x), axes, keepdims=True))


def softmax(x: Tensor, axes: Axes) -> Tensor:
    axes = normalize_axes(axes, x.ndim)
    weights = exp(_shifted(x, axes))
    return (weights * (1 / sum(weights, axes, keepdims=True))).astype(x.dtype)


def log_softmax(x: Tensor, axes: Axes) -> Tensor:
    axes = normalize_axes(axes, x.ndim)
    shifted = _shifted(x, axes)
    return (shifted - log(sum(exp(shifted), axes, keepdims=True))).astype(x.dtype)


def log_sum_exp(x: Tensor, axes: Axes, keepdims: bool = False) -> Tensor:
    axes = normalize_axes(axes, x.ndim)
    largest = stop_gradient(amax(widen(x), axes, keepdims=True))
    shift = where(abs(largest) < math.inf, largest, 0)
    y = log(sum(exp(widen(x) - shift), axes, keepdims))
    return (y + reshape(shift, y.shape)).astype(x.dtype)


def layer_norm(
    x: Tensor, axes: Axes, scale: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    """Standardize over the axes, then apply a scale and a bias that broadcast against `x`."""
    wide, axes = widen(x), normalize_axes(axes, x.ndim)
    y = (wide - mean(wide, axes, True)) * rsqrt(variance(wide, axes, True) + epsilon)
    y = y if scale is None else y * scale.astype(y.dtype)
    return (y if bias is None else y + bias.astype(y.dtype)).astype(x.dtype)


def batch_norm(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    center: Tensor,
    spread: Tensor,
    epsilon: float,
) -> Tensor:
    """Standardize axis 1 with a given mean and variance per channel."""
    wide = widen(x)
    factor = rsqrt(spread.astype(wide.dtype) + epsilon)
    factor = factor if scale is None else factor * scale.astype(wide.dtype)
    if not (
        center.varies or factor.varies or (bias is not None and bias.varies)
    ):  # one multiply-add
        shift = (0 if bias is None else bias.astype(wide.dtype)) - center.astype(
            wide.dtype
        ) * factor
        return (wide * _per_channel(factor, wide) + _per_channel(shift, wide)).astype(x.dtype)
    y = (wide - _per_channel(center, wide)) * _per_channel(factor, wide)
    return (y if bias is None else y + _per_channel(bias, wide)).astype(x.dtype)


def group_norm(
    x: Tensor, groups: Dim, scale: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    """Standardize each sample's groups of channels, then apply a scale and a bias per channel."""
    require_at_least(x.ndim, 2, "the rank of the normalized tensor")
    batch, channels, *spatial = x.shape
    grouped = reshape(widen(x), [batch, groups, channels // groups, *spatial])
    y = reshape(layer_norm(grouped, range(2, grouped.ndim), None, None, epsilon), x.shape)
    y = y if scale is None else y * _per_channel(scale, y)
    return (y if bias is None else y + _per_channel(bias, y)).astype(x.dtype)


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    spread = broadcast_in_dim(values.astype(x.dtype), x.shape, [1])
    require_equal(values.size, x.shape[1], "the layer's and the input's channels")
    return spread
