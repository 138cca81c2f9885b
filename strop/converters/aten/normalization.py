"""Normalization layers."""

from collections.abc import Sequence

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
    axes = hlo.normalize_axes(range(-len(shape), 0), x.ndim)
    for axis, size in zip(axes, shape, strict=True):
        hlo.require_equal(x.shape[axis], size, "the input's and the layer's normalized sizes")
    return hlo.layer_norm(x, axes, weight, bias, eps)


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
        others = [axis for axis in range(x.ndim) if axis != 1]
        mean, variance = hlo.mean(hlo.widen(x), others), hlo.variance(hlo.widen(x), others)
    return hlo.batch_norm(x, weight, bias, mean, variance, eps)


@converter("aten::group_norm")
def group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, cudnn: bool
) -> Tensor:
    return hlo.group_norm(x, groups, weight, bias, eps)
