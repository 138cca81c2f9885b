"""Softmax, norms and the normalization layers. Narrow floats are computed in float32."""

import math

from ..core.shapes import normalize_axes, require_at_least, require_equal
from ..core.sizes import Dim
from ..core.tensor import Tensor
from ..ops.custom_gradients import custom_vjp, stop_gradient
from ..ops.elementwise import exp, log, log1p, maximum, rsqrt, sigmoid, sqrt, where, widen
from ..ops.movement import broadcast_in_dim, reshape, squeeze
from ..ops.reduction import Axes, amax, amin, mean, sum, variance
from .subgradients import flat_at_zero


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    return widen(x) - stop_gradient(amax(widen(x), axes, keepdims=True))


def softmax(x: Tensor, axes: Axes) -> Tensor:
    """Return the exponentials as shares of their sum over the axes."""
    axes = normalize_axes(axes, x.ndim)
    weights = exp(_shifted(x, axes))
    return (weights * (1 / sum(weights, axes, keepdims=True))).astype(x.dtype)


def log_softmax(x: Tensor, axes: Axes) -> Tensor:
    """Return the logarithm of `softmax`, without its underflow."""
    axes = normalize_axes(axes, x.ndim)
    shifted = _shifted(x, axes)
    return (shifted - log(sum(exp(shifted), axes, keepdims=True))).astype(x.dtype)


def log_sum_exp(x: Tensor, axes: Axes, keepdims: bool = False) -> Tensor:
    axes = normalize_axes(axes, x.ndim)
    y = _log_sum_exp(widen(x), axes).astype(x.dtype)
    return y if keepdims else squeeze(y, axes)


def _log_sum_exp_backward(g: Tensor, x: Tensor, axes: Axes) -> Tensor:
    return g * exp(x - _log_sum_exp(x, axes))


@custom_vjp(_log_sum_exp_backward)
def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    largest = amax(x, axes, keepdims=True)
    shift = where(abs(largest) < math.inf, largest, 0)
    return log(sum(exp(x - shift), axes, keepdims=True)) + shift


def _log_add_exp_backward(g: Tensor, x: Tensor, y: Tensor, unit: float = 1) -> list[Tensor]:
    lead = where(x == y, 0, x - y) * unit
    return [g * sigmoid(lead), g * sigmoid(-lead)]


@custom_vjp(_log_add_exp_backward)
def log_add_exp(x: Tensor, y: Tensor, unit: float = 1) -> Tensor:
    """Return `log(exp(x) + exp(y))`, in the base whose natural logarithm is `unit`."""
    gap = where(x == y, 0, abs(x - y))  # equal infinities have no difference
    return maximum(x, y) + log1p(exp(gap * -unit)) / unit


def p_norm(x: Tensor, p: float, axes: Axes, keepdims: bool = False) -> Tensor:
    """Return the norm in the type of `x`. For a `p` of 0 it counts the elements that are not 0."""
    if math.isinf(p):
        return (amax if p > 0 else amin)(abs(x), axes, keepdims)
    if p == 0:
        return sum((x != 0).astype(x.dtype), axes, keepdims)
    return root(sum(x * x if p == 2 else abs(flat_at_zero(x)) ** p, axes, keepdims), p)


def root(total: Tensor, p: float) -> Tensor:
    """Return the norm, given the sum of the powers."""
    return sqrt(flat_at_zero(total)) if p == 2 else flat_at_zero(total) ** (1 / p)


def moments(x: Tensor, axes: Axes, epsilon: float, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Return the mean, and the factor that standardizes, in the compute type."""
    wide, axes = widen(x), normalize_axes(axes, x.ndim)
    return mean(wide, axes, keepdims), rsqrt(variance(wide, axes, keepdims) + epsilon)


def inverse_rms(x: Tensor, axes: Axes, epsilon: float) -> Tensor:
    """Return the factor that makes the mean square 1, in the compute type. The axes are kept."""
    return rsqrt(mean(widen(x) * widen(x), axes, keepdims=True) + epsilon)


def layer_norm(
    x: Tensor, axes: Axes, scale: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    """Standardize over the axes, then apply a scale and a bias that broadcast against `x`."""
    center, factor = moments(x, axes, epsilon, keepdims=True)
    y = (widen(x) - center) * factor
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
    is_constant = not (center.varies or factor.varies or (bias is not None and bias.varies))
    if is_constant:  # one multiply-add
        offset = 0 if bias is None else bias.astype(wide.dtype)
        shift = offset - center.astype(wide.dtype) * factor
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
