"""Normalization layers."""

from collections.abc import Sequence

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor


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
    power = hlo.mean(wide * wide, _last_axes(x, shape, weight), keepdims=True)
    y = wide * hlo.rsqrt(power + (float(np.finfo(wide.dtype).eps) if eps is None else eps))
    return (y if weight is None else y * weight.astype(y.dtype)).astype(x.dtype)


def _last_axes(x: Tensor, shape: Sequence[Dim], *parameters: Tensor | None) -> Sequence[int]:
    """Return the normalized axes, which like the parameters must have this shape."""
    hlo.require_at_least(len(shape), 1, "the number of normalized axes")
    for sizes in (x.shape[-len(shape) :], *(p.shape for p in parameters if p is not None)):
        hlo.require_equal(len(sizes), len(shape), "the given and the layer's normalized ranks")
        for size, normalized in zip(sizes, shape, strict=True):
            hlo.require_equal(size, normalized, "the given and the layer's normalized sizes")
    return range(-len(shape), 0)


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
    cudnn: bool,
) -> Tensor:
    if training and (mean is not None or variance is not None):
        raise UnsupportedError(
            "in training mode it changes its statistics; call .eval() on the model first"
        )
    if mean is None or variance is None:
        if not training:
            raise hlo.ShapeError("outside training mode it needs running statistics")
        others = [axis for axis in range(x.ndim) if axis != 1]
        mean, variance = hlo.mean(hlo.widen(x), others), hlo.variance(hlo.widen(x), others)
    return hlo.batch_norm(x, weight, bias, mean, variance, eps)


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
    if own_statistics and mean is None and variance is None:
        hlo.require_at_least(x.ndim, 2, "the rank of the normalized tensor")
        return hlo.group_norm(x, x.shape[1], weight, bias, eps)
    return batch_norm(x, weight, bias, mean, variance, own_statistics, momentum, eps, cudnn)


@converter("aten::group_norm")
def group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, cudnn: bool
) -> Tensor:
    return hlo.group_norm(x, groups, weight, bias, eps)
