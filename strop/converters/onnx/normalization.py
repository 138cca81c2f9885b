"""Normalization layers."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor

from .conventions import element_type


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
    """The statistics have `stash_type`, but are never computed with less precision than `x` has."""
    axes, stash = range(hlo.normalize_axis(axis, x.ndim), x.ndim), element_type(stash_type)
    wide = x.astype(stash) if stash == hlo.float64 else hlo.widen(x)
    y = hlo.layer_norm(wide, axes, hlo.broadcast_to(scale, x.shape), bias, epsilon)
    inverse_deviation = hlo.rsqrt(hlo.variance(wide, axes, True) + epsilon)
    return (
        y.astype(x.dtype),
        hlo.mean(wide, axes, True).astype(stash),
        inverse_deviation.astype(stash),
    )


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
    if not spatial or (current_node().outputs > 1 and not training_mode):
        raise UnsupportedError(
            "statistics per element, and training before opset 14, are not supported"
        )
    if not training_mode:
        return (hlo.batch_norm(x, scale, bias, mean, variance, epsilon),)
    others = [axis for axis in range(x.ndim) if axis != 1]
    now = hlo.mean(hlo.widen(x), others), hlo.variance(hlo.widen(x), others)
    running = (
        old * momentum + new.astype(old.dtype) * (1 - momentum)
        for old, new in zip((mean, variance), now, strict=True)
    )
    return hlo.batch_norm(x, scale, bias, *now, epsilon), *running


@converter("onnx::InstanceNormalization", since=6)
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return hlo.group_norm(x, scale.size, scale, bias, epsilon)
