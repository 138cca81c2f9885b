"""Normalization layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.normalization import inverse_rms, moments, p_norm
from strop.mhlo_builder.core.shapes import is_zero, require_shape
from strop.mhlo_builder.core.sizes import product


@converter("aten::layer_norm")
def layer_norm(
    x: Tensor,
    shape: Sequence[Dim],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    cudnn: bool,
) -> Tensor:
    return hlo.layer_norm(x, _last_axes(x, shape, weight, bias), weight, bias, eps)


@converter("aten::rms_norm")
def rms_norm(x: Tensor, shape: Sequence[Dim], weight: Tensor | None, eps: float | None) -> Tensor:
    wide = hlo.widen(x)
    eps = float(np.finfo(wide.dtype).eps) if eps is None else eps
    y = wide * inverse_rms(x, _last_axes(x, shape, weight), eps)
    return (y if weight is None else y * weight.astype(y.dtype)).astype(x.dtype)


def _last_axes(x: Tensor, shape: Sequence[Dim], *parameters: Tensor | None) -> Sequence[int]:
    """Return the normalized axes, which like the parameters must have this shape."""
    hlo.require_at_least(len(shape), 1, "the number of normalized axes")
    for sizes in (x.shape[-len(shape) :], *(p.shape for p in parameters if p is not None)):
        require_shape(sizes, shape, "the normalized part, the weight or the bias")
    return range(-len(shape), 0)


@converter("aten::native_layer_norm")
def native_layer_norm(
    x: Tensor, shape: Sequence[Dim], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    y = layer_norm(x, shape, weight, bias, eps, False)
    mean, scale = moments(hlo.stop_gradient(x), _last_axes(x, shape), eps, True)
    if is_zero(product(shape)):
        mean = hlo.full(mean.shape, 0, mean.dtype)
    return y, *_saved(x, [weight, bias], mean, scale)


def _saved(x: Tensor, parameters: Sequence[Tensor | None], *statistics: Tensor) -> list[Tensor]:
    """What is kept for a backward pass has the parameters' type, which may be the wider."""
    dtype = next(p for p in (*parameters, x) if p is not None).dtype
    return [each.astype(dtype) for each in statistics]


def _not_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


@converter("aten::batch_norm")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn: bool = False,
) -> Tensor:
    """In training, the interpreter updates the running statistics."""
    if x.size == 0:  # PyTorch then looks at nothing else
        return x
    if training:
        wide, axes = hlo.widen(x), _not_channels(x)
        mean, variance = hlo.mean(wide, axes), hlo.variance(wide, axes)
    if mean is None or variance is None:
        raise hlo.ShapeError("outside training mode it needs running statistics")
    return hlo.batch_norm(x, weight, bias, mean, variance, eps)


@converter("aten::native_batch_norm")
def native_batch_norm(x: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    """Like `batch_norm`, with the statistics for a backward pass."""
    y, (*parameters, training, _, eps) = batch_norm(x, *arguments), arguments
    nothing = (hlo.full([0], 0, x.dtype),) * 2
    statistics = moments(hlo.stop_gradient(x), _not_channels(x), eps) if training else nothing
    return y, *_saved(x, parameters, *statistics)


@converter("aten::_native_batch_norm_legit_no_training")
def batch_norm_at_inference(x: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *parameters, momentum, eps = arguments
    return native_batch_norm(x, *parameters, False, momentum, eps)


@converter("aten::instance_norm")
def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    own_statistics: bool,
    momentum: float,
    eps: float,
    cudnn: bool,
) -> Tensor:
    if own_statistics:
        hlo.require_at_least(x.ndim, 2, "the rank of the normalized tensor")
        return hlo.group_norm(x, x.shape[1], weight, bias, eps)
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


@converter("aten::group_norm")
def group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, cudnn: bool
) -> Tensor:
    return hlo.group_norm(x, groups, weight, bias, eps)


@converter("aten::native_group_norm")
def native_group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: Dim,
    channels: Dim,
    area: Dim,
    groups: int,
    eps: float,
) -> tuple[Tensor, ...]:
    y = hlo.group_norm(hlo.reshape(x, [batch, channels, area]), groups, weight, bias, eps)
    statistics = moments(hlo.reshape(x, [batch, groups, channels // groups * area]), [2], eps)
    return hlo.reshape(y, x.shape), *_saved(x, [weight, bias], *statistics)


@converter("aten::_weight_norm")
def weight_norm(direction: Tensor, length: Tensor, dim: int) -> Tensor:
    wide = hlo.widen(direction)
    kept = None if dim == -1 else hlo.normalize_axis(dim, wide.ndim)  # -1 stands for no axis
    norm = p_norm(wide, 2, [a for a in range(wide.ndim) if a != kept], keepdims=True)
    return (wide * (length.astype(wide.dtype) / norm)).astype(direction.dtype)
