"""Normalization layers."""

from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.normalization import inverse_rms, moments, p_norm
from strop.mhlo_builder.composites.subgradients import flat_at_zero
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.ops.movement import ravel

from .conventions import element_type, one_of, trailing_axes


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """Statistics are never computed with less precision than float32, or than `x` has."""
    return x.astype(hlo.float64) if element_type(stash_type) == hlo.float64 else hlo.widen(x)


@converter("onnx::LayerNormalization", since=17)
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    axes, stash = trailing_axes(x, axis), element_type(stash_type)
    wide, bias = _stashed(x, stash_type), None if bias is None else hlo.broadcast_to(bias, x.shape)
    y = hlo.layer_norm(wide, axes, hlo.broadcast_to(scale, x.shape), bias, epsilon)
    mean, factor = moments(wide, axes, epsilon, keepdims=True)
    return y.astype(x.dtype), mean.astype(stash), factor.astype(stash)


@converter("onnx::BatchNormalization", since=7)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> tuple[Tensor, ...]:
    if current_node().outputs > 1 and not training_mode:
        raise UnsupportedError("statistics are given only with training_mode, from opset 14")
    shape = x.shape
    if x.ndim == 1 or not spatial:  # each element of a sample is a channel
        x = hlo.reshape(x, [*shape[:1], product(shape[1:])])
        scale, bias, mean, variance = map(ravel, (scale, bias, mean, variance))
    if not training_mode:
        return (hlo.reshape(hlo.batch_norm(x, scale, bias, mean, variance, epsilon), shape),)
    others = [axis for axis in range(x.ndim) if axis != 1]
    now = hlo.mean(hlo.widen(x), others), hlo.variance(hlo.widen(x), others)
    running = (
        old * momentum + new.astype(old.dtype) * (1 - momentum)
        for old, new in zip((mean, variance), now, strict=True)
    )
    return hlo.reshape(hlo.batch_norm(x, scale, bias, *now, epsilon), shape), *running


@converter("onnx::InstanceNormalization", since=6)
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return hlo.group_norm(x, scale.size, scale, bias, epsilon)


@converter("onnx::GroupNormalization", since=18)
def group_normalization_18(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    """The scale and the bias have an entry per group, not per channel."""
    hlo.require_at_least(x.ndim, 2, "the rank of the input")
    hlo.require_at_least(num_groups, 1, "num_groups")
    grouped = hlo.reshape(x, [x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]])
    return hlo.reshape(hlo.group_norm(grouped, num_groups, scale, bias, epsilon), x.shape)


@converter("onnx::GroupNormalization", since=21)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return hlo.group_norm(_stashed(x, stash_type), num_groups, scale, bias, epsilon).astype(x.dtype)


@converter("onnx::RMSNormalization", since=23)
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    wide, axes = _stashed(x, stash_type), trailing_axes(x, axis)
    y = wide * inverse_rms(wide, axes, epsilon)
    return y.astype(scale.dtype) * hlo.broadcast_to(scale, x.shape)


@converter("onnx::LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    one_of("p", p, 1, 2)
    wide = hlo.widen(x)
    norm = p_norm(wide, p, axis, keepdims=True)
    return hlo.where(norm == 0, 0, wide / norm).astype(x.dtype)


@converter("onnx::MeanVarianceNormalization", since=9)
def mean_variance_normalization(
    x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    """The older function bodies take the variance in one pass, which a large mean ruins."""
    wide, over = hlo.widen(x), axes or None
    deviation = hlo.sqrt(flat_at_zero(hlo.variance(wide, over, True)))
    return ((wide - hlo.mean(wide, over, True)) / (deviation + epsilon)).astype(x.dtype)


@converter("onnx::LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    wide = hlo.move_axes(hlo.widen(x), 1, -1)
    window = hlo.Window([size], [1], [1], [((size - 1) // 2, size // 2)])
    energy = hlo.reduce_window(wide * wide, "add", window)
    return hlo.move_axes(wide / (bias + alpha / size * energy) ** beta, -1, 1).astype(x.dtype)
